/*
 * The first word of an extent's record, from its low end:
 *
 *   5.2   arena:12  slab:1  flags:3  state:2  class:8  free regions:10  ...
 *   5.3   arena:12  slab:1  flags:4  state:3  class:8  free regions:10  ...
 *
 * The count of free regions is as wide as the page size needs. The size of a class depends on the
 * quantum, which is 16 bytes by default and 8 in Redis and Valkey.
 */
#include "allocators/jemalloc/rtree.h"

enum {
	SLAB_BIT = 12,
	HPA_BIT = 14, /* from 5.3 on, like the next */
	GUARDED_BIT = 16,
	CLASS_BITS = 8,
	/* No block is so large. An extent between two owners has a class past this. */
	CLASS_LIMIT = 200,
	ENOUGH_VOTES = 256,
};

enum extent_state { EXTENT_ACTIVE, EXTENT_DIRTY, EXTENT_MUZZY, EXTENT_RETAINED };

static const struct jemalloc_layout candidates[] = {
	{ .state_bits = 2, .quantum_bits = 4 },
	{ .state_bits = 2, .quantum_bits = 3 },
	{ .state_bits = 3, .quantum_bits = 4 },
	{ .state_bits = 3, .quantum_bits = 3 },
};

struct extent_fields {
	bool slab;
	unsigned state;
	unsigned class;
	uint64_t free_regions;
};

static uint64_t take_bits(uint64_t *bits, unsigned count)
{
	uint64_t taken = *bits % (1ULL << count);

	*bits >>= count;
	return taken;
}

static struct extent_fields unpack(const struct jemalloc_layout *layout, uint64_t bits)
{
	struct extent_fields fields;

	bits >>= SLAB_BIT;
	fields.slab = take_bits(&bits, 1);
	take_bits(&bits, layout->state_bits == 2 ? 3 : 4);
	fields.state = take_bits(&bits, layout->state_bits);
	fields.class = take_bits(&bits, CLASS_BITS);
	fields.free_regions = take_bits(&bits, layout->page_bits - 2);
	return fields;
}

/* 8 bytes, four multiples of the quantum, and then four classes to each doubling. */
uint64_t jemalloc_class_bytes(const struct jemalloc_layout *layout, unsigned class)
{
	unsigned below_quantum = layout->quantum_bits - 3, step;

	if (class < below_quantum)
		return 8;
	step = class - below_quantum;
	if (step < 4)
		return (step + 1ULL) << layout->quantum_bits;
	return (step % 4 + 5ULL) << (layout->quantum_bits + step / 4 - 1);
}

static bool is_in_use(const struct extent_fields *fields)
{
	return fields->state == EXTENT_ACTIVE && fields->class < CLASS_LIMIT;
}

static bool decode_slab(const struct jemalloc_layout *layout, const struct extent_fields *fields,
			struct heap_region *extent)
{
	uint64_t region_bytes = jemalloc_class_bytes(layout, fields->class);
	uint64_t regions = (extent->end - extent->start) / region_bytes;

	if (!regions || regions > 1ULL << (layout->page_bits - 3) || fields->free_regions > regions)
		return false;
	extent->slot_bytes = region_bytes;
	extent->used_bytes = (regions - fields->free_regions) * region_bytes;
	return true;
}

/* From 5.3.1 on, a large block is any number of pages, and its class only the next one up. */
static bool decode_large(struct jemalloc_layout *layout, const struct extent_fields *fields,
			 const struct rtree_record *record, struct heap_region *extent)
{
	uint64_t page_bytes = 1ULL << layout->page_bits, bytes = record->end - record->start;
	uint64_t class = jemalloc_class_bytes(layout, fields->class), smaller_class;
	bool padded;

	/* The profiler moves a small block that it samples into an extent of its own. */
	if (class < 4 * page_bytes) {
		extent->used_bytes = MIN(bytes, 4 * page_bytes);
		return bytes <= 5 * page_bytes;
	}
	smaller_class = jemalloc_class_bytes(layout, fields->class - 1);
	if (bytes > class + page_bytes || bytes <= smaller_class)
		return false;
	if (bytes > class || record->address != record->start)
		layout->padding = PADDING_ON;
	else if (bytes - page_bytes <= smaller_class)
		layout->padding = PADDING_OFF;

	padded =
		layout->padding == PADDING_UNKNOWN ? bytes != class : layout->padding == PADDING_ON;
	extent->used_bytes = bytes - (padded ? page_bytes : 0);
	return true;
}

/* Under these options, jemalloc holds resident pages that belong to no extent. */
static void note_options(struct jemalloc_layout *layout, uint64_t bits)
{
	if (layout->state_bits == 2)
		return;
	if (bits >> HPA_BIT & 1)
		layout->opaque_reason = "with hpa:true, the free parts of its huge pages cannot be "
					"told from memory outside the heap";
	else if (bits >> GUARDED_BIT & 1)
		layout->opaque_reason = "its guard pages (san_guard_small, san_guard_large) cannot "
					"be told from memory outside the heap";
}

bool jemalloc_layout_decode(struct jemalloc_layout *layout, const struct rtree_record *record,
			    struct heap_region *extent)
{
	struct extent_fields fields = unpack(layout, record->bits);

	*extent = (struct heap_region){ record->start, record->end, REGION_ACTIVE, 0, 0 };
	if (is_in_use(&fields)) {
		note_options(layout, record->bits);
		return fields.slab ? decode_slab(layout, &fields, extent)
				   : decode_large(layout, &fields, record, extent);
	}

	/* A purge returns a dirty or muzzy one, and also one that is being split or merged. */
	extent->kind = fields.state == EXTENT_RETAINED ? REGION_RELEASED : REGION_TRIMMABLE;
	return true;
}

struct ballot {
	struct jemalloc_layout layout;
	unsigned in_use;
	unsigned sound;
	unsigned votes; /* sound, and of just the size that jemalloc gives its class by default */
};

static void cast(struct ballot *ballot, const struct rtree_record *record)
{
	struct extent_fields fields = unpack(&ballot->layout, record->bits);
	uint64_t pages = (record->end - record->start) >> ballot->layout.page_bits, region_bytes;
	struct heap_region extent;

	if (!is_in_use(&fields))
		return;
	ballot->in_use++;
	if ((record->leaf_class != UINT_MAX && record->leaf_class != fields.class) ||
	    !jemalloc_layout_decode(&ballot->layout, record, &extent))
		return;
	ballot->sound++;

	/* A slab is the least common multiple of its class and the page. */
	region_bytes = extent.slot_bytes;
	if (fields.slab)
		ballot->votes +=
			pages == region_bytes >> MIN((unsigned)__builtin_ctzll(region_bytes),
						     ballot->layout.page_bits);
	else
		ballot->votes += jemalloc_class_bytes(&ballot->layout, fields.class) >>
				 ballot->layout.page_bits >= 4;
}

/* The ballot with more votes than any other, or NULL. */
static const struct ballot *leader(const struct ballot *ballots, unsigned margin)
{
	for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
		size_t beaten = 0;

		for (size_t other = 0; other < G_N_ELEMENTS(candidates); other++)
			beaten += ballots[i].votes >= ballots[other].votes + margin;
		if (beaten == G_N_ELEMENTS(candidates) - 1)
			return &ballots[i];
	}
	return NULL;
}

bool jemalloc_layout_learn(struct memory *memory, const struct rtree *tree,
			   struct jemalloc_layout *layout)
{
	struct ballot ballots[G_N_ELEMENTS(candidates)] = { 0 };
	const struct ballot *winner;
	struct rtree_cursor cursor;
	struct rtree_record record;

	for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
		ballots[i].layout = candidates[i];
		ballots[i].layout.page_bits = tree->shape->page_bits;
	}
	rtree_start(&cursor, memory, tree);
	while (!leader(ballots, ENOUGH_VOTES) && rtree_next(&cursor, &record)) {
		for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++)
			cast(&ballots[i], &record);
	}

	/* A few records change under any reader of a busy process. */
	winner = leader(ballots, 1);
	if (!winner || winner->sound < winner->in_use * 0.8)
		return false;
	*layout = winner->layout;
	return true;
}

/* In 5.2 and 5.3 alike, a slab's record has a bitmap here, with a bit set for each free slot. */
enum { BITMAP_OFFSET = 64, MOST_SLOTS = 8192 };

void jemalloc_tally_blocks(struct memory *memory, const struct rtree_record *record,
			   const struct heap_region *extent, struct block_tally *tally)
{
	uint64_t slot_bytes = extent->slot_bytes, free_bits[MOST_SLOTS / 64];
	uint64_t slots = slot_bytes ? (record->end - record->start) / slot_bytes : 0;

	if (!slot_bytes) {
		block_tally_add(tally, record->address, extent->used_bytes);
		return;
	}
	if (slots > MOST_SLOTS ||
	    !memory_peek(memory, record->at + BITMAP_OFFSET, free_bits, (slots + 63) / 64 * 8))
		return;
	for (uint64_t i = 0; i < slots; i++) {
		if (!(free_bits[i / 64] >> i % 64 & 1))
			block_tally_add(tally, record->start + i * slot_bytes, slot_bytes);
	}
}
