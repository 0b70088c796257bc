/* cgroup_files: finds memory cgroups and reads their files, under v1 or v2. Pure but for I/O. */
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
 * The cgroup's folder, under the mount in the text of /proc/self/mountinfo that shows the most of
 * its ancestors; NULL if none shows it. Free it with g_free().
 */
char *cgroup_locate(const char *mountinfo, enum cgroup_version version, const char *path);

/* One of a cgroup's files, or NULL; free it with g_free(). */
char *cgroup_read_text(const char *folder, const char *name);

/* A file that holds one number. Absent for "max", and for v1's way of saying that. */
figure cgroup_read_number(const char *folder, const char *name);

/* The number on the line "KEY NUMBER" of a text, which may be NULL. */
figure cgroup_key(const char *text, const char *key);

/* The folder and all below it, each before its children. */
GPtrArray *cgroup_list_folders(const char *folder);

/* The set of the pids in or under it. v2 lists those of other pid namespaces as 0. */
GHashTable *cgroup_list_pids(const char *folder);

#endif
