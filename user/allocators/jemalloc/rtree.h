/*
 * rtree: jemalloc's radix tree, which maps each page to its extent. With rtree.c,
 * layout.c and tcache.c, this is all that the project knows of jemalloc's structures.
 */
#ifndef ACCOUNTD_ALLOCATORS_JEMALLOC_RTREE_H
#define ACCOUNTD_ALLOCATORS_JEMALLOC_RTREE_H

#include "allocators/backend.h"

/* Fixed when jemalloc is configured. */
struct rtree_shape {
	unsigned address_bits;
	unsigned page_bits;
	unsigned levels;
	unsigned entry_bytes; /* of a leaf */
};

struct rtree {
	const char *path; /* of its module; borrowed from the reader's maps */
	const struct rtree_shape *shape;
	uint64_t root;
};

/* An array of struct rtree. */
GArray *rtree_find_all(struct memory *memory);

/* What the versions have in common of an extent's record, and what its leaf entry says. */
struct rtree_record {
	uint64_t at; /* where the record itself lies */
	uint64_t bits;
	uint64_t address; /* a large block's is a little past the start */
	uint64_t start;
	uint64_t end;
	unsigned leaf_class;
};

struct rtree_cursor {
	struct memory *memory;
	struct rtree tree;
	uint64_t at;
	int64_t error_bytes; /* heap whose entries were torn or in swap */
	bool cut_off;	     /* an inner node is in swap */

	uint64_t leaf;
	uint64_t leaf_end; /* the first address that it does not cover */
	uint64_t torn_record, torn_at;
	uint64_t copy_start; /* of the part of the leaf in copy; 0 if there is none */
	uint64_t copy[MIN_PAGE_BYTES / 8];
};

void rtree_start(struct rtree_cursor *cursor, struct memory *memory, const struct rtree *tree);

/* The next extent that ends past the one before. It may overlap that, if it has grown since. */
bool rtree_next(struct rtree_cursor *cursor, struct rtree_record *record);

/* How to read the bits of a record. */
struct jemalloc_layout {
	unsigned state_bits;
	unsigned quantum_bits;
	unsigned page_bits;
	/* Whether a large block has one page more than its size, as it has by default. */
	enum { PADDING_UNKNOWN, PADDING_ON, PADDING_OFF } padding;
	/* As in struct heap_usage, going by the extents decoded so far. */
	const char *opaque_reason;
};

/* Finds the layout under which the tree's extents make sense; false if none or several do. */
bool jemalloc_layout_learn(struct memory *memory, const struct rtree *tree,
			   struct jemalloc_layout *layout);

/* False if the record contradicts itself. */
bool jemalloc_layout_decode(struct jemalloc_layout *layout, const struct rtree_record *record,
			    struct heap_region *extent);

/* Adds the blocks of an extent that are handed out, also to threads' caches. */
void jemalloc_tally_blocks(struct memory *memory, const struct rtree_record *record,
			   const struct heap_region *extent, struct block_tally *tally);

uint64_t jemalloc_class_bytes(const struct jemalloc_layout *layout, unsigned class);

/* The freed blocks in all threads' caches. Absent if no cache was found. */
figure jemalloc_tcache_bytes(struct ledger_builder *builder, const struct jemalloc_layout *layout);

#endif
