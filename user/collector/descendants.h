/* descendants: follows the tree below processes that were running already. For the loop's thread.
 */
#ifndef ACCOUNTD_COLLECTOR_DESCENDANTS_H
#define ACCOUNTD_COLLECTOR_DESCENDANTS_H

#include "collector/collector.h"

/* A group's source that has the collector watch every descendant of a process that it watches. */
struct group_source *descendants_follow(struct collector *collector);

/* Whether a process lies anywhere below one of these, an array of pid_t. */
bool descendants_include(const GArray *ancestors, pid_t pid);

/* Those that do, and are not among them, as a new array. */
GArray *descendants_list(const GArray *ancestors);

#endif
