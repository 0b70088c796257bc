/* cgroup_files: finds a process's memory cgroup and its limit, under v1 or v2. Pure but for I/O. */
#ifndef ACCOUNTD_TARGET_CGROUP_FILES_H
#define ACCOUNTD_TARGET_CGROUP_FILES_H

#include "model/figure.h"

enum cgroup_version { CGROUP_V1, CGROUP_V2 };

/*
 * The path of the memory cgroup in the text of /proc/PID/cgroup: v1's if that has the memory
 * controller, else v2's, else NULL. It is raw; free it with g_free().
 */
char *cgroup_memory_path(const char *membership, enum cgroup_version *version);

/*
 * The tightest hard limit of a cgroup and of those above it, through the mounts in the text of
 * /proc/self/mountinfo. Absent if there is none, or if no mount shows the cgroup.
 */
figure cgroup_limit_bytes(const char *mountinfo, enum cgroup_version version, const char *path);

#endif
