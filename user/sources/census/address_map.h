/*
 * address_map: one pass over a target's addresses, from low to high, beside the pass over its live
 * blocks. It says which allocator owns an address, and adds the pages of the allocators' regions
 * that no block holds to the ledger as free space.
 */
#ifndef ACCOUNTD_SOURCES_CENSUS_ADDRESS_MAP_H
#define ACCOUNTD_SOURCES_CENSUS_ADDRESS_MAP_H

#include "allocators/backend.h"

/* An allocator that can be walked, and what the census has seen of it. */
struct heap_owner {
	const struct backend *backend;
	struct region_cursor cursor; /* at its lowest region that the pass has not left */

	int64_t requested_bytes; /* of the shim's blocks */
	int64_t rounded_bytes;	 /* their footprints, resident or not */
	int64_t used_bytes;	 /* by the allocator's own account */
	int64_t free_bytes;	 /* resident, in pages that hold none of the shim's blocks */
	int64_t blockless_bytes; /* resident, in active regions that hold none of the shim's blocks
				  */
};

struct address_map {
	struct ledger_builder *builder;
	struct heap_owner owners[BACKEND_COUNT];
	size_t owner_count;
	bool has_regions;
	GArray *foreign;  /* struct address_range: the mappings that hold blocks of no owner */
	uint64_t counted; /* everything below it is counted */
};

void address_map_open(struct address_map *map, struct ledger_builder *builder);
void address_map_close(struct address_map *map);

/*
 * The owner whose region holds an address that is no lower than the last, or NULL. *end is where
 * that answer stops being true.
 */
struct heap_owner *address_map_locate(struct address_map *map, uint64_t address, uint64_t *end);

/* Counts what lies below these pages, and returns their resident bytes for the caller to count. */
int64_t address_map_claim(struct address_map *map, struct address_range pages);

/* Counts all that is left. */
void address_map_finish(struct address_map *map);

#endif
