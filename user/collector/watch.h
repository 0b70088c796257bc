/*
 * watch: the collector's hold on one process: its image, its segment and the state of each source.
 * For the loop's thread. It calls no sink.
 */
#ifndef ACCOUNTD_WATCH_H
#define ACCOUNTD_WATCH_H

#include "analysis/derive.h"
#include "base/periodic.h"
#include "collector/new_program.h"
#include "collector/segment_search.h"
#include "model/settings.h"
#include "sources/proc.h"
#include "target/proc_stat.h"

enum { WATCH_SOURCES = 11 };

struct watch {
	struct process *process;

	/*
	 * Set by the tree for a fork that has no segment and has not called exec. Its heap is still
	 * its parent's, so it gives no readings, and is never reported if it ends that way.
	 */
	bool dormant;
	bool unfollowed; /* set by the tree, which has no descriptors for it: it is only listed */
	bool announced;	 /* the sinks have seen it */
	bool ended;	 /* the kernel said so */
	unsigned unwatched_children; /* when the watch began */
	int wait_status;	     /* negative if not known */
	bool execs_unseen; /* set by the tree, if the kernel does not tell it of every exec */
	bool has_children; /* likewise, once it knows of one */
	struct new_program spawning; /* likewise: what it last gave to posix_spawn() */

	/* The rest is private. */
	const struct settings *settings;
	struct proc proc;
	struct segment_search search;
	struct periodic title_reader;
	struct derive derive;
	struct segment *segment_before_exec; /* in case the exec fails */
	double exec_deadline_s;	    /* 0 unless an exec was announced and nothing followed yet */
	struct new_program program; /* of the latest exec */
	double image_known_s;	    /* when a shim last started in it; no earlier exec is news */
	int segment_error;
	bool sources_open;
	bool sources_stale;
	guint start_timer; /* while a source is still starting, else 0 */
	void *states[WATCH_SOURCES];
	bool finished[WATCH_SOURCES];
};

/* Takes over the target. */
struct watch *watch_new(struct target *target, enum process_role role,
			const struct settings *settings);
void watch_free(struct watch *watch);

/* Takes a reading. False if there is none to give. */
bool watch_read(struct watch *watch);

/* Reads only the segment, as /proc may show the next image by now. False if its peak is no news. */
bool watch_read_before_exec(struct watch *watch);

/* Whether a first reading now would miss a segment that is still being looked for. */
bool watch_is_searching(struct watch *watch);

/* Sets the state from how it ended, or to PROCESS_LEFT. Then call watch_finish() until it is true.
 */
void watch_end(struct watch *watch);
bool watch_finish(struct watch *watch);

void watch_set_role(struct watch *watch, enum process_role role);

/* What a shim told the launcher. watch_take_segment() takes over the segment. */
void watch_take_segment(struct watch *watch, struct segment *segment);
void watch_lack_segment(struct watch *watch, int err);
void watch_expect_exec(struct watch *watch, const struct new_program *program);
void watch_cancel_exec(struct watch *watch);

/* Whether an exec at this time has been neither announced nor followed by a word from a shim. */
bool watch_exec_is_news(const struct watch *watch, double time_s);

/* For want of the kernel's word on execs, looks for traces of one in what its zombie shows. */
void watch_examine_zombie(struct watch *watch, const struct proc_stat *stat);

#endif
