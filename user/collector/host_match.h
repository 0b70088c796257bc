/* host_match: tells the processes of a host apart by name and by cgroup. */
#ifndef ACCOUNTD_COLLECTOR_HOST_MATCH_H
#define ACCOUNTD_COLLECTOR_HOST_MATCH_H

#include "collector/host.h"

bool host_match(const struct host_choice *choice, const struct process *process);

/* Whether the cgroup, which may be NULL, is the wanted one or lies under it. */
bool host_match_cgroup(const char *wanted, const char *cgroup);

#endif
