/* cgroup_group: makes a group of a cgroup and every process in or under it. For the loop's thread.
 */
#ifndef ACCOUNTD_COLLECTOR_CGROUP_GROUP_H
#define ACCOUNTD_COLLECTOR_CGROUP_GROUP_H

#include "collector/collector.h"

/*
 * `wanted` is a path, a unit's name, a pod's uid or a container's id. The collector then runs until
 * the cgroup is removed or, unless it `outlasts_processes`, until its last process has ended.
 * Returns 0, or a negative errno that it reported.
 */
int cgroup_group_add(struct collector *collector, const char *wanted, bool outlasts_processes);

#endif
