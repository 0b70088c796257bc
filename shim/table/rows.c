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

/* By size in units, rounded up: a binding with no bias. */
static union layout_binding classes[LAYOUT_ROW_MAX_CLASS / LAYOUT_ROW_UNIT + 1];

bool rows_learn_classes(size_t (*class_of)(size_t bytes, int flags))
{
	size_t class_bytes = 0, sizes = 0;

	for (size_t units = 1; units < COUNT_OF(classes); units++) {
		if (units * LAYOUT_ROW_UNIT > class_bytes) {
			sizes = class_of(class_bytes + 1, 0) - class_bytes;
			class_bytes += sizes;
		}
		if (!sizes || class_bytes > LAYOUT_ROW_MAX_CLASS || class_bytes % LAYOUT_ROW_UNIT ||
		    class_bytes >> __builtin_ctzll(class_bytes) > 7 ||
		    LAYOUT_SIZED + sizes > UINT8_MAX)
			return false;
		classes[units].units = class_bytes / LAYOUT_ROW_UNIT;
		classes[units].reciprocal = (LAYOUT_INDEX_ONE - 1) / classes[units].units + 1;
		classes[units].sizes = sizes;
	}
	classes[0] = classes[1];
	return true;
}

static union layout_binding class_for(size_t span)
{
	return classes[(span + LAYOUT_ROW_UNIT - 1) / LAYOUT_ROW_UNIT];
}

union layout_binding rows_binding_for(uintptr_t address, size_t span, uint32_t place,
				      uint32_t serial)
{
	union layout_binding binding = class_for(span);
	uint32_t offset = address % LAYOUT_PAGE;
	uintptr_t first = address - offset + offset % layout_binding_class(binding);

	binding.bias =
		place * LAYOUT_INDEX_ONE + serial % LAYOUT_SERIALS - layout_index(binding, first);
	return binding;
}

static bool fits(union layout_binding binding, uintptr_t address, size_t span)
{
	return binding.units == class_for(span).units &&
	       !(layout_index(binding, address) & LAYOUT_INDEX_MISALIGNED);
}

static unsigned row_units(union layout_binding binding)
{
	unsigned cells = layout_row_cells(layout_binding_class(binding));

	return (cells + LAYOUT_ROW_UNIT - 1) / LAYOUT_ROW_UNIT;
}

static uint64_t *taken(struct layout_rows *rows, unsigned word)
{
	return &rows->taken[LAYOUT_ROW_WORDS - 1 - word];
}

static uint64_t run_of(unsigned units)
{
	return units < 64 ? (UINT64_C(1) << units) - 1 : UINT64_MAX;
}

/* Returns the place of the first gap that is long enough; 0 if there is none. */
static uint32_t claim_row(struct layout_rows *rows, unsigned units)
{
	for (unsigned word = rows->first_fit[units - 1]; word < LAYOUT_ROW_WORDS; word++) {
		uint64_t starts = ~*taken(rows, word);

		for (unsigned length = 1, step; length < units; length += step) {
			step = length < units - length ? length : units - length;
			starts &= starts >> step;
		}
		if (starts) {
			int bit = __builtin_ctzll(starts);

			*taken(rows, word) |= run_of(units) << bit;
			rows->first_fit[units - 1] = word;
			return (1 + word * 64 + bit) * LAYOUT_ROW_UNIT;
		}
	}
	return 0;
}

/* The binding is cleared first, so a fork at any point costs the child at most one leaked row. */
static void unbind(struct layout_rows *rows, uintptr_t address)
{
	union layout_binding old = { .bits = *row_binding(rows, address) };
	unsigned unit = layout_row_of(old, address).place / LAYOUT_ROW_UNIT - 1;
	uint16_t word = unit / 64;

	store_release(row_binding(rows, address), 0);
	compiler_fence();
	*taken(rows, word) &= ~(run_of(row_units(old)) << unit % 64);
	for (size_t i = 0; i < COUNT_OF(rows->first_fit); i++)
		rows->first_fit[i] = rows->first_fit[i] < word ? rows->first_fit[i] : word;
}

/* Returns a cell of the page's row that is in use, or 0. Owners may be emptying cells meanwhile. */
static uint32_t first_in_use(const struct layout_rows *rows, union layout_binding binding,
			     uintptr_t address)
{
	typedef uint64_t __attribute__((may_alias)) unit;
	uint32_t place = layout_row_of(binding, address).place;
	const unit *row = (const unit *)&rows->cells[place];

	for (unsigned i = 0, units = row_units(binding); i < units; i++) {
		uint64_t cells = load_acquire(&row[i]);

		if (cells)
			return place + i * LAYOUT_ROW_UNIT + __builtin_ctzll(cells) / 8;
	}
	return 0;
}

static struct occupant occupant_of(struct layout_rows *rows, union layout_binding binding,
				   uintptr_t address, uint32_t index)
{
	size_t value = load_acquire(&rows->cells[index]),
	       class_bytes = layout_binding_class(binding);

	if (value == LAYOUT_EMPTY)
		return (struct occupant){ 0 };

	struct layout_row row = layout_row_of(binding, address);

	return (struct occupant){
		.address = address - address % LAYOUT_PAGE + row.first_offset +
			   (index - row.place) * class_bytes,
		.bytes = value == LAYOUT_SPILLED    ? TABLE_NO_SIZE
			 : value == LAYOUT_NO_BYTES ? 0
						    : class_bytes + LAYOUT_SIZED - value,
		.narrow = &rows->cells[index],
	};
}

struct occupant rows_find(struct layout_leaf *leaf, uintptr_t address)
{
	struct layout_rows *rows = leaf_cells(leaf);

	for (;;) {
		union layout_binding binding = { .bits = load_acquire(row_binding(rows, address)) };
		uint32_t index = layout_index(binding, address);

		if (!binding.bits || index & LAYOUT_INDEX_MISALIGNED)
			return (struct occupant){ 0 };

		struct occupant found =
			occupant_of(rows, binding, address, index / LAYOUT_INDEX_ONE);

		if (load_relaxed(row_binding(rows, address)) == binding.bits)
			return found;
	}
}

static enum table_outcome bind_locked(struct layout_leaf *leaf, uintptr_t address, size_t span,
				      struct occupant *stale)
{
	struct layout_rows *rows = leaf_cells(leaf);
	union layout_binding old = { .bits = *row_binding(rows, address) };

	if (fits(old, address, span))
		return TABLE_STORED;
	if (old.bits) {
		uint32_t index = first_in_use(rows, old, address);

		if (index) {
			*stale = occupant_of(rows, old, address, index);
			return stale->address ? TABLE_STALE : TABLE_NO_CELL;
		}
		unbind(rows, address);
	}

	uint32_t place = claim_row(rows, row_units(class_for(span)));

	if (!place)
		return TABLE_NO_CELL;
	/* Only reclaim can unbind a page that has a live block, so its count is the serial. */
	store_release(row_binding(rows, address),
		      rows_binding_for(address, span, place, load_relaxed(&leaf->reclaims)).bits);
	return TABLE_STORED;
}

OUTLINED static enum table_outcome bind(struct layout_leaf *leaf, uintptr_t address, size_t span,
					struct occupant *stale)
{
	for (unsigned tries = 0; tries < LOCK_TRIES; tries++) {
		if (!load_relaxed(&leaf->binding) && change(&leaf->binding, false, true)) {
			enum table_outcome outcome = bind_locked(leaf, address, span, stale);

			store_release(&leaf->binding, false);
			return outcome;
		}
	}
	return TABLE_NO_CELL;
}

enum table_outcome rows_store(struct layout_leaf *leaf, uintptr_t address, size_t bytes,
			      size_t span, struct occupant *stale)
{
	struct layout_rows *rows = leaf_cells(leaf);
	union layout_binding binding = { .bits = load_acquire(row_binding(rows, address)) };
	size_t value = bytes == TABLE_NO_SIZE ? LAYOUT_SPILLED
		       : bytes == 0	      ? LAYOUT_NO_BYTES
				    : LAYOUT_SIZED + layout_binding_class(class_for(span)) - bytes;

	if (value > UINT8_MAX)
		return TABLE_NO_CELL;
	if (!fits(binding, address, span)) {
		enum table_outcome outcome = bind(leaf, address, span, stale);

		if (outcome != TABLE_STORED)
			return outcome;
		binding.bits = load_acquire(row_binding(rows, address));
	}

	uint32_t index = layout_index(binding, address) / LAYOUT_INDEX_ONE;

	if (unlikely(load_relaxed(&rows->cells[index]))) {
		*stale = occupant_of(rows, binding, address, index);
		if (stale->address)
			return TABLE_STALE;
	}
	store_relaxed(&rows->cells[index], value);
	return TABLE_STORED;
}

void rows_unbind_empty(struct layout_leaf *leaf)
{
	struct layout_rows *rows = leaf_cells(leaf);

	store_relaxed(&leaf->reclaims, leaf->reclaims + 1);
	for (uintptr_t page = 0; page < LAYOUT_PAGES; page++) {
		uintptr_t address = ((uintptr_t)leaf->number * LAYOUT_PAGES + page) * LAYOUT_PAGE;
		union layout_binding binding = { .bits = *row_binding(rows, address) };

		if (binding.bits && !first_in_use(rows, binding, address))
			unbind(rows, address);
	}
	memset(rows->first_fit, 0, sizeof(rows->first_fit));
}

size_t rows_bytes_in_use(const struct layout_leaf *leaf)
{
	size_t words = LAYOUT_ROW_WORDS;

	while (words > 0 && !*taken(leaf_cells(leaf), words - 1))
		words--;
	return offsetof(struct layout_rows, cells) + (1 + words * 64) * LAYOUT_ROW_UNIT;
}
