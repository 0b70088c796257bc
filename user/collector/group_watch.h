/* group_watch: the collector's hold on one group. For the loop's thread. */
#ifndef ACCOUNTD_COLLECTOR_GROUP_WATCH_H
#define ACCOUNTD_COLLECTOR_GROUP_WATCH_H

#include "collector/process_table.h"
#include "model/group.h"

/* What makes one kind of group. Embed it as a first member. Every callback is optional. */
struct group_source {
	/* Before each interval's readings: has the collector watch the members that are new. */
	void (*scan)(struct group_source *source);

	/* Whether a watched process is a member. Without it, all are. */
	bool (*holds)(struct group_source *source, const struct process *process);

	/* Adds its own figures and findings, after those of the members. */
	void (*read)(struct group_source *source, struct group *group, const GPtrArray *members);

	/* Adds the kills that it alone knows of, also to a group that is as it was at its peak. */
	void (*count_kills)(struct group_source *source, struct group *group);

	void (*close)(struct group_source *source);
};

struct group_watch;

/* Takes over the group and the source, which may be NULL. */
struct group_watch *group_watch_new(struct group *group, struct group_source *source);
void group_watch_free(struct group_watch *watch);

void group_watch_scan(struct group_watch *watch);

/* Brings the group up to date and gives it to the sinks, unless that was done a moment ago. */
void group_watch_read(struct group_watch *watch, struct process_table *table);

/* The same for the last time, before the processes that still run are let go. */
void group_watch_end(struct group_watch *watch, struct process_table *table);

#endif
