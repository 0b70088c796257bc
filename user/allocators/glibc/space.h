/*
 * space: which bytes of one arena are free, learned while the target goes on using it.
 *
 * The lists of free chunks tear under a reader, and cost a system call a link. So the chunks are
 * read in address order instead, where a change spoils only its own neighbourhood. The fastbins
 * must still be followed, because their chunks look as if in use.
 */
#ifndef ACCOUNTD_ALLOCATORS_GLIBC_SPACE_H
#define ACCOUNTD_ALLOCATORS_GLIBC_SPACE_H

#include "allocators/backend.h"
#include "allocators/glibc/layout.h"

struct arena_space {
	struct memory *memory;
	const struct glibc *glibc;
	struct arena arena;
	GArray *regions; /* struct arena_region, in address order */
	bool by_bins;	 /* its regions were not found, so only its bins tell what is free */
	int64_t free_bytes;
	int64_t error_bytes;
	int64_t cached_bytes;	   /* in the caches that begin here; counted as in use */
	GArray *large_blocks;	   /* struct address_range */
	struct block_tally *tally; /* or NULL */
};

/* NULL if the arena or its regions make no sense just now. */
struct arena_space *arena_space_measure(struct memory *memory, const struct glibc *glibc,
					uint64_t address, bool with_tally);
void arena_space_free(struct arena_space *space); /* NULL is fine */

/* NULL outside the arena. */
struct arena_region *arena_space_region(const struct arena_space *space, uint64_t address);

static inline size_t region_page(const struct arena_region *region, uint64_t address)
{
	return (address >> page_shift) - (region->start >> page_shift);
}

void arena_space_add_free(struct arena_space *space, struct arena_region *region, uint64_t start,
			  uint64_t end);

/* Looks at the start of each fastbin. Nothing is added until fastbins_finish(). */
struct fastbins *fastbins_start(struct arena_space *space);

/* A bit for each size, over CHUNK_ALIGNMENT, that may be in a fastbin and so is worth noting. */
uint64_t fastbins_wanted_sizes(const struct fastbins *fastbins);

/* Chunks must come in address order. */
void fastbins_note(struct fastbins *fastbins, struct arena_region *region, uint64_t chunk,
		   uint64_t chunk_bytes, uint64_t link_word);

/* Also frees them. */
void fastbins_finish(struct fastbins *fastbins);

/* Adds the free chunks of one region, and notes those that may be in a fastbin. */
void chunks_walk(struct arena_space *space, struct arena_region *region, struct fastbins *fastbins);

enum { MOST_TCACHE_CHUNK_BYTES = 0x300 };

static inline bool tcache_has_size(uint64_t chunk_bytes)
{
	return chunk_bytes == 0x250 || chunk_bytes == 0x290 ||
	       chunk_bytes == MOST_TCACHE_CHUNK_BYTES;
}

/* If the content of a chunk is a thread's cache, the bytes of the chunks that it holds; else 0. */
int64_t tcache_bytes(struct memory *memory, uint64_t chunk_bytes, const void *content);

/* The backend's operations for the census. */
void glibc_open_regions(struct region_cursor *cursor);
bool glibc_next_region(struct region_cursor *cursor);
void glibc_close_regions(struct region_cursor *cursor);
enum block_fit glibc_place_block(struct region_cursor *cursor, bool in_region,
				 struct address_range *block);

#endif
