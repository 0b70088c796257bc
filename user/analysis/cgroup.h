/* cgroup: the findings that only a cgroup's ledger shows, and its verdict. For the loop's thread.
 */
#ifndef ACCOUNTD_ANALYSIS_CGROUP_H
#define ACCOUNTD_ANALYSIS_CGROUP_H

#include "model/group.h"

/* What is known of the cgroup beside its reading. */
struct cgroup_context {
	const char *ceiling;	    /* what its time is to, such as "its limit of 64.0 MiB" */
	figure swap_room_bytes;	    /* the swap that it may still get */
	bool kernel_grows_as_cache; /* under v1, the host's dentry and inode caches grow with it */
};

struct cgroup_history;

struct cgroup_history *cgroup_history_new(void);
void cgroup_history_free(struct cgroup_history *history);

/* Adds to what group_analyse() found. The group's charge and holders are set. */
void cgroup_analyse(struct cgroup_history *history, struct group *group, const GPtrArray *processes,
		    struct cgroup_context context);

#endif
