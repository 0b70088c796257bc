/*
 * terrain: a target's addresses, swept once from low to high. It says which allocator an address
 * belongs to, and counts the resident pages that no live block claims.
 */
#ifndef ACCOUNTD_SOURCES_CENSUS_ADDRESS_MAP_H
#define ACCOUNTD_SOURCES_CENSUS_ADDRESS_MAP_H

#include "allocators/jemalloc/extents.h"
#include "shm/segment.h"
#include "target/residency.h"

struct range {
	uint64_t start, end;
};

/* Sorted by start, and only ever asked about rising addresses. */
struct ranges {
	GArray *list; /* struct range */
	size_t next;
};

struct terrain {
	struct residency *residency;
	GArray *maps;
	size_t next_mapping;
	struct ranges own;    /* the shim's */
	struct ranges arenas; /* glibc's heaps */
	struct range brk;     /* one of the arenas, unless its blocks prove otherwise */
	struct jemalloc_extents *extents;
	struct jemalloc_extent extent; /* the lowest that is not wholly swept */
	uint64_t swept;		       /* everything below is counted or claimed */
	int error;

	/* Resident and unclaimed. */
	int64_t own_bytes;
	int64_t arena_bytes;
	int64_t extent_bytes[JEMALLOC_RETAINED + 1]; /* by state */
	int64_t *outside_bytes;			     /* by mapping */

	int64_t jemalloc_used_bytes; /* by its own account */
};

/* Close it also after a failure. */
int terrain_open(struct terrain *terrain, const struct target *target,
		 const struct segment *segment);
void terrain_close(struct terrain *terrain);

enum ground {
	GROUND_ARENA,
	GROUND_EXTENT, /* terrain->extent */
	GROUND_MAPPED, /* anywhere else in a mapping */
	GROUND_NEW,    /* in none that there was when the sweep began */
};

/* What lies at an address, which is no lower than the last, and up to where it does. */
enum ground terrain_locate(struct terrain *terrain, uint64_t address, uint64_t *end);

/* Counts what lies before these pages, and leaves the pages to the caller. */
void terrain_claim(struct terrain *terrain, struct range pages);

/* Counts all that is left. Returns the first error of the sweep. */
int terrain_finish(struct terrain *terrain);

/* After the sweep: the shim's resident shared memory, and whether any of its memory is in swap. */
int64_t terrain_own_shared_bytes(struct terrain *terrain);
bool terrain_own_is_swapped(struct terrain *terrain);

#endif
