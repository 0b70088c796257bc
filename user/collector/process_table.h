/*
 * process_table: the processes under watch, from their discovery to their last reading, and the
 * sinks that hear of them. For the loop's thread.
 */
#ifndef ACCOUNTD_COLLECTOR_PROCESS_TABLE_H
#define ACCOUNTD_COLLECTOR_PROCESS_TABLE_H

#include "collector/watch.h"
#include "model/sink.h"

struct process_table;

/* on_end is called from the loop when the kernel has said that a watched process ended. */
struct process_table *process_table_new(const struct settings *settings,
					void (*on_end)(void *context), void *context);

/* Closes the sinks, and returns the first error of one. */
int process_table_close(struct process_table *table);

void process_table_add_sink(struct process_table *table, struct sink *sink);

/* Takes over the target. The watch belongs to the table. */
struct watch *process_table_add(struct process_table *table, struct target *target,
				enum process_role role);

/* Among those that have not been retired. */
struct watch *process_table_find(const struct process_table *table, pid_t pid);
const GPtrArray *process_table_watches(const struct process_table *table);

/* A watch that has ended stays listed until it is retired. The count asks the kernel first. */
void process_table_note_end(struct process_table *table, struct watch *watch);
unsigned process_table_count_ended(struct process_table *table);

/* Starts the final reading of the first so many that ended, or of every process. */
void process_table_retire_ended(struct process_table *table, unsigned count);
void process_table_retire_all(struct process_table *table);

/* Advances the final readings. Returns whether any is still to come. */
bool process_table_finish(struct process_table *table);

/* Reads every process, and gives it the mark unless that is NULL. */
void process_table_read(struct process_table *table, const struct mark *mark);

/* Gives the sinks the peak of an image that is about to be replaced. */
void process_table_read_before_exec(struct process_table *table, struct watch *watch);

/* Of the processes that have ended, those that the OOM killer ended. */
struct oom_victims {
	int64_t count;
	struct process *latest; /* the largest of the latest kill, or NULL */
	bool doubtful;		/* of some other, it cannot be known */
};

struct oom_victims process_table_victims(const struct process_table *table);

void process_table_announce_group(struct process_table *table, const struct group *group);

/* Tells the sinks that an interval's readings are complete. */
void process_table_tick(struct process_table *table);

#endif
