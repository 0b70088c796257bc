/* charge: what the kernel charges to a memory cgroup, and what that is made of. Plain values. */
#ifndef ACCOUNTD_MODEL_CHARGE_H
#define ACCOUNTD_MODEL_CHARGE_H

#include <sys/types.h>

#include "model/figure.h"

/* The rows of a cgroup's ledger. They do not overlap, and those that are known sum to the charge.
 */
enum charge_row {
	CHARGE_ANON,
	CHARGE_SHMEM,
	CHARGE_LOCKED_FILES,
	CHARGE_HUGETLB,
	CHARGE_SOCKETS,
	CHARGE_PAGE_TABLES,
	CHARGE_KERNEL_STACKS,
	CHARGE_UNRECLAIMABLE_SLAB,
	CHARGE_OTHER_KERNEL,
	CHARGE_UNATTRIBUTED,
	CHARGE_CLEAN_CACHE,
	CHARGE_DIRTY_CACHE,
	CHARGE_LAZY_FREE,
	CHARGE_SWAP_CACHE,
	CHARGE_RECLAIMABLE_SLAB,
	CHARGE_UNSPLIT_KERNEL,
	CHARGE_ROWS,
};

/* Whether the kernel can take it back at the limit, without swapping or killing. */
enum reclaim { RECLAIM_NO, RECLAIM_YES, RECLAIM_UNKNOWN };

static inline enum reclaim charge_row_reclaim(enum charge_row row)
{
	return row < CHARGE_CLEAN_CACHE	     ? RECLAIM_NO
	       : row < CHARGE_UNSPLIT_KERNEL ? RECLAIM_YES
					     : RECLAIM_UNKNOWN;
}

/* charge_fields says what each figure means. */
struct charge {
	figure charged_bytes;
	figure limit_bytes;
	figure high_bytes;
	figure peak_charged_bytes;
	figure working_set_bytes;
	figure unreclaimable_bytes;
	figure reclaimable_bytes;
	figure unreclaimable_growth_bytes_per_s;
	figure swap_bytes;
	figure time_to_limit_s;
	figure time_to_limit_error_s;
	figure pressure_some_percent;
	figure pressure_full_percent;
	figure oom_kills;
	figure rows[CHARGE_ROWS];
};

/* The second is indexed by enum charge_row, and its help is the row's title. */
extern const struct figure_field charge_fields[], charge_row_fields[];
extern const char *const charge_row_names[]; /* ending with NULL */

/* A process, its descriptors or a file, to which part of a row is traced. */
struct charge_holder {
	enum charge_row row;
	pid_t pid; /* 0 for a file that no process is known to hold */
	char name[200];
	int64_t bytes;
};

/* Whether the OOM killer ended a process. */
enum oom_answer { OOM_UNKNOWN, OOM_SPARED, OOM_KILLED };

/* What the OOM killer found when it ended a process. */
struct oom_kill {
	figure limit_bytes;   /* that was hit; absent if no cgroup's limit is known to have been */
	char cgroup[256];     /* whose limit that is */
	struct charge before; /* the last reading of that cgroup, or else of the process's own */
	pid_t larger_pid;     /* the largest process that was killed together with this one, or 0 */
	bool larger_is_chosen;
};

/* What a cgroup's path tells of it. Each is empty where it tells nothing. */
struct cgroup_labels {
	char unit[128];
	char pod[40];	    /* its uid */
	char container[64]; /* its short id, or its name */
};

void charge_clear(struct charge *charge); /* makes every figure absent */

/* Sets the figures and "ledger" in a JSON object. The holders are struct charge_holder. */
void charge_to_json(json_t *object, const struct charge *charge, GArray *holders);

/* Phrases; free each with g_free(). */
char *charge_describe_rows(const struct charge *charge); /* "1 GiB of page cache and 2 MiB of..." */
char *charge_describe_time(const struct charge *charge); /* "40 s (± 5 s)" */

#endif
