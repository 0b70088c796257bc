/* leaf: copies one leaf of a shim's side table, and lists its blocks. For one thread at a time. */
#ifndef ACCOUNTD_SHM_LEAF_H
#define ACCOUNTD_SHM_LEAF_H

#include "shim/layout.h"
#include "shm/side_table.h"
#include "target/memory.h"

/* Set the first three fields and zero the rest. */
struct leaf {
	enum layout_form form;
	bool noted;
	uint32_t version;
	void *cells;
	struct table_block *blocks; /* in address order */
	size_t count;
};

size_t leaf_bytes(enum layout_form form, uint32_t version);

/* Replaces the list with the blocks of the leaf whose cells are at an address; 0 has none. */
int leaf_read(struct leaf *leaf, struct memory *memory, uint64_t cells_address,
	      uint64_t heap_start);

/* The same from cells that are already copied, which may hold anything. */
void leaf_decode(struct leaf *leaf, const void *cells, uint64_t heap_start);

void leaf_clear(struct leaf *leaf);

#endif
