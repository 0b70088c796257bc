/*
 * layout: the structures of glibc's malloc on 64-bit machines, from 2.27 to 2.43. With
 * layout.c and tcache.c, this is all that the project knows of their fields.
 */
#ifndef ACCOUNTD_ALLOCATORS_GLIBC_LAYOUT_H
#define ACCOUNTD_ALLOCATORS_GLIBC_LAYOUT_H

#include "target/memory.h"

/* A chunk's words: the size of a free one before it, its own size and flags, and two links. */
enum {
	CHUNK_PREVIOUS_SIZE = 0,
	CHUNK_HEAD = 8,
	CHUNK_LINK = 16,

	CHUNK_ALIGNMENT = 16,
	MIN_CHUNK_BYTES = 32,
	CHUNK_FENCEPOST_BYTES = 16, /* closes a run of chunks; every other chunk is larger */

	HEAD_PREVIOUS_IN_USE = 1,
	HEAD_MMAPPED = 2,
	HEAD_THREAD_ARENA = 4,

	ARENA_FASTBINS = 10,
	ARENA_BINS = 127,

	MIN_REGION_ALIGNMENT = 8 << 20,
};

static inline uint64_t head_bytes(uint64_t head)
{
	return head & ~7ULL;
}

/* The size of the chunk that serves a request. */
static inline uint64_t chunk_bytes_for(uint64_t bytes)
{
	return MAX(MIN_CHUNK_BYTES, (bytes + CHUNK_HEAD + CHUNK_ALIGNMENT - 1) & -CHUNK_ALIGNMENT);
}

static inline uint64_t fastbin_chunk_bytes(unsigned bin)
{
	return (bin + 2ULL) * CHUNK_ALIGNMENT;
}

/* From 2.32 on, a fastbin's link is mixed with the address at which it is stored. */
static inline uint64_t fastbin_link(uint64_t chunk, uint64_t word, bool mangled)
{
	return mangled ? word ^ (chunk + CHUNK_LINK) >> 12 : word;
}

/* One copy of the allocator. */
struct glibc {
	const char *path;		   /* raw; borrowed from the reader's maps */
	const struct arena_layout *layout; /* NULL if it is none that we know */
	uint64_t main_arena;
	uint64_t settings; /* the address of the count of mmapped bytes; 0 if it was not found */
};

/* An array of struct glibc. */
GArray *glibc_find_all(struct memory *memory);

struct glibc_settings {
	uint64_t mmapped_bytes;
	uint64_t max_mmapped_bytes;
	uint64_t brk_start;
};

bool glibc_read_settings(struct memory *memory, const struct glibc *glibc,
			 struct glibc_settings *settings);

struct arena {
	uint64_t address;
	uint64_t end; /* of the struct */
	bool is_main;
	bool contiguous;
	uint64_t fastbins[ARENA_FASTBINS]; /* all empty from 2.43 on */
	uint64_t fastbins_address;
	uint64_t top;
	struct bin {
		uint64_t first, last;
	} bins[ARENA_BINS];
	uint64_t first_bin; /* what an empty bins[0] points to; the others follow, 16 bytes apart */
	uint64_t next;
	uint64_t system_bytes;
};

/* False if what lies there is not an arena. */
bool glibc_read_arena(struct memory *memory, const struct glibc *glibc, uint64_t address,
		      struct arena *arena);

/* Addresses that hold one run of chunks. */
struct arena_region {
	uint64_t start;
	uint64_t first_chunk;
	uint64_t limit; /* the top chunk, or the closing fencepost */
	uint64_t end;

	/* These belong to struct arena_space. */
	uint32_t *free_bytes; /* of each page */
	int32_t *links;	      /* see fastbins.c; NULL until one is noted */
};

/* The arena's struct arena_region. NULL if they do not add up to its size. */
GArray *glibc_read_regions(struct memory *memory, const struct glibc *glibc,
			   const struct arena *arena);

/* Appends the regions of a main arena that is not contiguous. False if it did not find them all. */
bool glibc_find_scattered(struct memory *memory, const struct arena *arena, GArray *regions);

/* If a thread arena's region starts here, the end of the addresses reserved for it; else 0. */
uint64_t glibc_thread_region_end(struct memory *memory, uint64_t start);

/* The top chunk of the arena to which a thread's region belongs, or 0. */
uint64_t glibc_thread_region_top(struct memory *memory, const struct glibc *glibc, uint64_t start);

/* If this chunk has a mapping to itself, gives that mapping. */
bool glibc_read_mmapped(struct memory *memory, uint64_t chunk, struct address_range *mapped);

#endif
