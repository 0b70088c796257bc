#include "sources/census/census.h"

#include <errno.h>

#include "allocators/unread.h"
#include "runtimes/runtimes.h"
#include "sources/census/blocks.h"
#include "target/proc_stat.h"

enum {
	MIB = 1 << 20,
	THREAD_CACHE_BYTES = 4 * MIB,
	SPARE_THREADS = 4,
	/* With less free memory than this, or than a 50th of the heap, its kinds are not looked
	   into. */
	NOTABLE_FREE_BYTES = 3 * MIB,
	NOTABLE_FREE_DIVISOR = 50,
	/* Reading the side table brings it back from swap, which may push out the program's pages.
	 */
	MOST_SWAPPED_OWN_BYTES = 8 * MIB,
};

/*
 * The allocator that holds the most. But the free pages of one that cannot be walked look like any
 * other memory, so a tenth of the heap in such an allocator makes the whole heap opaque.
 */
static const struct backend *main_backend(const struct address_map *map, int64_t foreign_bytes)
{
	const struct heap_owner *largest = &map->owners[0];
	int64_t known_bytes = 0;

	if (!map->has_regions)
		return &backend_other;
	for (const struct heap_owner *owner = map->owners; owner < map->owners + map->owner_count;
	     owner++) {
		if (owner->cursor.mistaken)
			return &backend_other;
		known_bytes += owner->requested_bytes;
		if (owner->requested_bytes + owner->free_bytes >=
		    largest->requested_bytes + largest->free_bytes)
			largest = owner;
	}
	return foreign_bytes > MIN(known_bytes, MAX(MIB, known_bytes / 9)) ? &backend_other
									   : largest->backend;
}

/* Blocks that bypassed the shim look free. What the allocator says it has handed out tells. */
static void move_unseen_blocks(struct ledger_builder *builder, const struct segment *segment,
			       const struct heap_owner *owner)
{
	int64_t unseen = owner->used_bytes - owner->rounded_bytes;
	struct segment_totals totals;
	char name[64];

	if (!owner->rounded_bytes)
		unseen = owner->blockless_bytes;
	else if (segment_read_totals(segment, &totals) ||
		 unseen / THREAD_CACHE_BYTES < totals.peak_threads + SPARE_THREADS)
		return; /* Thread caches can explain so much. */
	unseen = MIN(unseen, builder->ledger->pinned_bytes);
	if (!unseen)
		return;
	region_add_free(builder->ledger, REGION_ACTIVE, -unseen);
	g_snprintf(name, sizeof(name), "[%s blocks that the shim did not see]",
		   owner->backend->name);
	ledger_builder_add_other(builder, name, 0, unseen);
}

static void note_failure(void *failed, const struct heap_usage *usage)
{
	*(bool *)failed |= usage->failure || usage->unplaced;
}

/*
 * To the shim, a block in a thread's cache is as free as any. Only the allocator's own structures
 * tell which free memory is cached, and so which of it a trim would return.
 */
static void look_into_free(struct ledger_builder *builder, const struct backend *backend)
{
	struct ledger *ledger = builder->ledger;
	int64_t free_bytes = ledger->retained_bytes + ledger->pinned_bytes;
	struct ledger_builder walked;
	bool failed = false;

	if (free_bytes < MAX(NOTABLE_FREE_BYTES, ledger->live_bytes / NOTABLE_FREE_DIVISOR))
		return;
	ledger_builder_init(&walked, builder->memory, "heap");
	g_array_append_vals(walked.managed, builder->managed->data, builder->managed->len);
	backend->walk(&walked, note_failure, &failed);
	if (!failed) {
		ledger->trimmable_bytes =
			MIN(walked.ledger->trimmable_bytes, ledger->retained_bytes);
		ledger->arena_top_bytes = MIN(walked.ledger->arena_top_bytes,
					      ledger->retained_bytes - ledger->trimmable_bytes);
		ledger->thread_cache_bytes = MIN(walked.ledger->thread_cache_bytes, free_bytes);
		ledger->arena_spread_bytes = MIN(walked.ledger->arena_spread_bytes, free_bytes);
		ledger->arenas = walked.ledger->arenas;
	}
	builder->stacks = g_steal_pointer(&walked.stacks);
	ledger_builder_clear(&walked);
}

static int count_heap(struct ledger_builder *builder, const struct target *target,
		      const struct segment *segment, const struct job *job,
		      const struct backend *unread)
{
	g_autofree struct holders *holders = g_new(struct holders, 1);
	int err = holders_open(holders, segment);
	struct address_map map;
	int64_t foreign_bytes = 0;

	address_map_open(&map, builder);
	if (!err)
		err = blocks_count(target, segment, job, &map, holders, &foreign_bytes);
	if (!err) {
		address_map_finish(&map);

		const struct backend *backend = main_backend(&map, foreign_bytes);
		builder->ledger->allocator = backend->name;
		builder->heap_is_opaque = !backend->walk;
		/* A program that has no block may have no allocator at work either. */
		builder->infers_retained = !backend->walk && (foreign_bytes || unread);
		for (size_t i = 0; i < map.owner_count; i++) {
			builder->heap_is_opaque |= map.owners[i].cursor.opaque;
			if (map.owners[i].backend->tells_used_bytes)
				move_unseen_blocks(builder, segment, &map.owners[i]);
		}
		holders_report(holders, builder->ledger);
		if (!builder->heap_is_opaque)
			look_into_free(builder, backend);
		if (builder->infers_retained)
			unread_add_region(builder, &backend_other, g_array_ref(map.foreign));
		else if (unread)
			unread_add_region(builder, unread, address_ranges_new());
	}
	address_map_close(&map);
	holders_close(holders);
	return err;
}

static bool is_own_swapped(const struct ledger_builder *builder)
{
	int64_t bytes = 0;

	for (size_t i = 0; i < builder->own->len; i++) {
		struct address_range range = g_array_index(builder->own, struct address_range, i);

		bytes += memory_count(builder->memory, range.start, range.end, PAGES_SWAPPED);
	}
	return bytes > MOST_SWAPPED_OWN_BYTES;
}

static bool has_much_in_swap(const struct target *target)
{
	g_autofree char *status = NULL;

	return !target_read_proc(target, "status", &status) &&
	       proc_field_bytes(status, "\nVmSwap:") > MOST_SWAPPED_OWN_BYTES;
}

static int build_ledger(struct memory *memory, struct target *target, const struct segment *segment,
			const struct job *job, const struct backend *unread, struct ledger **ledger)
{
	struct ledger_builder builder;
	struct rollup rollup = { 0 };
	int err;

	ledger_builder_init(&builder, memory, "census");
	/* The reader's maps are older than this list, so it has all of the shim's that they hold.
	 */
	err = table_visit_own(segment, target, ledger_builder_note_own, &builder);
	if (!err && has_much_in_swap(target) && is_own_swapped(&builder))
		err = -ENODATA;
	if (!err) {
		runtimes_add_regions(&builder, target);
		err = count_heap(&builder, target, segment, job, unread);
	}
	if (!err)
		err = rollup_read(target, &rollup);
	if (!err)
		*ledger = ledger_builder_finish(&builder, &rollup);
	rollup_clear(&rollup);
	ledger_builder_clear(&builder);
	return memory_check(memory) ? memory_check(memory) : err;
}

int census_take(struct target *target, const struct segment *segment, const struct job *job,
		const struct backend *unread, struct ledger **ledger)
{
	struct memory *memory;
	int err = memory_open(target, job, &memory);

	*ledger = NULL;
	if (!err)
		err = build_ledger(memory, target, segment, job, unread, ledger);
	memory_close(memory);
	if (err)
		g_clear_pointer(ledger, ledger_free);
	/* A process that is ending fails with several different errors. */
	return err && !target_alive(target) ? -ESRCH : err;
}
