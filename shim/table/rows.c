/*
 * rows: gives each page of a jemalloc heap a row of cells, one for each block that it can hold.
 *
 * All live blocks that start in a page are of one slab. So a block that does not fit its page's
 * binding proves that the old row is out of use, and no other thread is filling it.
 */
#include <string.h>

#include "table/table.h"

/* The lock is held for a few hundred instructions, unless its holder is preempted. */
enum { LOCK_TRIES = 2000 };

struct row_class row_classes[LAYOUT_ROW_MAX_CLASS / LAYOUT_ROW_UNIT + 1];

bool rows_learn_classes(size_t (*class_of)(size_t bytes, int flags))
{
	for (size_t units = 0; units < COUNT_OF(row_classes); units++) {
		size_t bytes = units ? units * LAYOUT_ROW_UNIT : 1;
		size_t class_bytes = class_of(bytes, 0);

		if (class_bytes < bytes || class_bytes > LAYOUT_ROW_MAX_CLASS ||
		    class_bytes % LAYOUT_ROW_UNIT ||
		    LAYOUT_SIZED + class_bytes - bytes + LAYOUT_ROW_UNIT > UINT8_MAX)
			return false;
		row_classes[units].reciprocal = UINT32_MAX / class_bytes + 1;
		row_classes[units].units = class_bytes / LAYOUT_ROW_UNIT;
	}
	return true;
}

static unsigned row_units(uint32_t binding)
{
	unsigned cells = layout_row_cells(layout_binding_class(binding));

	return (cells + LAYOUT_ROW_UNIT - 1) / LAYOUT_ROW_UNIT;
}

static uint64_t run_of(unsigned units)
{
	return units < 64 ? (UINT64_C(1) << units) - 1 : UINT64_MAX;
}

/* Returns the place, in units, of the first gap that is long enough; -1 if there is none. */
static int claim_row(struct layout_rows *rows, unsigned units)
{
	for (unsigned word = rows->first_fit[units - 1]; word < LAYOUT_ROW_WORDS; word++) {
		uint64_t starts = ~rows->taken[word];

		for (unsigned length = 1, step; length < units; length += step) {
			step = length < units - length ? length : units - length;
			starts &= starts >> step;
		}
		if (starts) {
			int bit = __builtin_ctzll(starts);

			rows->taken[word] |= run_of(units) << bit;
			rows->first_fit[units - 1] = word;
			return (int)word * 64 + bit;
		}
	}
	return -1;
}

/* In this order, a fork at any point costs the child at most the row. */
static void unbind(struct layout_leaf *leaf, uint32_t *binding)
{
	struct layout_rows *rows = leaf_cells(leaf);
	uint32_t old = *binding;
	uint16_t word = (old >> 16) / 64;

	store_release(binding, 0);
	store_release(&leaf->epoch, leaf->epoch + 1);
	rows->taken[word] &= ~(run_of(row_units(old)) << (old >> 16) % 64);
	for (size_t i = 0; i < COUNT_OF(rows->first_fit); i++)
		rows->first_fit[i] = rows->first_fit[i] < word ? rows->first_fit[i] : word;
}

/* Returns the first cell of a row that is in use, or -1. Owners may be emptying cells meanwhile. */
static int first_in_use(const struct layout_rows *rows, uint32_t binding)
{
	typedef uint64_t __attribute__((may_alias)) unit;
	const unit *row = (const unit *)&rows->cells[layout_binding_place(binding)];

	for (unsigned i = 0, units = row_units(binding); i < units; i++) {
		uint64_t cells = load_acquire(&row[i]);

		if (cells)
			return (int)i * LAYOUT_ROW_UNIT + __builtin_ctzll(cells) / 8;
	}
	return -1;
}

static struct occupant occupant_of(struct layout_rows *rows, uint32_t binding, uintptr_t address,
				   unsigned index)
{
	uint8_t *cell = &rows->cells[layout_binding_place(binding) + index];
	size_t value = load_acquire(cell);

	if (value == LAYOUT_EMPTY)
		return (struct occupant){ 0 };
	return (struct occupant){
		.address = address - address % LAYOUT_PAGE + layout_binding_offset(binding, index),
		.bytes = value == LAYOUT_SPILLED
				 ? TABLE_NO_SIZE
				 : layout_binding_class(binding) + LAYOUT_SIZED - value,
		.narrow = cell,
	};
}

struct occupant rows_find(struct layout_leaf *leaf, uintptr_t address)
{
	for (;;) {
		uint32_t epoch = load_acquire(&leaf->epoch);
		uint32_t binding = load_acquire(row_binding(leaf_cells(leaf), address));

		if (!binding)
			return (struct occupant){ 0 };

		uint64_t quotient = row_quotient(&row_classes[binding & 0xff], address);
		struct occupant found =
			occupant_of(leaf_cells(leaf), binding, address, quotient >> 32);

		if (load_relaxed(&leaf->epoch) == epoch)
			return found;
	}
}

static enum table_outcome bind_locked(struct layout_leaf *leaf, uintptr_t address, uint16_t shape,
				      struct occupant *stale)
{
	uint32_t *binding = row_binding(leaf_cells(leaf), address);

	if ((uint16_t)*binding == shape)
		return TABLE_STORED;
	if (*binding) {
		int index = first_in_use(leaf_cells(leaf), *binding);

		if (index >= 0) {
			*stale = occupant_of(leaf_cells(leaf), *binding, address, index);
			return stale->address ? TABLE_STALE : TABLE_NO_CELL;
		}
		unbind(leaf, binding);
	}

	int place = claim_row(leaf_cells(leaf), row_units(shape));

	if (place < 0)
		return TABLE_NO_CELL;
	store_release(binding, (uint32_t)place << 16 | shape);
	return TABLE_STORED;
}

static enum table_outcome bind(struct layout_leaf *leaf, uintptr_t address, uint16_t shape,
			       struct occupant *stale)
{
	for (unsigned tries = 0; tries < LOCK_TRIES; tries++) {
		if (!load_relaxed(&leaf->binding) && change(&leaf->binding, false, true)) {
			enum table_outcome outcome = bind_locked(leaf, address, shape, stale);

			store_release(&leaf->binding, false);
			return outcome;
		}
	}
	return TABLE_NO_CELL;
}

enum table_outcome rows_store(struct layout_leaf *leaf, uintptr_t address, size_t bytes,
			      size_t span, struct occupant *stale)
{
	const struct row_class *class = row_class_of(span);
	uint64_t quotient = row_quotient(class, address);
	uint32_t *binding = row_binding(leaf_cells(leaf), address);
	size_t value = bytes == TABLE_NO_SIZE
			       ? LAYOUT_SPILLED
			       : LAYOUT_SIZED + class->units * LAYOUT_ROW_UNIT - bytes;

	if (value > UINT8_MAX)
		return TABLE_NO_CELL;
	if ((uint16_t)load_acquire(binding) != row_shape(class, quotient)) {
		enum table_outcome outcome = bind(leaf, address, row_shape(class, quotient), stale);

		if (outcome != TABLE_STORED)
			return outcome;
	}

	uint32_t bound = load_acquire(binding);

	*stale = occupant_of(leaf_cells(leaf), bound, address, quotient >> 32);
	if (stale->address)
		return TABLE_STALE;
	store_relaxed(row_cell(leaf_cells(leaf), bound, quotient), value);
	return TABLE_STORED;
}

void rows_unbind_empty(struct layout_leaf *leaf)
{
	struct layout_rows *rows = leaf_cells(leaf);

	for (size_t page = 0; page < LAYOUT_PAGES; page++) {
		if (rows->bindings[page] && first_in_use(rows, rows->bindings[page]) < 0)
			unbind(leaf, &rows->bindings[page]);
	}
	memset(rows->first_fit, 0, sizeof(rows->first_fit));
}
