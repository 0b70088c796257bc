/*
 * table: writes and reads the cells that layout.h describes.
 *
 * A cell belongs to its block's owner, so none takes a lock or an atomic instruction. The inline
 * functions serve the common case and otherwise decline, having changed nothing. Whoever fills a
 * cell must be between thread_enter() and thread_leave(), which is what a sweep waits for.
 *
 * A block's span is its size rounded up to its alignment, from which jemalloc picks the class.
 */
#ifndef ACCOUNTD_TABLE_H
#define ACCOUNTD_TABLE_H

#include "core/compiler.h"
#include "table/layout.h"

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

struct row_class {
	uint32_t reciprocal; /* 2^32 over the class, rounded up */
	uint32_t units;
};

extern INTERNAL struct layout_root table_root;

/* By size in units, rounded up. */
extern INTERNAL struct row_class row_classes[LAYOUT_ROW_MAX_CLASS / LAYOUT_ROW_UNIT + 1];

/* Fills row_classes from jemalloc's nallocx(). False if rows cannot hold its classes. */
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

/* For table.c and sweep.c. */
struct occupant rows_find(struct layout_leaf *leaf, uintptr_t address);
enum table_outcome rows_store(struct layout_leaf *leaf, uintptr_t address, size_t bytes,
			      size_t span, struct occupant *stale);
void rows_unbind_empty(struct layout_leaf *leaf);

HOT_INLINE struct layout_leaf *table_leaf(const struct layout_table *table, uintptr_t address)
{
	if (unlikely(address >> LAYOUT_ZONE_SHIFT >= LAYOUT_ZONES))
		return NULL;

	struct layout_leaf *zone = load_acquire(&table->zones[address >> LAYOUT_ZONE_SHIFT]);

	if (unlikely(!zone))
		return NULL;
	return &zone[(address >> LAYOUT_LEAF_SHIFT) % LAYOUT_LEAVES];
}

/* For a leaf that is known to have cells. */
HOT_INLINE void *leaf_cells(const struct layout_leaf *leaf)
{
	return load_relaxed(&leaf->cells);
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
	return (UINT16_MAX >> grain_of(form).bits) - LAYOUT_SIZED;
}

HOT_INLINE uint16_t *grain_cell(enum layout_form form, void *cells, uintptr_t address)
{
	size_t index = address % LAYOUT_LEAF_SPAN >> grain_of(form).shift;

	if (form == LAYOUT_ROWS)
		return &((struct layout_rows *)cells)->wide[index];
	if (form == LAYOUT_PLANES)
		index += address / 8 % LAYOUT_PLANE_COUNT * LAYOUT_FLAT_CELLS;
	return (uint16_t *)cells + index;
}

HOT_INLINE uint16_t grain_encode(enum layout_form form, uintptr_t address, size_t value)
{
	struct grain grain = grain_of(form);

	return (value << grain.bits) + (address >> (grain.shift - grain.bits)) % (1U << grain.bits);
}

HOT_INLINE bool grain_put(enum layout_form form, void *cells, uintptr_t address, size_t bytes)
{
	uint16_t *cell = grain_cell(form, cells, address);

	if (unlikely(bytes > grain_max_bytes(form) || load_relaxed(cell)))
		return false;
	store_relaxed(cell, grain_encode(form, address, LAYOUT_SIZED + bytes));
	return true;
}

HOT_INLINE bool grain_take(enum layout_form form, void *cells, uintptr_t address, size_t *bytes)
{
	uint16_t *cell = grain_cell(form, cells, address);
	size_t value = load_relaxed(cell) >> grain_of(form).bits;

	if (unlikely(value < LAYOUT_SIZED))
		return false;
	store_release(cell, LAYOUT_EMPTY);
	*bytes = value - LAYOUT_SIZED;
	return true;
}

HOT_INLINE uint32_t *row_binding(struct layout_rows *rows, uintptr_t address)
{
	return &rows->bindings[address / LAYOUT_PAGE % LAYOUT_PAGES];
}

/* The offset in the page over the class: the cell above bit 32, the fraction of a block below. */
HOT_INLINE uint64_t row_quotient(const struct row_class *class, uintptr_t address)
{
	return address % LAYOUT_PAGE * class->reciprocal;
}

/* The low half of the binding that this block needs. */
HOT_INLINE uint16_t row_shape(const struct row_class *class, uint64_t quotient)
{
	return ((quotient >> 16) & 0xff00) | class->units;
}

HOT_INLINE uint8_t *row_cell(struct layout_rows *rows, uint32_t binding, uint64_t quotient)
{
	return &rows->cells[layout_binding_place(binding) + (quotient >> 32)];
}

HOT_INLINE const struct row_class *row_class_of(size_t span)
{
	return &row_classes[(span + LAYOUT_ROW_UNIT - 1) / LAYOUT_ROW_UNIT];
}

HOT_INLINE bool row_put(struct layout_rows *rows, uintptr_t address, size_t bytes)
{
	const struct row_class *class = row_class_of(bytes);
	uint64_t quotient = row_quotient(class, address);
	uint32_t binding = load_acquire(row_binding(rows, address));

	if (unlikely((uint16_t)binding != row_shape(class, quotient)))
		return false;

	uint8_t *cell = row_cell(rows, binding, quotient);

	if (unlikely(load_relaxed(cell)))
		return false;
	store_relaxed(cell, LAYOUT_SIZED + class->units * LAYOUT_ROW_UNIT - bytes);
	return true;
}

/*
 * A row with no block in it may be given to another page at any moment. If the epoch has not
 * moved, the cell that was read was this page's.
 */
HOT_INLINE bool row_take(struct layout_leaf *leaf, struct layout_rows *rows, uintptr_t address,
			 size_t *bytes)
{
	uint32_t epoch = load_acquire(&leaf->epoch);
	uint32_t binding = load_acquire(row_binding(rows, address));

	if (unlikely(!binding))
		return false;

	size_t units = binding & 0xff;
	uint8_t *cell = row_cell(rows, binding, row_quotient(&row_classes[units], address));
	size_t value = load_acquire(cell);

	if (unlikely(value < LAYOUT_SIZED || load_relaxed(&leaf->epoch) != epoch))
		return false;
	store_release(cell, LAYOUT_EMPTY);
	*bytes = units * LAYOUT_ROW_UNIT + LAYOUT_SIZED - value;
	return true;
}

/* Stores the size of a block whose span is that size. */
HOT_INLINE bool table_put(const struct layout_table *table, enum layout_form form,
			  uintptr_t address, size_t bytes)
{
	struct layout_leaf *leaf = table_leaf(table, address);

	if (unlikely(!leaf || load_acquire(&leaf->state) != LEAF_OPEN))
		return false;
	if (form == LAYOUT_ROWS && likely(bytes <= LAYOUT_ROW_MAX_CLASS))
		return row_put(leaf_cells(leaf), address, bytes);
	if (form != LAYOUT_FLAT && unlikely(address % grain_of(form).align))
		return false;
	return grain_put(form, leaf_cells(leaf), address, bytes);
}

/* Empties a block's cell and gives its size. */
HOT_INLINE bool table_take(const struct layout_table *table, enum layout_form form,
			   uintptr_t address, size_t *bytes)
{
	struct layout_leaf *leaf = table_leaf(table, address);
	void *cells = likely(leaf) ? load_acquire(&leaf->cells) : NULL;

	if (unlikely(!cells))
		return false;
	if (form == LAYOUT_ROWS && likely(row_take(leaf, cells, address, bytes)))
		return true;
	if (form != LAYOUT_FLAT && unlikely(address % grain_of(form).align))
		return false;
	return grain_take(form, cells, address, bytes);
}

#endif
