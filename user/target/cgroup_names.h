/* cgroup_names: the units, pods and containers that a cgroup's path tells of. Pure but for I/O. */
#ifndef ACCOUNTD_TARGET_CGROUP_NAMES_H
#define ACCOUNTD_TARGET_CGROUP_NAMES_H

#include "model/charge.h"
#include "target/cgroup_files.h"

/* The path may be NULL. Where containers nest, it names the innermost. */
struct cgroup_labels cgroup_labels_of(const char *path);

/*
 * Whether the last part of a path is what a user means by this name: the part itself, a unit less
 * its suffix, a pod's uid, or a container's name or at least four digits of its id.
 */
bool cgroup_answers_to(const char *path, const char *name);

/* The path of a cgroup that was given as a folder under /sys/fs/cgroup; else the text itself. */
const char *cgroup_less_mount(const char *text);

/* The paths of the cgroups that a user's text may mean, by its path or by a name. */
GPtrArray *cgroup_find(const char *mountinfo, enum cgroup_version version, const char *wanted);

#endif
