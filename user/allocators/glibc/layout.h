/*
 * glibc_layout: the structures of glibc's malloc on 64-bit machines, from 2.27 to 2.43. With
 * glibc_layout.c, this is all that the project knows of their fields.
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
	CHUNK_FENCEPOST_BYTES = 16, /* closes a run of chunks; every other chunk is larger */

	HEAD_PREVIOUS_IN_USE = 1,
	HEAD_MMAPPED = 2,
	HEAD_THREAD_ARENA = 4,

	ARENA_FASTBINS = 10,
	ARENA_BINS = 127,
};

static inline uint64_t head_bytes(uint64_t head)
{
	return head & ~7ULL;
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
	const char *path;		   /* raw; borrowed from the view's maps */
	const struct arena_layout *layout; /* NULL if it is none that we know */
	uint64_t main_arena;
	uint64_t settings; /* the address of the count of mmapped bytes; 0 if it was not found */
};

/* An array of struct glibc. */
GArray *glibc_find_all(struct view *view);

struct glibc_settings {
	uint64_t mmapped_bytes;
	uint64_t max_mmapped_bytes;
	uint64_t brk_start;
};

bool glibc_read_settings(struct view *view, const struct glibc *glibc,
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
bool glibc_read_arena(struct view *view, const struct glibc *glibc, uint64_t address,
		      struct arena *arena);

/* Addresses that hold one run of chunks. */
struct region {
	uint64_t start;
	uint64_t first_chunk;
	uint64_t limit; /* the top chunk, or the closing fencepost */
	uint64_t end;

	/* These belong to struct arena_space. */
	uint64_t offset;      /* the bytes of the arena's regions below this one */
	uint16_t *free_bytes; /* of each page */
};

/* A contiguous arena's struct region. NULL if they do not add up to its size. */
GArray *glibc_read_regions(struct view *view, const struct glibc *glibc, const struct arena *arena);

/* The length of the mapping that a chunk at the start of this page has to itself, or 0. */
uint64_t glibc_mmapped_chunk_bytes(struct view *view, uint64_t page);

#endif
