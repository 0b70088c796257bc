/* Merges the shim's two tables and its hash table into one walk in address order. */
#include "shm/side_table.h"

#include <errno.h>
#include <string.h>

#include "shm/access.h"
#include "shm/leaf.h"

/* Blocks of the hash table that are held at once. It is read again for each such batch. */
enum { SPILLED_BATCH = 1 << 19, LEVEL_CHUNK_BYTES = 256 * 1024 };

/* Enough for small blocks all over 1 TiB. */
enum { MAX_LEAVES = 1 << 18 };

struct table_walk {
	const struct job *job;
	size_t leaves;
	struct memory *memory;
	struct layout_root *root;
	uint32_t version;
	bool (*visit)(void *context, const struct table_block *block);
	void *context;

	GArray *spilled;      /* struct table_block, sorted: the lowest after those visited */
	guint next_spilled;   /* the first of them not yet visited */
	uint64_t clear_order; /* none is left to visit before this */
	uint64_t low_order;   /* where the batch begins */
	uint64_t high_order;  /* where it was cut; UINT64_MAX if it holds all the rest */
};

static int open_walk(const struct segment *segment, const struct target *target,
		     struct table_walk *walk)
{
	uint32_t version = segment->table_version;
	int err = version && version <= LAYOUT_VERSION ? 0 : -EPROTONOSUPPORT;
	uint64_t id = 0;

	walk->version = version;
	walk->root = g_new(struct layout_root, 1);
	if (!err)
		err = memory_open(target, walk->job, &walk->memory);
	if (!err)
		err = memory_read_sparse(walk->memory, segment->owner_address, &id, sizeof(id));
	/* After an exec, the addresses are another image's. */
	if (!err && id != segment->info.id)
		err = -ESRCH;
	if (!err)
		err = memory_read_sparse(walk->memory, segment->table_address, walk->root,
					 sizeof(*walk->root));
	return err;
}

static void close_walk(struct table_walk *walk)
{
	g_clear_pointer(&walk->memory, memory_close);
	g_clear_pointer(&walk->spilled, g_array_unref);
	g_free(walk->root);
}

/* By address, and at one address malloc's block first. */
static uint64_t order_of(const struct table_block *block)
{
	return block->address << 1 | block->noted;
}

static int compare_blocks(const void *one, const void *other)
{
	return (order_of(one) > order_of(other)) - (order_of(one) < order_of(other));
}

static void keep_lowest(struct table_walk *walk)
{
	g_array_sort(walk->spilled, compare_blocks);
	if (walk->spilled->len > SPILLED_BATCH / 2) {
		walk->high_order = order_of(
			&g_array_index(walk->spilled, struct table_block, SPILLED_BATCH / 2));
		g_array_set_size(walk->spilled, SPILLED_BATCH / 2);
	}
}

static void gather_bucket(struct table_walk *walk, const struct layout_bucket *bucket)
{
	for (size_t i = 0; i < LAYOUT_BUCKET_KEYS; i++) {
		const struct table_block block = {
			.address = bucket->keys[i] & (LAYOUT_KEY_NOTED - 1),
			.bytes = (int64_t)MIN(bucket->values[i] & ~LAYOUT_VALUE_SAMPLED,
					      SEGMENT_MAX_BYTES),
			.sampled = bucket->values[i] & LAYOUT_VALUE_SAMPLED,
			.noted = bucket->keys[i] & LAYOUT_KEY_NOTED,
		};

		if (!block.address || order_of(&block) < walk->low_order ||
		    order_of(&block) >= walk->high_order)
			continue;
		g_array_append_val(walk->spilled, block);
		if (walk->spilled->len == SPILLED_BATCH)
			keep_lowest(walk);
	}
}

static int gather_spilled(struct table_walk *walk, uint64_t low_order)
{
	struct layout_bucket *buckets = g_malloc(LEVEL_CHUNK_BYTES);
	int err = 0;

	g_array_set_size(walk->spilled, 0);
	walk->next_spilled = 0;
	walk->low_order = low_order;
	walk->high_order = UINT64_MAX;
	for (size_t level = 0; level < LAYOUT_LEVELS && walk->root->spilled.levels[level];
	     level++) {
		size_t total = (LAYOUT_FIRST_BUCKETS * sizeof(*buckets)) << level;
		size_t bytes = MIN(total, LEVEL_CHUNK_BYTES);

		for (size_t at = 0; !err && at < total; at += bytes) {
			err = memory_read_sparse(walk->memory,
						 (uintptr_t)walk->root->spilled.levels[level] + at,
						 buckets, bytes);
			for (size_t i = 0; !err && i < bytes / sizeof(*buckets); i++)
				gather_bucket(walk, &buckets[i]);
		}
	}
	g_free(buckets);
	g_array_sort(walk->spilled, compare_blocks);
	/* Only a forged hash table has one key so often that a batch cannot get past it. */
	return !err && walk->high_order <= low_order ? -EPROTO : err;
}

/* Visits the hash table's blocks that come before this place in the order. */
static int visit_spilled_before(struct table_walk *walk, uint64_t order)
{
	for (;;) {
		if (walk->next_spilled == walk->spilled->len) {
			walk->clear_order = walk->high_order;
			if (walk->clear_order >= order)
				return 0;

			int err = gather_spilled(walk, walk->high_order);

			if (err)
				return err;
			continue;
		}

		const struct table_block *block =
			&g_array_index(walk->spilled, struct table_block, walk->next_spilled);

		walk->clear_order = order_of(block);
		if (walk->clear_order >= order)
			return 0;
		walk->next_spilled++;
		if (!walk->visit(walk->context, block))
			return -ECANCELED;
	}
}

static int visit_merged(struct table_walk *walk, const struct leaf *heap, const struct leaf *noted)
{
	for (size_t i = 0, j = 0; i < heap->count || j < noted->count;) {
		bool first =
			j == noted->count ||
			(i < heap->count && heap->blocks[i].address <= noted->blocks[j].address);
		const struct table_block *block = first ? &heap->blocks[i++] : &noted->blocks[j++];
		int err = order_of(block) > walk->clear_order
				  ? visit_spilled_before(walk, order_of(block))
				  : 0;

		if (err)
			return err;
		if (!walk->visit(walk->context, block))
			return -ECANCELED;
	}
	return 0;
}

/* A zone that a table lacks reads as one with no leaves. */
static int copy_zone(struct table_walk *walk, const struct layout_table *table, size_t zone,
		     struct layout_leaf leaves[LAYOUT_LEAVES])
{
	if (table->form != LAYOUT_FLAT && table->form != LAYOUT_ROWS &&
	    table->form != LAYOUT_PLANES)
		return -EPROTO;
	if (!table->zones[zone]) {
		memset(leaves, 0, LAYOUT_LEAVES * sizeof(*leaves));
		return 0;
	}

	int err = memory_read_sparse(walk->memory, (uintptr_t)table->zones[zone], leaves,
				     LAYOUT_LEAVES * sizeof(*leaves));

	for (size_t i = 0; !err && i < LAYOUT_LEAVES; i++) {
		if (leaves[i].cells && leaves[i].number != zone * LAYOUT_LEAVES + i)
			err = -EPROTO;
		else if (leaves[i].cells && ++walk->leaves > MAX_LEAVES)
			err = -E2BIG;
	}
	return err;
}

static int visit_zone(struct table_walk *walk, size_t zone, struct leaf *heap, struct leaf *noted)
{
	struct layout_leaf *heaps = g_new(struct layout_leaf, 2 * LAYOUT_LEAVES);
	struct layout_leaf *notes = heaps + LAYOUT_LEAVES;
	int err = copy_zone(walk, &walk->root->heap, zone, heaps);

	if (!err)
		err = copy_zone(walk, &walk->root->noted, zone, notes);
	for (uint64_t i = 0; !err && i < LAYOUT_LEAVES; i++) {
		uint64_t start = (uint64_t)zone << LAYOUT_ZONE_SHIFT | i << LAYOUT_LEAF_SHIFT;

		err = leaf_read(heap, walk->memory, (uintptr_t)heaps[i].cells, start);
		if (!err)
			err = leaf_read(noted, walk->memory, (uintptr_t)notes[i].cells, start);
		if (!err)
			err = visit_merged(walk, heap, noted);
		if (!err && walk->job && job_cancelled(walk->job))
			err = -ECANCELED;
	}
	g_free(heaps);
	return err;
}

int table_visit_blocks(const struct segment *segment, const struct target *target,
		       const struct job *job,
		       bool (*visit)(void *context, const struct table_block *block), void *context)
{
	struct table_walk walk = { .job = job, .visit = visit, .context = context };
	struct leaf heap = { 0 }, noted = { .noted = true };
	int err = open_walk(segment, target, &walk);

	walk.spilled = g_array_new(FALSE, FALSE, sizeof(struct table_block));
	if (!err) {
		heap.form = walk.root->heap.form;
		noted.form = walk.root->noted.form;
		heap.version = noted.version = walk.version;
	}
	for (size_t zone = 0; !err && zone < LAYOUT_ZONES; zone++) {
		if (walk.root->heap.zones[zone] || walk.root->noted.zones[zone])
			err = visit_zone(&walk, zone, &heap, &noted);
	}
	if (!err)
		err = visit_spilled_before(&walk, UINT64_MAX);
	leaf_clear(&heap);
	leaf_clear(&noted);
	close_walk(&walk);
	return err;
}

struct own_visitor {
	void (*visit)(void *context, uint64_t start, uint64_t end);
	void *context;
};

static void visit_range(const struct own_visitor *own, uint64_t start, uint64_t bytes)
{
	if (start && start < SEGMENT_MAX_BYTES && bytes && bytes < SEGMENT_MAX_BYTES)
		own->visit(own->context, page_floor(start), page_ceiling(start + bytes));
}

static int visit_table_ranges(struct table_walk *walk, const struct layout_table *table,
			      const struct own_visitor *own)
{
	struct layout_leaf *leaves = g_new(struct layout_leaf, LAYOUT_LEAVES);
	int err = 0;

	for (size_t zone = 0; !err && zone < LAYOUT_ZONES; zone++) {
		if (!table->zones[zone] || (err = copy_zone(walk, table, zone, leaves)))
			continue;
		visit_range(own, (uintptr_t)table->zones[zone], LAYOUT_LEAVES * sizeof(*leaves));
		for (size_t i = 0; i < LAYOUT_LEAVES; i++)
			visit_range(own, (uintptr_t)leaves[i].cells,
				    leaf_bytes(table->form, walk->version));
	}
	g_free(leaves);
	return err;
}

int table_visit_own(const struct segment *segment, const struct target *target,
		    void (*visit)(void *context, uint64_t start, uint64_t end), void *context)
{
	const struct own_visitor own = { visit, context };
	struct table_walk walk = { 0 };
	int err = open_walk(segment, target, &walk);

	for (guint i = 0; !err && i < memory_maps(walk.memory)->len; i++) {
		const struct mapping *mapping =
			&g_array_index(memory_maps(walk.memory), struct mapping, i);

		if (segment_is_mapping(mapping) && mapping->inode == segment->inode)
			visit(context, mapping->start, mapping->end);
	}
	for (size_t i = 0; !err && i < LAYOUT_OWN_RANGES; i++)
		visit_range(&own, walk.root->own[i].start,
			    walk.root->own[i].end - walk.root->own[i].start);
	if (!err)
		err = visit_table_ranges(&walk, &walk.root->heap, &own);
	if (!err)
		err = visit_table_ranges(&walk, &walk.root->noted, &own);
	close_walk(&walk);
	return err;
}
