#include "table/table.h"

#include <sys/mman.h>

#include "base/kernel.h"

enum { PAGES_AHEAD = 4 };

struct layout_root table_root __attribute__((aligned(LAYOUT_PAGE)));

static struct layout_leaf *newest_leaf;

struct layout_leaf *table_leaves(void)
{
	return load_acquire(&newest_leaf);
}

struct layout_leaf *table_leaf(const struct layout_table *table, uintptr_t address)
{
	if (unlikely(address >> LAYOUT_ZONE_SHIFT >= LAYOUT_ZONES))
		return NULL;

	struct layout_leaf *zone = load_acquire(&table->zones[address >> LAYOUT_ZONE_SHIFT]);

	return zone ? &zone[(address >> LAYOUT_LEAF_SHIFT) % LAYOUT_LEAVES] : NULL;
}

OUTLINED static struct layout_leaf *make_leaf(struct layout_table *table, uintptr_t address)
{
	if (address < LAYOUT_LEAF_SPAN || address >> LAYOUT_ZONE_SHIFT >= LAYOUT_ZONES)
		return NULL;
	kernel_map_once((void **)&table->zones[address >> LAYOUT_ZONE_SHIFT],
			LAYOUT_LEAVES * sizeof(struct layout_leaf));

	struct layout_leaf *leaf = table_leaf(table, address);

	if (!leaf)
		return NULL;
	store_relaxed(&leaf->number, address / LAYOUT_LEAF_SPAN);
	store_relaxed(&leaf->noted, table == &table_root.noted);
	store_relaxed(&leaf->form, table->form);
	if (kernel_map_once(&leaf->cells, layout_leaf_bytes(table->form))) {
		leaf->next = load_relaxed(&newest_leaf);
		while (!swap_if(&newest_leaf, &leaf->next, leaf))
			;
	}
	return load_acquire(&leaf->cells) ? leaf : NULL;
}

HOT_INLINE struct layout_leaf *open_leaf(struct layout_table *table, uintptr_t address)
{
	struct layout_leaf *leaf = table_leaf(table, address);

	if (unlikely(!leaf || !load_acquire(&leaf->cells)) && !(leaf = make_leaf(table, address)))
		return NULL;

	uint8_t state = load_acquire(&leaf->state);

	while ((state == LEAF_DORMANT || state == LEAF_CLOSING) &&
	       !swap_if(&leaf->state, &state, LEAF_OPEN))
		;
	if (state == LEAF_RECLAIMING)
		return NULL;
	if (unlikely(!directory_find(directory_tag(address, table == &table_root.noted),
				     &(uintptr_t){ 0 })))
		directory_list(leaf);
	return leaf;
}

HOT_INLINE struct occupant granule_find(enum layout_form form, uintptr_t base, uintptr_t address)
{
	struct granule granule = granule_of(form);
	uint16_t *cell = granule_cell(form, base, address);
	size_t held = load_relaxed(cell), value = held & layout_value_mask(granule.bits);
	uintptr_t start = address & -(uintptr_t)(granule.align << granule.bits);

	if (value == LAYOUT_EMPTY)
		return (struct occupant){ 0 };
	return (struct occupant){
		.address = start + (held >> (16 - granule.bits)) * granule.align,
		.bytes = value == LAYOUT_SPILLED ? TABLE_NO_SIZE : value - LAYOUT_NO_BYTES,
		.wide = cell,
	};
}

static struct occupant coarse_find(uintptr_t base, uintptr_t address)
{
	uint32_t *cell = coarse_cell(base, address);
	uint32_t held = load_relaxed(cell), value = layout_coarse_value(held);

	if (value == LAYOUT_EMPTY)
		return (struct occupant){ 0 };
	return (struct occupant){
		.address = layout_coarse_address(held, address),
		.bytes = value == LAYOUT_SPILLED ? TABLE_NO_SIZE : value - LAYOUT_NO_BYTES,
		.coarse = cell,
	};
}

HOT_INLINE struct occupant flat_find(uintptr_t base, uintptr_t address)
{
	struct occupant found = granule_find(LAYOUT_FLAT, base, address);

	if (found.address)
		return found;
	/* Another block in the coarse cell may well be a live neighbour. */
	found = coarse_find(base, address);
	return found.address == address ? found : (struct occupant){ 0 };
}

struct occupant table_find(struct layout_table *table, uintptr_t address)
{
	struct layout_leaf *leaf = table_leaf(table, address);

	if (!leaf || !load_acquire(&leaf->cells))
		return (struct occupant){ 0 };
	if (table->form == LAYOUT_FLAT)
		return flat_find(leaf_base(leaf), address);
	if (table->form == LAYOUT_PLANES)
		return granule_find(LAYOUT_PLANES, leaf_base(leaf), address);

	struct occupant found = rows_find(leaf, address);

	return found.address ? found : granule_find(LAYOUT_ROWS, leaf_base(leaf), address);
}

void table_clear(const struct occupant *occupant)
{
	if (occupant->narrow)
		store_release(occupant->narrow, LAYOUT_EMPTY);
	else if (occupant->coarse)
		store_release(occupant->coarse, LAYOUT_EMPTY);
	else
		store_release(occupant->wide, LAYOUT_EMPTY);
}

/*
 * A new page of cells would fault twice, because it is read before it is written. When the heap
 * grows into one, a single system call populates it and the next few.
 */
static void ready_ahead(struct layout_leaf *leaf, uintptr_t address)
{
	enum { PAGES = LAYOUT_FLAT_CELLS * sizeof(uint16_t) / LAYOUT_PAGE };
	size_t page = address % LAYOUT_LEAF_SPAN / (LAYOUT_LEAF_SPAN / PAGES);
	size_t ready = load_relaxed(&leaf->ready_pages), end = page + 1;

	if (page < ready)
		return;
	if (ready > 0 && page < ready + PAGES_AHEAD) {
		end = end + PAGES_AHEAD < PAGES ? end + PAGES_AHEAD : PAGES;
		kernel_advise((char *)leaf_cells(leaf) + page * LAYOUT_PAGE,
			      (end - page) * LAYOUT_PAGE, MADV_POPULATE_WRITE);
	}
	store_relaxed(&leaf->ready_pages, end);
}

HOT_INLINE enum table_outcome store_as(enum layout_form form, struct layout_table *table,
				       uintptr_t address, size_t bytes, size_t span,
				       struct occupant *stale)
{
	bool in_row = form == LAYOUT_ROWS && span <= LAYOUT_ROW_MAX_CLASS;
	bool coarse = form == LAYOUT_FLAT && coarse_holds(span);

	if ((span > granule_max_bytes(form) && !coarse) ||
	    (!in_row && address % granule_of(form).align))
		return TABLE_NO_CELL;

	struct layout_leaf *leaf = open_leaf(table, address);

	if (!leaf)
		return TABLE_NO_CELL;
	if (in_row)
		return rows_store(leaf, address, bytes, span, stale);
	if (form == LAYOUT_FLAT && !coarse)
		ready_ahead(leaf, address);

	uintptr_t base = leaf_base(leaf);
	struct occupant found = granule_find(form, base, address);
	size_t value = bytes == TABLE_NO_SIZE ? LAYOUT_SPILLED : LAYOUT_NO_BYTES + bytes;

	if (coarse && !found.address)
		found = coarse_find(base, address);
	if (unlikely(found.address)) {
		*stale = found;
		return TABLE_STALE;
	}
	if (coarse)
		store_relaxed(coarse_cell(base, address), coarse_encode(address, value));
	else
		store_relaxed(granule_cell(form, base, address),
			      granule_encode(form, address, value));
	return TABLE_STORED;
}

enum table_outcome table_store(struct layout_table *table, uintptr_t address, size_t bytes,
			       size_t span, struct occupant *stale)
{
	if (table->form == LAYOUT_FLAT)
		return store_as(LAYOUT_FLAT, table, address, bytes, span, stale);
	if (table->form == LAYOUT_ROWS)
		return store_as(LAYOUT_ROWS, table, address, bytes, span, stale);
	return store_as(LAYOUT_PLANES, table, address, bytes, span, stale);
}

void table_empty(void)
{
	for (struct layout_leaf *leaf = table_leaves(); leaf; leaf = leaf->next) {
		kernel_advise(leaf_cells(leaf), layout_leaf_bytes(leaf->form), MADV_DONTNEED);
		leaf->ready_pages = 0;
	}
}
