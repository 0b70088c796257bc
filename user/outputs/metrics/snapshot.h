/*
 * snapshot: a copy of one interval's figures, bounded in size, from which scrapes are answered.
 * Taken on the loop's thread; then immutable, counted and safe from any thread.
 */
#ifndef ACCOUNTD_SNAPSHOT_H
#define ACCOUNTD_SNAPSHOT_H

#include "collector/host.h"
#include "outputs/metrics/entries.h"

enum { SNAPSHOT_MAX_POOLS = 16 }; /* of one process */

struct snapshot_process {
	pid_t pid;
	pid_t tree_pid; /* the root of its tree */
	const char *comm;
	const char *cgroup; /* empty if not known */
	enum source_kind source;
	const char *mode; /* static, or NULL */
	figure peak_balance_error_bytes;
	enum verdict_kind verdict;
	enum audit_status audit;
	bool chosen;
	figure audit_windows;
	figure audit_mismatched_windows;
	figure balance_partial; /* 1 or 0 */
	figure unreserved_growth_bytes_per_s;
	figure memory_growth_bytes_per_s;
	figure warnings;
	figure lost_readings;
	figure ledger_age_s;
	struct reading now;
	struct ledger *ledger; /* or NULL; without its lists */
	struct pool *pools;    /* with distinct names */
	size_t pool_count;
	GArray *entries; /* struct list_entry */
};

struct snapshot {
	struct snapshot_process *processes;
	size_t count;
	GArray *cgroups;		   /* from cgroup_table_read(); the taker sets it */
	unsigned watched[SOURCE_SHIM + 1]; /* by source, the omitted too */
	unsigned omitted_processes;
	unsigned omitted_pools;
	struct host_health health;
	double time_s;
	GStringChunk *strings;
};

/* Past max_processes it keeps the chosen, then those with a heap figure, then the largest. */
struct snapshot *snapshot_take(const GPtrArray *processes, size_t max_processes,
			       const struct host_health *health);
struct snapshot *snapshot_ref(struct snapshot *snapshot);
void snapshot_unref(struct snapshot *snapshot); /* NULL is fine */

#endif
