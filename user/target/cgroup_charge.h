/* cgroup_charge: makes a ledger of a cgroup's memory files, under v1 or v2. Pure but for I/O. */
#ifndef ACCOUNTD_TARGET_CGROUP_CHARGE_H
#define ACCOUNTD_TARGET_CGROUP_CHARGE_H

#include "model/charge.h"
#include "target/cgroup_files.h"

/* False for the root, and under v2 for a cgroup whose parent does not hand down the controller. */
bool cgroup_is_charged(const char *folder, enum cgroup_version version);

/* The cgroup's own limit, without those above it. */
figure cgroup_read_limit(const char *folder, enum cgroup_version version);

/*
 * Sets all but the kills and what a history gives. The limit is the cgroup's own; v1 also tells of
 * those above it. False if the cgroup is gone.
 */
bool cgroup_read_charge(const char *folder, enum cgroup_version version, struct charge *charge);

/* The rows and the totals, from the text of memory.stat. charged_bytes is set, as is v1's kernel.
 */
void cgroup_split_charge(const char *stat, enum cgroup_version version, struct charge *charge);

/* The most swap that this cgroup's own settings allow it under such a limit; absent for any. */
figure cgroup_read_swap_limit(const char *folder, enum cgroup_version version, figure limit_bytes);

/* Counts since the cgroup was made. Both are absent if it is gone. */
struct cgroup_events {
	figure kills;	   /* by any OOM killer; under v2 also of the cgroups below */
	figure limit_hits; /* of its own limit. v1 also counts those that reclaiming resolved. */
};

struct cgroup_events cgroup_read_events(const char *folder, enum cgroup_version version);

#endif
