/*
 * blocks: counts the live blocks, in address order, and the pages that they hold.
 *
 * A block's footprint is the block with its header and rounding. Spans are as in holders.h.
 */
#ifndef ACCOUNTD_CENSUS_BLOCKS_H
#define ACCOUNTD_CENSUS_BLOCKS_H

#include "sources/census/address_map.h"
#include "sources/census/holders.h"

/*
 * Claims the blocks' spans, adds them to the ledger's live, untouched and slack bytes, and charges
 * them to the holders. *foreign_bytes were requested of allocators that cannot be walked.
 */
int blocks_count(const struct target *target, const struct segment *segment, const struct job *job,
		 struct address_map *map, struct holders *holders, int64_t *foreign_bytes);

#endif
