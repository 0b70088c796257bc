/* The jemalloc backend. Each extent, a run of pages in its radix tree, is one region. */
#include "allocators/jemalloc/rtree.h"

struct extent_walk {
	struct rtree_cursor cursor;
	struct jemalloc_layout layout;
	struct heap_region extent;  /* the latest */
	struct rtree_record record; /* of that extent */
	bool ended;
};

static bool walk_start(struct extent_walk *walk, struct memory *memory, const struct rtree *tree)
{
	*walk = (struct extent_walk){ 0 };
	if (!jemalloc_layout_learn(memory, tree, &walk->layout))
		return false;
	rtree_start(&walk->cursor, memory, tree);
	return true;
}

/* Leaves out the part below an address, which was seen as another extent a moment ago. */
static void clip(struct heap_region *extent, uint64_t start)
{
	double kept = (double)(extent->end - start) / (double)(extent->end - extent->start);

	if (extent->start >= start)
		return;
	extent->used_bytes = (int64_t)((double)extent->used_bytes * kept);
	extent->start = start;
}

static bool walk_next(struct extent_walk *walk)
{
	struct rtree_cursor *cursor = &walk->cursor;
	uint64_t covered = walk->extent.end;
	struct rtree_record record;
	struct heap_region extent;

	while (rtree_next(cursor, &record)) {
		if (jemalloc_layout_decode(&walk->layout, &record, &extent)) {
			clip(&extent, covered);
			walk->extent = extent;
			walk->record = record;
			return true;
		}
		cursor->error_bytes += record.end - MAX(record.start, covered);
		covered = record.end;
	}
	walk->ended = true;
	return false;
}

static struct ledger_class *class_of(GArray *classes, int64_t block_bytes)
{
	struct ledger_class fresh = { .block_bytes = block_bytes };
	size_t i = 0;

	while (i < classes->len &&
	       g_array_index(classes, struct ledger_class, i).block_bytes < block_bytes)
		i++;
	if (i == classes->len ||
	    g_array_index(classes, struct ledger_class, i).block_bytes != block_bytes)
		g_array_insert_val(classes, i, fresh);
	return &g_array_index(classes, struct ledger_class, i);
}

static void add_extent(struct ledger_builder *builder, const struct heap_region *extent)
{
	struct ledger *ledger = builder->ledger;
	int64_t resident = ledger_builder_claim(builder, extent->start, extent->end);
	int64_t live = MIN(extent->used_bytes, resident);

	ledger->live_bytes += live;
	if (extent->kind == REGION_ACTIVE && !extent->slot_bytes)
		ledger->slack_bytes += resident - live; /* the padding of a large block */
	else
		region_add_free(ledger, extent->kind, resident - live);

	if (!extent->slot_bytes && extent->used_bytes >= LEDGER_LARGE_BLOCK_BYTES)
		ledger_builder_note_block(builder, extent->start,
					  extent->start + extent->used_bytes);
	if (extent->slot_bytes) {
		struct ledger_class *class = class_of(ledger->classes, extent->slot_bytes);

		class->blocks += extent->used_bytes / extent->slot_bytes;
		class->used_bytes += live;
		class->held_bytes += resident;
	}
}

static const char *walk_tree(struct ledger_builder *builder, const struct rtree *tree,
			     struct heap_usage *usage)
{
	struct extent_walk walk;

	if (!walk_start(&walk, builder->memory, tree))
		return "its extents fit neither the layout of jemalloc 5.2 nor that of 5.3";
	while (walk_next(&walk)) {
		usage->used_bytes += walk.extent.used_bytes;
		add_extent(builder, &walk.extent);
		if (builder->tally && walk.extent.used_bytes)
			jemalloc_tally_blocks(builder->memory, &walk.record, &walk.extent,
					      builder->tally);
	}
	if (!builder->is_for_totals && usage->used_bytes)
		backend_add_cached(
			builder->ledger,
			MIN(jemalloc_tcache_bytes(builder, &walk.layout), usage->used_bytes));
	usage->error_bytes = walk.cursor.error_bytes;
	usage->opaque_reason = walk.layout.opaque_reason;
	return walk.cursor.cut_off ? "part of its radix tree is in swap or damaged" : NULL;
}

static void walk_all(struct ledger_builder *builder, usage_visitor *visit, void *context)
{
	g_autoptr(GArray) trees = rtree_find_all(builder->memory);

	for (size_t i = 0; i < trees->len; i++) {
		const struct rtree *tree = &g_array_index(trees, struct rtree, i);
		struct heap_usage usage = { .path = tree->path };

		usage.failure = walk_tree(builder, tree, &usage);
		visit(context, &usage);
	}
}

/* The state is a struct extent_walk for each copy, at an extent that is not yet returned. */
static void open_regions(struct region_cursor *cursor)
{
	g_autoptr(GArray) trees = rtree_find_all(cursor->memory);
	GArray *walks = cursor->state = g_array_new(FALSE, FALSE, sizeof(struct extent_walk));

	for (size_t i = 0; i < trees->len; i++) {
		struct extent_walk walk;

		if (walk_start(&walk, cursor->memory, &g_array_index(trees, struct rtree, i)) &&
		    walk_next(&walk))
			g_array_append_val(walks, walk);
	}
}

static struct extent_walk *lowest_walk(GArray *walks)
{
	struct extent_walk *lowest = NULL;

	for (size_t i = 0; i < walks->len; i++) {
		struct extent_walk *walk = &g_array_index(walks, struct extent_walk, i);

		if (!walk->ended && (!lowest || walk->extent.start < lowest->extent.start))
			lowest = walk;
	}
	return lowest;
}

static bool next_region(struct region_cursor *cursor)
{
	uint64_t covered = cursor->region.end;

	for (struct extent_walk *walk; (walk = lowest_walk(cursor->state));) {
		cursor->region = walk->extent;
		cursor->opaque |= walk->layout.opaque_reason != NULL;
		walk_next(walk);
		if (cursor->region.end > covered) {
			clip(&cursor->region, covered);
			return true;
		}
	}
	return false;
}

static void close_regions(struct region_cursor *cursor)
{
	g_array_unref(cursor->state);
}

static enum block_fit place_block(struct region_cursor *cursor, bool in_region,
				  struct address_range *block)
{
	const struct heap_region *extent = &cursor->region;

	if (!in_region)
		return BLOCK_FOREIGN;
	if (block->end - block->start <= (uint64_t)extent->slot_bytes && extent->slot_bytes) {
		block->end = block->start + extent->slot_bytes;
		return BLOCK_REPEATING;
	}
	/* A large block has the whole extent. Any other has changed since the extent was read. */
	if (extent->kind == REGION_ACTIVE && !extent->slot_bytes)
		*block = (struct address_range){ extent->start, MAX(extent->end, block->end) };
	return BLOCK_PLACED;
}

const struct backend backend_jemalloc = {
	.name = "jemalloc",
	.walk = walk_all,
	.thread_cache_bytes = 2 << 20, /* 20 to 200 blocks of each class up to 32 KiB, half full */
	.open_regions = open_regions,
	.next_region = next_region,
	.close_regions = close_regions,
	.place_block = place_block,
	.missed_reason = "it is unused, in swap, or neither version 5.2 nor 5.3",
	.tells_used_bytes = true,
	.trim_action = "A purge",
	.metadata_share = 0.06,
};
