/*
 * layout: the side table, which holds the requested size of every live block in private memory. The
 * shim writes it, and the collector's census reads it from outside.
 *
 *   table       a radix tree over addresses: zones of 16 GiB, then leaves of 4 MiB
 *   cell        one to four bytes of a leaf, used only by the thread that owns the block
 *   hash table  for what no cell can hold: large, sampled and misaligned blocks
 *
 * A leaf has one of three forms, chosen for the allocator:
 *
 *   flat    2 bytes per 32 of heap. glibc's blocks lie at least that far apart.
 *           Blocks over about two pages have coarse cells instead: 4 bytes per 8 KiB.
 *   planes  four flat arrays, chosen by address bits 3 and 4, for any allocator.
 *   rows    jemalloc keeps one size class in a page, so each page gets a row of 1 byte per block.
 *           Blocks over 1 KiB have wide cells instead: 2 bytes per KiB.
 *
 * Example: glibc's malloc(100) returns 0x400400050. That is zone 1, leaf 1, and flat cell 0x50 / 32
 * = 2. The cell holds 0x8066: bit 4 of the address on top, then LAYOUT_NO_BYTES + 100.
 */
#ifndef ACCOUNTD_LAYOUT_H
#define ACCOUNTD_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

/* Version 2 adds coarse cells to flat leaves. A table of another form is still version 1. */
enum { LAYOUT_FIRST_VERSION = 1, LAYOUT_VERSION = 2 };

/* Each is one bit, which the fast paths test. */
enum layout_form { LAYOUT_FLAT = 1, LAYOUT_ROWS = 2, LAYOUT_PLANES = 4 };

enum {
	LAYOUT_ZONE_SHIFT = 34,
	LAYOUT_ZONES = 1 << (48 - LAYOUT_ZONE_SHIFT),
	LAYOUT_LEAF_SHIFT = 22,
	LAYOUT_LEAVES = 1 << (LAYOUT_ZONE_SHIFT - LAYOUT_LEAF_SHIFT),
	LAYOUT_LEAF_SPAN = 1 << LAYOUT_LEAF_SHIFT,
	LAYOUT_PAGE = 4096,
	LAYOUT_PAGES = LAYOUT_LEAF_SPAN / LAYOUT_PAGE,
};

/*
 * A cell is empty, or says that the hash table has the block, or that the block has 0 bytes, or
 * gives its size. A row's cell holds LAYOUT_SIZED + class - size. A wider cell holds
 * LAYOUT_NO_BYTES + size, and in its top bits the address bits that its position does not imply.
 */
enum { LAYOUT_EMPTY, LAYOUT_SPILLED, LAYOUT_NO_BYTES, LAYOUT_SIZED };

enum {
	LAYOUT_FLAT_SHIFT = 5,
	LAYOUT_FLAT_BITS = 1,
	LAYOUT_FLAT_CELLS = LAYOUT_LEAF_SPAN >> LAYOUT_FLAT_SHIFT,
	LAYOUT_COARSE_SHIFT = 13,
	LAYOUT_COARSE_CELLS = LAYOUT_LEAF_SPAN >> LAYOUT_COARSE_SHIFT,
	LAYOUT_COARSE_VALUE_BITS = 32 - LAYOUT_COARSE_SHIFT,
	LAYOUT_PLANE_COUNT = 4,
	LAYOUT_WIDE_SHIFT = 10,
	LAYOUT_WIDE_BITS = 2,
	LAYOUT_WIDE_CELLS = LAYOUT_LEAF_SPAN >> LAYOUT_WIDE_SHIFT,
	LAYOUT_ROW_MAX_CLASS = 1024,
	LAYOUT_ROW_UNIT = 8, /* of classes, of rows, and of their places */
	LAYOUT_ROW_WORDS = 1024,
};

/*
 * A binding assigns a row to a page, and finds a block's cell without a division:
 *
 *   index = (low 32 bits of the address / 8) * reciprocal + bias, in 4,096ths of a cell
 *
 * Example: class 48 has 6 units and a reciprocal of 683. Its blocks are 6 * 683 = 4,098 apart, just
 * over one cell. An address 16 bytes into a block has a fraction of 2 * 683 / 4,096, a third.
 *
 * Every block of the bound slab has a fraction under an eighth. A class is a power of two times 1,
 * 3, 5 or 7, so the blocks of another slab are off by at least a seventh, and show as misaligned.
 * The bias also holds a small serial number, to tell a binding from an identical earlier one.
 */
union layout_binding {
	struct {
		uint32_t bias;
		uint8_t units;	     /* the class */
		uint8_t sizes;	     /* how many request sizes round up to this class */
		uint16_t reciprocal; /* LAYOUT_INDEX_ONE over the units, rounded up */
	};
	uint64_t bits; /* 0 for no row */
};

enum { LAYOUT_INDEX_ONE = 1 << 12, LAYOUT_INDEX_MISALIGNED = 7 << 9, LAYOUT_SERIALS = 32 };

struct layout_flat {
	uint16_t cells[LAYOUT_FLAT_CELLS];
	uint32_t coarse[LAYOUT_COARSE_CELLS];
};

/* The parts that a small heap uses lie side by side, and share pages. */
struct layout_rows {
	union layout_binding bindings[LAYOUT_PAGES];
	uint16_t wide[LAYOUT_WIDE_CELLS];
	uint8_t spare[1024];
	uint64_t taken[LAYOUT_ROW_WORDS]; /* a bit for each unit of cells, last word first */
	uint16_t first_fit[64];		  /* by length: no earlier word has such a gap */
	/* The first unit stays empty, for the pages that have no row. */
	uint8_t cells[(1 + LAYOUT_ROW_WORDS * 64) * LAYOUT_ROW_UNIT];
};

struct layout_leaf {
	void *cells; /* NULL until needed, then fixed */
	struct layout_leaf *next;
	struct layout_leaf *next_queued;
	uint32_t number; /* its first address over LAYOUT_LEAF_SPAN */
	uint8_t spare[5];
	uint8_t ready_pages; /* of flat cells, about as far as the heap has grown; only a hint */
	uint8_t noted;
	uint8_t reclaims; /* it wraps */
	uint8_t state;
	uint8_t binding; /* a try-lock on the bindings */
	uint8_t queued;
	uint8_t form;
};
_Static_assert(sizeof(struct layout_leaf) == 40, "read from outside");

struct layout_table {
	struct layout_leaf *zones[LAYOUT_ZONES];
	uint64_t form;
};

enum {
	LAYOUT_LEVELS = 17,
	LAYOUT_FIRST_BUCKETS = 32, /* each level has twice as many as the one before */
	LAYOUT_BUCKET_KEYS = 8,
};

struct layout_bucket {
	uint64_t keys[LAYOUT_BUCKET_KEYS];
	uint64_t values[LAYOUT_BUCKET_KEYS];
};

struct layout_hash_table {
	struct layout_bucket *levels[LAYOUT_LEVELS];
	uint64_t level_count; /* how many levels may have keys */
};

/* A block's key is its address, and its value its size, each with a flag. */
#define LAYOUT_KEY_NOTED (UINT64_C(1) << 55)
#define LAYOUT_VALUE_SAMPLED (UINT64_C(1) << 63)

enum { LAYOUT_OWN_RANGES = 64 };

struct layout_root {
	struct layout_table heap;  /* blocks from malloc and its kin */
	struct layout_table noted; /* blocks from accountd.h, which may lie inside the others */
	/* The shim's private mappings, but for zones and leaves. An unused entry is empty. */
	struct layout_range {
		uint64_t start;
		uint64_t end;
	} own[LAYOUT_OWN_RANGES];
	struct layout_hash_table spilled;
};

static inline size_t layout_leaf_bytes(enum layout_form form)
{
	if (form == LAYOUT_ROWS)
		return sizeof(struct layout_rows);
	if (form == LAYOUT_FLAT)
		return sizeof(struct layout_flat);
	return sizeof(uint16_t) * LAYOUT_FLAT_CELLS * LAYOUT_PLANE_COUNT;
}

static inline unsigned layout_binding_class(union layout_binding binding)
{
	return binding.units * LAYOUT_ROW_UNIT;
}

static inline uint32_t layout_index(union layout_binding binding, uint64_t address)
{
	return (uint32_t)address / LAYOUT_ROW_UNIT * binding.reciprocal + binding.bias;
}

struct layout_row {
	uint32_t place;	       /* the index of its first cell */
	uint32_t first_offset; /* in the page, of the block that this cell stands for */
};

/* The binding is that of the address's page, and has a reciprocal. */
static inline struct layout_row layout_row_of(union layout_binding binding, uint64_t address)
{
	uint32_t index = layout_index(binding, address - address % LAYOUT_PAGE);
	uint32_t place = (index / LAYOUT_INDEX_ONE + 1) / LAYOUT_ROW_UNIT * LAYOUT_ROW_UNIT;
	uint32_t units =
		(place * LAYOUT_INDEX_ONE - index + LAYOUT_SERIALS - 1) / binding.reciprocal;

	return (struct layout_row){ place, units * LAYOUT_ROW_UNIT };
}

/* The bits of a two-byte cell that hold its value, when the top address_bits hold address bits. */
static inline unsigned layout_value_mask(unsigned address_bits)
{
	return UINT16_MAX >> address_bits;
}

static inline uint32_t layout_coarse_value(uint32_t cell)
{
	return cell % (1 << LAYOUT_COARSE_VALUE_BITS);
}

/* Of the block that a coarse cell stands for, given any address that the cell covers. */
static inline uint64_t layout_coarse_address(uint32_t cell, uint64_t near)
{
	return near - near % (1 << LAYOUT_COARSE_SHIFT) + (cell >> LAYOUT_COARSE_VALUE_BITS);
}

static inline unsigned layout_row_cells(unsigned class_bytes)
{
	return (LAYOUT_PAGE + class_bytes - 1) / class_bytes;
}

#endif
