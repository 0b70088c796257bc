/* Walks jemalloc's extents, for the census and for the heap reader's own sums. */
#include <errno.h>

#include "allocators/backend.h"
#include "allocators/jemalloc/rtree.h"
#include "allocators/usage.h"
#include "model/ledger.h"

struct walk {
	struct rtree_cursor cursor;
	struct jemalloc_layout layout;
	struct jemalloc_extent extent; /* the latest */
	bool ended;
};

static bool walk_start(struct walk *walk, struct view *view, const struct rtree *tree)
{
	*walk = (struct walk){ 0 };
	if (!jemalloc_layout_learn(view, tree, &walk->layout))
		return false;
	rtree_start(&walk->cursor, view, tree);
	return true;
}

/* Leaves out the part below an address, which was seen as another extent a moment ago. */
static void clip(struct jemalloc_extent *extent, uint64_t start)
{
	double kept = (double)(extent->end - start) / (double)(extent->end - extent->start);

	if (extent->start >= start)
		return;
	extent->used_bytes = (int64_t)((double)extent->used_bytes * kept);
	extent->start = start;
}

static bool walk_next(struct walk *walk)
{
	struct rtree_cursor *cursor = &walk->cursor;
	uint64_t covered = walk->extent.end;
	struct rtree_record record;
	struct jemalloc_extent extent;

	while (rtree_next(cursor, &record)) {
		if (jemalloc_layout_decode(&walk->layout, &record, &extent)) {
			clip(&extent, covered);
			walk->extent = extent;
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

static void add_extent(struct usage *usage, GArray *classes, struct view *view,
		       const struct jemalloc_extent *extent)
{
	int64_t resident = view_claim(view, extent->start, extent->end);
	int64_t live = MIN(extent->used_bytes, resident);
	struct ledger_class *class;

	if (extent->state != JEMALLOC_ACTIVE) {
		usage->retained_bytes += resident;
		return;
	}
	usage->used_bytes += extent->used_bytes;
	usage->live_bytes += live;
	usage->slack_bytes += resident - live;
	if (!extent->region_bytes)
		return;

	usage->pinned_bytes += resident - live;
	class = class_of(classes, extent->region_bytes);
	class->blocks += extent->used_bytes / extent->region_bytes;
	class->used_bytes += live;
	class->held_bytes += resident;
}

static const char *measure_tree(struct view *view, const struct rtree *tree, GArray *classes,
				struct usage *usage)
{
	struct walk walk;

	if (!walk_start(&walk, view, tree))
		return "its extents fit neither the layout of jemalloc 5.2 nor that of 5.3";
	while (walk_next(&walk))
		add_extent(usage, classes, view, &walk.extent);
	usage->error_bytes = walk.cursor.error_bytes;
	if (walk.cursor.cut_off)
		return "part of its radix tree is in swap or damaged";
	return NULL;
}

void jemalloc_measure(struct view *view, GArray *classes, usage_visitor *visit, void *context)
{
	g_autoptr(GArray) trees = rtree_find_all(view);

	for (size_t i = 0; i < trees->len; i++) {
		const struct rtree *tree = &g_array_index(trees, struct rtree, i);
		struct usage usage = { .name = "jemalloc", .path = tree->path };

		usage.failure = measure_tree(view, tree, classes, &usage);
		visit(context, &usage);
	}
}

struct jemalloc_extents {
	struct view *view;
	GArray *walks; /* struct walk, each at an extent not yet returned */
	uint64_t covered;
};

int jemalloc_extents_open(const struct target *target, const GArray *maps,
			  struct jemalloc_extents **extents)
{
	g_autoptr(GArray) trees = NULL;
	struct view *view;
	int err = view_open(target, maps, NULL, &view);

	*extents = NULL;
	if (err)
		return err;
	trees = rtree_find_all(view);
	*extents = g_new0(struct jemalloc_extents, 1);
	(*extents)->view = view;
	(*extents)->walks = g_array_new(FALSE, FALSE, sizeof(struct walk));

	err = trees->len ? 0 : -ENOENT;
	for (size_t i = 0; !err && i < trees->len; i++) {
		struct walk walk;

		if (!walk_start(&walk, view, &g_array_index(trees, struct rtree, i)))
			err = -EPROTO;
		else if (walk_next(&walk))
			g_array_append_val((*extents)->walks, walk);
	}
	if (view_check(view))
		err = view_check(view);
	if (err)
		g_clear_pointer(extents, jemalloc_extents_close);
	return err;
}

static struct walk *lowest_walk(const struct jemalloc_extents *extents)
{
	struct walk *lowest = NULL;

	for (size_t i = 0; i < extents->walks->len; i++) {
		struct walk *walk = &g_array_index(extents->walks, struct walk, i);

		if (!walk->ended && (!lowest || walk->extent.start < lowest->extent.start))
			lowest = walk;
	}
	return lowest;
}

int jemalloc_extents_next(struct jemalloc_extents *extents, struct jemalloc_extent *extent)
{
	struct walk *walk;

	while ((walk = lowest_walk(extents))) {
		*extent = walk->extent;
		walk_next(walk);
		if (extent->end > extents->covered) {
			clip(extent, extents->covered);
			extents->covered = extent->end;
			return 1;
		}
	}
	return view_check(extents->view);
}

void jemalloc_extents_close(struct jemalloc_extents *extents)
{
	if (!extents)
		return;
	g_array_unref(extents->walks);
	view_close(extents->view);
	g_free(extents);
}

static const char *retention_remedy(const struct ledger *ledger)
{
	if (ledger->lazy_free_bytes > ledger->retained_bytes / 2)
		return "Most of it is lazily freed: the kernel takes it back when memory is short. "
		       "To have it leave RSS at once, set MALLOC_CONF=muzzy_decay_ms:0.";
	if (figure_known(ledger->trimmable_bytes) &&
	    ledger->trimmable_bytes < ledger->retained_bytes / 2)
		return "A purge would return less than half. Huge pages or mlockall can keep the "
		       "rest resident; for huge pages, set MALLOC_CONF=thp:never.";
	return "Purge with mallctl(\"arena.4096.purge\") (in Redis, MEMORY PURGE), or set "
	       "MALLOC_CONF=background_thread:true so that idle pages decay, and lower "
	       "dirty_decay_ms to make them decay sooner.";
}

const struct backend backend_jemalloc = {
	.name = "jemalloc",
	.walkable = true,
	.missed_reason = "it is unused, in swap, or neither version 5.2 nor 5.3",
	.tells_used_bytes = true,
	.trim_action = "A purge",
	.retention_remedy = retention_remedy,
	.fragmentation_remedy = "A purge cannot return these pages. Give the long-lived blocks an "
				"arena of their own (MALLOCX_ARENA), or copy the survivors, as "
				"Redis's activedefrag does where it is built in.",
};
