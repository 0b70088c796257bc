/*
 * layout: the side table, which holds the requested size of every live block in private memory.
 *
 * table   a radix tree over addresses: zones of 16 GiB, then leaves of 4 MiB
 * cell    one or two bytes of a leaf, used only by the thread that owns the block
 * ladder  a hash table for what no cell can hold: large, sampled and oddly placed blocks
 *
 * A leaf has one of three forms, chosen for the allocator:
 *
 * flat    2 bytes per 32 of heap. glibc's blocks lie at least that far apart.
 * planes  four flat arrays, by address bits 3 and 4, for any allocator.
 * rows    jemalloc keeps one size class in a page, so each page gets a row of 1 byte per block.
 *         Blocks over 1 KiB have wide cells instead: 2 bytes per KiB.
 *
 * The shim writes all of it and the collector's census reads it from outside.
 */
#ifndef ACCOUNTD_LAYOUT_H
#define ACCOUNTD_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

enum { LAYOUT_VERSION = 1 };

/* Each is one bit, which the quick paths test. */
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
 * A cell's value is empty, or says that the ladder has the block, or that the block has no bytes,
 * or gives its size. In a row that is LAYOUT_SIZED + class - size. In two bytes it is
 * LAYOUT_NO_BYTES + size, below the address bits that the cell's place does not give.
 */
enum { LAYOUT_EMPTY, LAYOUT_SPILLED, LAYOUT_NO_BYTES, LAYOUT_SIZED };

enum {
	LAYOUT_FLAT_SHIFT = 5,
	LAYOUT_FLAT_BITS = 1,
	LAYOUT_FLAT_CELLS = LAYOUT_LEAF_SPAN >> LAYOUT_FLAT_SHIFT,
	LAYOUT_PLANE_COUNT = 4,
	LAYOUT_WIDE_SHIFT = 10,
	LAYOUT_WIDE_BITS = 2,
	LAYOUT_WIDE_CELLS = LAYOUT_LEAF_SPAN >> LAYOUT_WIDE_SHIFT,
	LAYOUT_ROW_MAX_CLASS = 1024,
	LAYOUT_ROW_UNIT = 8, /* of classes, of rows, and of their places */
	LAYOUT_ROW_WORDS = 1024,
};

/*
 * A binding gives a page its row. The low half of a block's address, in units, times the
 * reciprocal, plus the bias, is its spot: the index of its cell, in fixed point.
 *
 * The fraction is under an eighth for each block of the slab that was bound. Another slab of the
 * class lies at least a seventh of a block off, as a class is a power of two times 1, 3, 5 or 7.
 * That leaves room for a serial number, which tells a binding from an earlier one like it.
 */
union layout_binding {
	struct {
		uint32_t bias;
		uint8_t units;	     /* the class */
		uint8_t sizes;	     /* how many of them get this class */
		uint16_t reciprocal; /* LAYOUT_SPOT_ONE over the units, rounded up */
	};
	uint64_t bits; /* 0 for no row */
};

enum { LAYOUT_SPOT_ONE = 1 << 12, LAYOUT_SPOT_ASTRAY = 7 << 9, LAYOUT_SERIALS = 32 };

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
	uint8_t sweeps; /* it wraps */
	uint8_t state;
	uint8_t binding; /* a lock that is only ever tried */
	uint8_t queued;
	uint8_t form;
};
_Static_assert(sizeof(struct layout_leaf) == 40, "read from outside");

struct layout_table {
	struct layout_leaf *zones[LAYOUT_ZONES];
	uint64_t form;
};

enum {
	LAYOUT_RUNGS = 17,
	LAYOUT_FIRST_BUCKETS = 32, /* each rung has twice as many as the one before */
	LAYOUT_BUCKET_KEYS = 8,
};

struct layout_bucket {
	uint64_t keys[LAYOUT_BUCKET_KEYS];
	uint64_t values[LAYOUT_BUCKET_KEYS];
};

struct layout_ladder {
	struct layout_bucket *rungs[LAYOUT_RUNGS];
	uint64_t height; /* how many of them may have keys */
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
	struct layout_ladder spilled;
};

static inline size_t layout_leaf_bytes(enum layout_form form)
{
	if (form == LAYOUT_ROWS)
		return sizeof(struct layout_rows);
	return sizeof(uint16_t) * LAYOUT_FLAT_CELLS *
	       (form == LAYOUT_FLAT ? 1 : LAYOUT_PLANE_COUNT);
}

static inline unsigned layout_binding_class(union layout_binding binding)
{
	return binding.units * LAYOUT_ROW_UNIT;
}

static inline uint32_t layout_spot(union layout_binding binding, uint64_t address)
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
	uint32_t spot = layout_spot(binding, address - address % LAYOUT_PAGE);
	uint32_t place = (spot / LAYOUT_SPOT_ONE + 1) / LAYOUT_ROW_UNIT * LAYOUT_ROW_UNIT;
	uint32_t units = (place * LAYOUT_SPOT_ONE - spot + LAYOUT_SERIALS - 1) / binding.reciprocal;

	return (struct layout_row){ place, units * LAYOUT_ROW_UNIT };
}

/* Those of a two-byte cell's bits that hold its value, where so many others are of the address. */
static inline unsigned layout_value_mask(unsigned address_bits)
{
	return UINT16_MAX >> address_bits;
}

static inline unsigned layout_row_cells(unsigned class_bytes)
{
	return (LAYOUT_PAGE + class_bytes - 1) / class_bytes;
}

#endif
