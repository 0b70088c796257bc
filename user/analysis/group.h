/* group: the totals, the members and the findings of a group. For the loop's thread. */
#ifndef ACCOUNTD_ANALYSIS_GROUP_H
#define ACCOUNTD_ANALYSIS_GROUP_H

#include "model/group.h"

struct group_history;

struct group_history *group_history_new(void);
void group_history_free(struct group_history *history);

/* Describes the group from its running processes. group->now.time_s is set. */
void group_analyse(struct group_history *history, struct group *group, const GPtrArray *processes);

/* If one of its findings is a kill, makes that the verdict, with the kind of what led there. */
void group_put_kill_first(struct group *group);

#endif
