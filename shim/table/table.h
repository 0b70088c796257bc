/*
 * table: writes and reads the cells that layout.h describes.
 *
 * A cell belongs to its block's owner, so none takes a lock or an atomic instruction. The inline
 * functions serve the common case and otherwise decline, having changed nothing. A thread that
 * fills a cell must not look idle to threads_seen_idle(), which is what a sweep waits for.
 *
 * A block's span is its size rounded up to its alignment, from which jemalloc picks the class.
 */
#ifndef ACCOUNTD_TABLE_H
#define ACCOUNTD_TABLE_H

#include "table/directory.h"

/* For a block whose neighbours cannot be predicted. It gets no cell. */
#define TABLE_SPAN_UNKNOWN SIZE_MAX

/* In place of a size: the cell is empty, or the ladder has the block. */
#define TABLE_NO_SIZE SIZE_MAX

enum leaf_state {
	LEAF_DORMANT, /* it has no block; the next one opens it */
	LEAF_OPEN,
	LEAF_CLOSING,  /* a sweep waits for writers to leave; a new block calls it off */
	LEAF_SWEEPING, /* new blocks go to the ladder */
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
};

/* Whoever has the cell that this address would have: another address is a stale block's. */
struct occupant table_find(struct layout_table *table, uintptr_t address);
void table_clear(const struct occupant *occupant);

enum table_outcome {
	TABLE_STORED,
	TABLE_NO_CELL, /* the ladder must take the block */
	TABLE_STALE,   /* a block that was freed unseen is in the way */
};

/* Stores a size, or with TABLE_NO_SIZE that the ladder has the block. */
enum table_outcome table_store(struct layout_table *table, uintptr_t address, size_t bytes,
			       size_t span, struct occupant *stale);

/* The newest of all leaves that have cells; the rest follow by their next. */
struct layout_leaf *table_leaves(void);

/* NULL if the table has nothing near the address. */
struct layout_leaf *table_leaf(const struct layout_table *table, uintptr_t address);

/* For table.c and sweep.c. */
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

/* How a form's two-byte cells divide a leaf. */
struct grain {
	unsigned shift; /* log2 of the heap bytes to a cell */
	unsigned bits;	/* of the address, just below that, which the cell holds */
	unsigned align; /* that a block must have */
};

HOT_INLINE struct grain grain_of(enum layout_form form)
{
	if (form == LAYOUT_ROWS)
		return (struct grain){ LAYOUT_WIDE_SHIFT, LAYOUT_WIDE_BITS, 256 };
	if (form == LAYOUT_FLAT)
		return (struct grain){ LAYOUT_FLAT_SHIFT, LAYOUT_FLAT_BITS, 16 };
	return (struct grain){ LAYOUT_FLAT_SHIFT, 0, 8 };
}

HOT_INLINE size_t grain_max_bytes(enum layout_form form)
{
	return layout_value_mask(grain_of(form).bits) - LAYOUT_NO_BYTES;
}

HOT_INLINE uint16_t *grain_cell(enum layout_form form, uintptr_t base, uintptr_t address)
{
	size_t index = address >> grain_of(form).shift;

	if (form == LAYOUT_ROWS)
		return &((struct layout_rows *)base)->wide[index % LAYOUT_WIDE_CELLS];
	if (form == LAYOUT_PLANES)
		index += address / 8 % LAYOUT_PLANE_COUNT * LAYOUT_FLAT_CELLS;
	return (uint16_t *)(base + index * sizeof(uint16_t));
}

/* The block's alignment leaves the lower bits of its address clear. */
HOT_INLINE uint16_t grain_encode(enum layout_form form, uintptr_t address, size_t value)
{
	struct grain grain = grain_of(form);

	return value + (grain.bits ? address << (16 - grain.shift) : 0);
}

HOT_INLINE bool grain_put(enum layout_form form, uintptr_t base, uintptr_t address, size_t bytes)
{
	uint16_t *cell = grain_cell(form, base, address);

	if (unlikely(bytes - 1 >= grain_max_bytes(form)) || unlikely(peek(cell)))
		return false;
	poke(cell, grain_encode(form, address, LAYOUT_NO_BYTES + bytes));
	return true;
}

HOT_INLINE bool grain_take(enum layout_form form, uintptr_t base, uintptr_t address, size_t *bytes)
{
	uint16_t *cell = grain_cell(form, base, address);
	size_t value = opaque((size_t)peek(cell)) & layout_value_mask(grain_of(form).bits);

	if (unlikely(value < LAYOUT_SIZED))
		return false;
	poke(cell, LAYOUT_EMPTY);
	*bytes = value - LAYOUT_NO_BYTES;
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
	uint32_t spot = layout_spot(binding, address);

	if (unlikely(slack >= binding.sizes) || unlikely(spot & LAYOUT_SPOT_ASTRAY))
		return false;

	uint8_t *cell = rows->cells + spot / LAYOUT_SPOT_ONE;

	if (unlikely(peek(cell)))
		return false;
	poke(cell, LAYOUT_SIZED + slack);
	return true;
}

/*
 * If the block is not in the page's row, the row may be empty and go to another page at any moment.
 * The cell that was read was this page's if the binding still stands.
 */
HOT_INLINE bool row_take(struct layout_rows *rows, uintptr_t address, size_t *bytes)
{
	union layout_binding binding = { .bits = load_acquire(row_binding(rows, address)) };
	uint32_t spot = layout_spot(binding, address);

	if (unlikely(spot & LAYOUT_SPOT_ASTRAY))
		return false;

	uint8_t *cell = rows->cells + spot / LAYOUT_SPOT_ONE;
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
	if (form != LAYOUT_FLAT && unlikely(address % grain_of(form).align))
		return false;
	return grain_put(form, base, address, bytes);
}

/* Empties a block's cell and gives its size, which is not 0. */
HOT_INLINE bool table_take(uint64_t tag, enum layout_form form, uintptr_t address, size_t *bytes)
{
	uintptr_t base;

	if (!directory_find(tag, &base))
		return false;
	if (form == LAYOUT_ROWS && likely(row_take((struct layout_rows *)base, address, bytes)))
		return true;
	if (form != LAYOUT_FLAT && unlikely(address % grain_of(form).align))
		return false;
	return grain_take(form, base, address, bytes);
}

#endif
