/*
 * blocks: counts the live blocks, in address order, and the pages that they hold.
 *
 * A block's footprint is the block with its header and rounding. Spans are as in holders.h.
 */
#ifndef ACCOUNTD_CENSUS_BLOCKS_H
#define ACCOUNTD_CENSUS_BLOCKS_H

#include "base/job.h"
#include "sources/census/address_map.h"
#include "sources/census/holders.h"

enum owner { OWNER_GLIBC, OWNER_JEMALLOC, OWNER_OTHER, OWNER_UNTOLD, OWNER_COUNT };

struct block_totals {
	int64_t requested_bytes[OWNER_COUNT];
	int64_t jemalloc_rounded_bytes; /* resident or not */
	bool brk_is_foreign;		/* [heap] holds blocks that are not glibc's */

	/* Resident. Each includes the one before. */
	int64_t live_bytes;
	int64_t footprint_bytes;
	int64_t held_bytes;
};

/* Claims the blocks' spans from the terrain, and charges them to the holders. */
int blocks_count(const struct target *target, const struct segment *segment, const struct job *job,
		 struct terrain *terrain, struct holders *holders, struct block_totals *totals);

#endif
