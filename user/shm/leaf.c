#include "shm/leaf.h"

enum { MAX_BLOCKS = LAYOUT_LEAF_SPAN / 8 };

static void add_block(struct leaf *leaf, uint64_t address, int64_t bytes)
{
	leaf->blocks[leaf->count++] =
		(struct table_block){ .address = address, .bytes = bytes, .noted = leaf->noted };
}

/* A cell that says "spilled" is skipped: the hash table lists that block. */
static void add_wide(struct leaf *leaf, unsigned cell, uint64_t start, unsigned shift,
		     unsigned bits)
{
	unsigned value = cell & layout_value_mask(bits);

	if (value >= LAYOUT_NO_BYTES)
		add_block(leaf, start + (cell >> (16 - bits) << (shift - bits)),
			  value - LAYOUT_NO_BYTES);
}

/* Where a flat cell and a coarse one have the same address, the coarse one is stale. */
static void decode_flat(struct leaf *leaf, const struct layout_flat *flat, uint64_t start)
{
	enum { PER_COARSE = LAYOUT_FLAT_CELLS / LAYOUT_COARSE_CELLS };

	for (uint64_t i = 0; i < LAYOUT_COARSE_CELLS; i++) {
		uint32_t cell = leaf->version > LAYOUT_FIRST_VERSION ? flat->coarse[i] : 0;
		uint32_t value = layout_coarse_value(cell);
		uint64_t offset = layout_coarse_address(cell, i << LAYOUT_COARSE_SHIFT);
		uint64_t place =
			value >= LAYOUT_NO_BYTES ? offset >> LAYOUT_FLAT_SHIFT : UINT64_MAX;

		for (uint64_t j = i * PER_COARSE; j < (i + 1) * PER_COARSE; j++) {
			if (flat->cells[j])
				add_wide(leaf, flat->cells[j], start + (j << LAYOUT_FLAT_SHIFT),
					 LAYOUT_FLAT_SHIFT, LAYOUT_FLAT_BITS);
			else if (j == place)
				add_block(leaf, start + offset, value - LAYOUT_NO_BYTES);
		}
	}
}

static void decode_planes(struct leaf *leaf, const uint16_t *cells, uint64_t start)
{
	for (uint64_t i = 0; i < LAYOUT_FLAT_CELLS; i++) {
		for (uint64_t plane = 0; plane < LAYOUT_PLANE_COUNT; plane++)
			add_wide(leaf, cells[plane * LAYOUT_FLAT_CELLS + i],
				 start + (i << LAYOUT_FLAT_SHIFT) + plane * 8, LAYOUT_FLAT_SHIFT,
				 0);
	}
}

static void decode_row(struct leaf *leaf, const struct layout_rows *rows,
		       union layout_binding binding, uint64_t start)
{
	unsigned class_bytes = layout_binding_class(binding);

	if (class_bytes == 0 || binding.reciprocal == 0)
		return;

	struct layout_row row = layout_row_of(binding, start);

	for (size_t at = row.place, offset = row.first_offset;
	     offset < LAYOUT_PAGE && at < sizeof(rows->cells); offset += class_bytes, at++) {
		unsigned cell = rows->cells[at];

		if (cell == LAYOUT_NO_BYTES)
			add_block(leaf, start + offset, 0);
		else if (cell >= LAYOUT_SIZED && cell - LAYOUT_SIZED <= class_bytes)
			add_block(leaf, start + offset, class_bytes + LAYOUT_SIZED - cell);
	}
}

/* A page has blocks in its row or in its wide cells, never in both. */
static void decode_rows(struct leaf *leaf, const struct layout_rows *rows, uint64_t start)
{
	enum { WIDE_PER_PAGE = LAYOUT_WIDE_CELLS / LAYOUT_PAGES };

	for (uint64_t page = 0; page < LAYOUT_PAGES; page++) {
		size_t before = leaf->count;

		decode_row(leaf, rows, rows->bindings[page], start + page * LAYOUT_PAGE);
		if (leaf->count > before)
			continue;
		for (uint64_t i = page * WIDE_PER_PAGE; i < (page + 1) * WIDE_PER_PAGE; i++)
			add_wide(leaf, rows->wide[i], start + (i << LAYOUT_WIDE_SHIFT),
				 LAYOUT_WIDE_SHIFT, LAYOUT_WIDE_BITS);
	}
}

void leaf_decode(struct leaf *leaf, const void *cells, uint64_t heap_start)
{
	if (!leaf->blocks)
		leaf->blocks = g_new(struct table_block, MAX_BLOCKS);
	leaf->count = 0;
	if (leaf->form == LAYOUT_FLAT)
		decode_flat(leaf, cells, heap_start);
	else if (leaf->form == LAYOUT_ROWS)
		decode_rows(leaf, cells, heap_start);
	else
		decode_planes(leaf, cells, heap_start);
}

size_t leaf_bytes(enum layout_form form, uint32_t version)
{
	if (form == LAYOUT_FLAT && version == LAYOUT_FIRST_VERSION)
		return offsetof(struct layout_flat, coarse);
	return layout_leaf_bytes(form);
}

int leaf_read(struct leaf *leaf, struct memory *memory, uint64_t cells_address, uint64_t heap_start)
{
	leaf->count = 0;
	if (!cells_address)
		return 0;
	if (!leaf->cells)
		leaf->cells = g_malloc(layout_leaf_bytes(leaf->form));

	int err = memory_read_sparse(memory, cells_address, leaf->cells,
				     leaf_bytes(leaf->form, leaf->version));

	if (!err)
		leaf_decode(leaf, leaf->cells, heap_start);
	return err;
}

void leaf_clear(struct leaf *leaf)
{
	g_clear_pointer(&leaf->cells, g_free);
	g_clear_pointer(&leaf->blocks, g_free);
	leaf->count = 0;
}
