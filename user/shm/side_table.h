/*
 * side_table: reads a running shim's side table, which says where every live block lies.
 *
 * It takes no lock in the target and reads only resident table pages, in bounded memory. Safe from
 * any thread. Errors are those of segment.h, and -E2BIG for a table that covers over 1 TiB.
 */
#ifndef ACCOUNTD_SHM_SIDE_TABLE_H
#define ACCOUNTD_SHM_SIDE_TABLE_H

#include "base/job.h"
#include "shm/segment.h"

struct table_block {
	uint64_t address;
	int64_t bytes; /* as requested */
	bool sampled;
	bool noted; /* through accountd.h; such a block may lie inside one of malloc's */
};

/*
 * Visits the live blocks in address order. It stops with -ECANCELED if the visitor returns false,
 * or the job, which may be NULL, is cancelled.
 */
int table_visit_blocks(const struct segment *segment, const struct target *target,
		       const struct job *job,
		       bool (*visit)(void *context, const struct table_block *block),
		       void *context);

/* Visits each range of addresses that the shim mapped for itself, the segment included. */
int table_visit_own(const struct segment *segment, const struct target *target,
		    void (*visit)(void *context, uint64_t start, uint64_t end), void *context);

#endif
