/*
 * roster: the processes under watch, from their discovery to their last reading, and the sinks
 * that hear of them. For the loop's thread.
 */
#ifndef ACCOUNTD_COLLECTOR_PROCESS_TABLE_H
#define ACCOUNTD_COLLECTOR_PROCESS_TABLE_H

#include "collector/watch.h"
#include "model/sink.h"

struct roster;

/* on_end is called from the loop when the kernel has said that a watched process ended. */
struct roster *roster_new(const struct settings *settings, void (*on_end)(void *context),
			  void *context);

/* Closes the sinks, and returns the first error of one. */
int roster_close(struct roster *roster);

void roster_add_sink(struct roster *roster, struct sink *sink);

/* Takes over the target. The watch belongs to the roster. */
struct watch *roster_add(struct roster *roster, struct target *target, enum process_role role);

/* Among those that have not been retired. */
struct watch *roster_find(const struct roster *roster, pid_t pid);
const GPtrArray *roster_watches(const struct roster *roster);

/* A watch that has ended stays listed until it is retired. The count asks the kernel first. */
void roster_note_end(struct roster *roster, struct watch *watch);
unsigned roster_count_ended(struct roster *roster);

/* Starts the final reading of the first so many that ended, or of every process. */
void roster_retire_ended(struct roster *roster, unsigned count);
void roster_retire_all(struct roster *roster);

/* Advances the final readings. Returns whether any is still to come. */
bool roster_finish(struct roster *roster);

/* Reads every process, and gives it the mark unless that is NULL. */
void roster_read(struct roster *roster, const struct mark *mark);

/* Gives the sinks the peak of an image that is about to be replaced. */
void roster_read_before_exec(struct roster *roster, struct watch *watch);

/* Tells the sinks that an interval's readings are complete. */
void roster_tick(struct roster *roster);

#endif
