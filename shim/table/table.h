/*
 * table: writes and reads the cells that layout.h describes.
 *
 * A cell belongs to its block's owner, so it needs no lock and no atomic instruction. The inline
 * functions handle the common case; otherwise they return false and have changed nothing. Reclaim
 * relies on a thread not looking idle to threads_seen_idle() while it fills a cell.
 *
 * A block's span is its size rounded up to its alignment, from which jemalloc picks the class.
 */
#ifndef ACCOUNTD_TABLE_H
#define ACCOUNTD_TABLE_H

#include "table/directory.h"

/* For a block whose neighbours cannot be predicted. It gets no cell. */
#define TABLE_SPAN_UNKNOWN SIZE_MAX

/* In place of a size: the cell is empty, or the hash table has the block. */
#define TABLE_NO_SIZE SIZE_MAX

enum leaf_state {
	LEAF_DORMANT, /* it has no block; the next one opens it */
	LEAF_OPEN,
	LEAF_CLOSING,	 /* reclaim waits for writers to leave; a new block cancels that */
	LEAF_RECLAIMING, /* new blocks go to the hash table */
};

extern INTERNAL struct layout_root table_root;

/* Learns the classes from jemalloc's nallocx(). False if rows cannot hold them. */
bool rows_learn_classes(size_t (*class_of)(size_t bytes, int flags));

/* A cell that is in use, and the block that it stands for. */
struct occupant {
	uintptr_t address; /* 0 if there is none */
	size_t bytes;	   /* or TABLE_NO_SIZE */
	uint8_t *narrow;   /* one of these is the cell */
	uint16_t *wide;
	uint32_t *coarse;
};

/* The block in this address's cell. If it has another address, it was freed unseen. */
struct occupant table_find(struct layout_table *table, uintptr_t address);
void table_clear(const struct occupant *occupant);

enum table_outcome {
	TABLE_STORED,
	TABLE_NO_CELL, /* the hash table must take the block */
	TABLE_STALE,   /* a block that was freed unseen is in the way */
};

/* Stores a size, or with TABLE_NO_SIZE that the hash table has the block. */
enum table_outcome table_store(struct layout_table *table, uintptr_t address, size_t bytes,
			       size_t span, struct occupant *stale);

/* The newest of all leaves that have cells; the rest follow by their next. */
struct layout_leaf *table_leaves(void);

/* NULL if the table has nothing near the address. */
struct layout_leaf *table_leaf(const struct layout_table *table, uintptr_t address);

/* For table.c and reclaim.c. */
struct occupant rows_find(struct layout_leaf *leaf, uintptr_t address);
enum table_outcome rows_store(struct layout_leaf *leaf, uintptr_t address, size_t bytes,
			      size_t span, struct occupant *stale);
void rows_unbind_empty(struct layout_leaf *leaf);
size_t rows_bytes_in_use(const struct layout_leaf *leaf);

/* The binding that gives a block's page the row at a place, for a span of 1 KiB at most. */
union layout_binding rows_binding_for(uintptr_t address, size_t span, uint32_t place,
				      uint32_t serial);

/* For a leaf that is known to have cells. */
HOT_INLINE void *leaf_cells(const struct layout_leaf *leaf)
{
	return load_relaxed(&leaf->cells);
}

/* Where a leaf's rows are, or where its cells would begin if they began at address 0. */
static inline uintptr_t leaf_base(const struct layout_leaf *leaf)
{
	uintptr_t first_cell = (uintptr_t)load_relaxed(&leaf->number) * LAYOUT_FLAT_CELLS;

	return (uintptr_t)leaf_cells(leaf) -
	       (load_relaxed(&leaf->form) == LAYOUT_ROWS ? 0 : first_cell * sizeof(uint16_t));
}

/* A granule is the piece of the heap that one two-byte cell covers. */
struct granule {
	unsigned shift; /* log2 of the heap bytes to a cell */
	unsigned bits;	/* of the address, just below that, which the cell holds */
	unsigned align; /* that a block must have */
};

HOT_INLINE struct granule granule_of(enum layout_form form)
{
	if (form == LAYOUT_ROWS)
		return (struct granule){ LAYOUT_WIDE_SHIFT, LAYOUT_WIDE_BITS, 256 };
	if (form == LAYOUT_FLAT)
		return (struct granule){ LAYOUT_FLAT_SHIFT, LAYOUT_FLAT_BITS, 16 };
	return (struct granule){ LAYOUT_FLAT_SHIFT, 0, 8 };
}

/*
 * Flat cells take a sixteenth of the addresses that a heap spans, even where the program never
 * touches its blocks. An untouched block of 30,000 bytes costs the program one page, and would cost
 * 1,875 bytes of cells. So a block of more than about two pages has a coarse cell, or in planes
 * goes to the hash table.
 */
enum { GRANULE_FLAT_MAX_BYTES = 2 * LAYOUT_PAGE + 256, COARSE_MAX_BYTES = 64 * 1024 - 1 };
_Static_assert(GRANULE_FLAT_MAX_BYTES >= 1 << LAYOUT_COARSE_SHIFT,
	       "no two live blocks share a coarse cell");

HOT_INLINE size_t granule_max_bytes(enum layout_form form)
{
	if (form != LAYOUT_ROWS)
		return GRANULE_FLAT_MAX_BYTES;
	return layout_value_mask(granule_of(form).bits) - LAYOUT_NO_BYTES;
}

HOT_INLINE uint16_t *granule_cell(enum layout_form form, uintptr_t base, uintptr_t address)
{
	size_t index = address >> granule_of(form).shift;

	if (form == LAYOUT_ROWS)
		return &((struct layout_rows *)base)->wide[index % LAYOUT_WIDE_CELLS];
	if (form == LAYOUT_PLANES)
		index += address / 8 % LAYOUT_PLANE_COUNT * LAYOUT_FLAT_CELLS;
	return (uint16_t *)(base + index * sizeof(uint16_t));
}

/* The block's alignment leaves the lower bits of its address clear. */
HOT_INLINE uint16_t granule_encode(enum layout_form form, uintptr_t address, size_t value)
{
	struct granule granule = granule_of(form);

	return value + (granule.bits ? address << (16 - granule.shift) : 0);
}

HOT_INLINE bool granule_put(enum layout_form form, uintptr_t base, uintptr_t address, size_t bytes)
{
	uint16_t *cell = granule_cell(form, base, address);

	if (unlikely(bytes - 1 >= granule_max_bytes(form)) || unlikely(peek(cell)))
		return false;
	poke(cell, granule_encode(form, address, LAYOUT_NO_BYTES + bytes));
	return true;
}

HOT_INLINE bool granule_take(enum layout_form form, uintptr_t base, uintptr_t address,
			     size_t *bytes)
{
	uint16_t *cell = granule_cell(form, base, address);
	size_t value = opaque((size_t)peek(cell)) & layout_value_mask(granule_of(form).bits);

	if (unlikely(value < LAYOUT_SIZED))
		return false;
	poke(cell, LAYOUT_EMPTY);
	*bytes = value - LAYOUT_NO_BYTES;
	return true;
}

HOT_INLINE bool coarse_holds(size_t bytes)
{
	return bytes > GRANULE_FLAT_MAX_BYTES && bytes <= COARSE_MAX_BYTES;
}

HOT_INLINE uint32_t *coarse_cell(uintptr_t base, uintptr_t address)
{
	struct layout_flat *flat =
		(void *)granule_cell(LAYOUT_FLAT, base, address & -(uintptr_t)LAYOUT_LEAF_SPAN);

	return &flat->coarse[(address >> LAYOUT_COARSE_SHIFT) % LAYOUT_COARSE_CELLS];
}

HOT_INLINE uint32_t coarse_encode(uintptr_t address, size_t value)
{
	return value + (address << LAYOUT_COARSE_VALUE_BITS);
}

/* The flat cell is only read, so its page takes no memory. */
HOT_INLINE bool coarse_put(uintptr_t base, uintptr_t address, size_t bytes)
{
	uint32_t *cell = coarse_cell(base, address);

	if (!coarse_holds(bytes) || peek(granule_cell(LAYOUT_FLAT, base, address)) || peek(cell))
		return false;
	poke(cell, coarse_encode(address, LAYOUT_NO_BYTES + bytes));
	return true;
}

/* The cell may be a neighbour's, whose address bits then put the size out of range. */
HOT_INLINE bool coarse_take(uintptr_t base, uintptr_t address, size_t *bytes)
{
	uint32_t *cell = coarse_cell(base, address);
	uint32_t held = opaque(peek(cell)) - coarse_encode(address, LAYOUT_NO_BYTES);

	compiler_fence();
	if (!coarse_holds(held) || peek(granule_cell(LAYOUT_FLAT, base, address)))
		return false;
	poke(cell, LAYOUT_EMPTY);
	*bytes = held;
	return true;
}

HOT_INLINE uint64_t *row_binding(struct layout_rows *rows, uintptr_t address)
{
	return &rows->bindings[(uint32_t)address % LAYOUT_LEAF_SPAN / LAYOUT_PAGE].bits;
}

HOT_INLINE bool row_put(struct layout_rows *rows, uintptr_t address, size_t bytes)
{
	union layout_binding binding = { .bits = load_acquire(row_binding(rows, address)) };
	size_t slack = layout_binding_class(binding) - bytes;
	uint32_t index = layout_index(binding, address);

	if (unlikely(slack >= binding.sizes) || unlikely(index & LAYOUT_INDEX_MISALIGNED))
		return false;

	uint8_t *cell = rows->cells + index / LAYOUT_INDEX_ONE;

	if (unlikely(peek(cell)))
		return false;
	poke(cell, LAYOUT_SIZED + slack);
	return true;
}

/*
 * If the block is not in the page's row, the row may be empty and be given to another page at any
 * moment. So the binding is read again: if it is unchanged, the cell was this page's.
 */
HOT_INLINE bool row_take(struct layout_rows *rows, uintptr_t address, size_t *bytes)
{
	union layout_binding binding = { .bits = load_acquire(row_binding(rows, address)) };
	uint32_t index = layout_index(binding, address);

	if (unlikely(index & LAYOUT_INDEX_MISALIGNED))
		return false;

	uint8_t *cell = rows->cells + index / LAYOUT_INDEX_ONE;
	size_t value = opaque((size_t)peek(cell));

	compiler_fence();
	if (unlikely(value < LAYOUT_SIZED) ||
	    unlikely(peek(row_binding(rows, address)) != binding.bits))
		return false;
	poke(cell, LAYOUT_EMPTY);
	*bytes = layout_binding_class(binding) + LAYOUT_SIZED - value;
	return true;
}

/* Stores the size, which is not 0, of a block whose span is that size. */
HOT_INLINE bool table_put(uint64_t tag, enum layout_form form, uintptr_t address, size_t bytes)
{
	uintptr_t base;

	if (!directory_find(tag, &base))
		return false;
	if (form == LAYOUT_ROWS && likely(row_put((struct layout_rows *)base, address, bytes)))
		return true;
	if (form == LAYOUT_ROWS && bytes <= LAYOUT_ROW_MAX_CLASS)
		return false;
	if (form != LAYOUT_FLAT && unlikely(address % granule_of(form).align))
		return false;
	if (form == LAYOUT_FLAT && unlikely(bytes - 1 >= GRANULE_FLAT_MAX_BYTES))
		return coarse_put(base, address, bytes);
	return granule_put(form, base, address, bytes);
}

/* Empties a block's cell and gives its size, which is not 0. */
HOT_INLINE bool table_take(uint64_t tag, enum layout_form form, uintptr_t address, size_t *bytes)
{
	uintptr_t base;

	if (!directory_find(tag, &base))
		return false;
	if (form == LAYOUT_ROWS && likely(row_take((struct layout_rows *)base, address, bytes)))
		return true;
	if (form != LAYOUT_FLAT && unlikely(address % granule_of(form).align))
		return false;
	if (likely(granule_take(form, base, address, bytes)))
		return true;
	return form == LAYOUT_FLAT && coarse_take(base, address, bytes);
}

/* Empties every cell. No thread may be filling one. */
void table_empty(void);

#endif
