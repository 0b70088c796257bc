/* The glibc backend. Its walk sums arenas and mmapped chunks, as mallinfo2() does. */
#include <stdlib.h>

#include "allocators/glibc/space.h"

enum {
	MAX_ARENAS = 65536,
	TRIES = 4,
	/* Lets a thread that was caught in the middle of a change finish it. */
	PAUSE_US = 2000,
	NEGLIGIBLE_BYTES = 16 * 1024,
};

struct arena_sums {
	struct ledger_builder *builder;
	struct memory *memory;
	const struct glibc *glibc;
	struct heap_usage usage;
	GHashTable *region_ends; /* by start */
	int64_t most_free_bytes; /* resident, of any one arena */
};

static int64_t space_used_bytes(const struct arena_space *space)
{
	return (int64_t)space->arena.system_bytes - space->free_bytes;
}

/* A chunk that moves between two bins as they are read is missed. A second look shows how far off.
 */
static void add_disagreement(struct arena_space *space)
{
	struct arena_space *again =
		arena_space_measure(space->memory, space->glibc, space->arena.address, false);

	space->error_bytes += again ? llabs(space_used_bytes(again) - space_used_bytes(space))
				    : space_used_bytes(space);
	arena_space_free(again);
}

/* The least torn of a few tries, or NULL. */
static struct arena_space *measure_arena(const struct arena_sums *sums, uint64_t address)
{
	struct arena_space *best = NULL;

	for (int try = 0; try < TRIES && !memory_check(sums->memory); try++) {
		struct arena_space *space;

		if (try > 0)
			g_usleep(PAUSE_US);
		space = arena_space_measure(sums->memory, sums->glibc, address,
					    sums->builder->tally != NULL);
		if (space && space->by_bins)
			add_disagreement(space);
		if (space && (!best || space->error_bytes < best->error_bytes)) {
			arena_space_free(best);
			best = g_steal_pointer(&space);
		}
		arena_space_free(space);
		if (best && best->error_bytes <= NEGLIGIBLE_BYTES + space_used_bytes(best) / 100)
			break;
	}
	return best;
}

/*
 * Where the pages begin that malloc_trim() leaves. It shrinks only the main arena's top, and before
 * that it merges into each top the fastbin chunks just below it.
 */
static uint64_t kept_top_start(const struct arena_space *space, const struct arena_region *region)
{
	uint64_t start = page_ceiling(region->end);

	if (space->arena.is_main)
		return UINT64_MAX;
	while (region->limit == space->arena.top && start - page_size() > region->start &&
	       region->free_bytes[region_page(region, start - page_size())] == page_size())
		start -= page_size();
	return start;
}

static void place_region(struct arena_sums *sums, const struct arena_space *space,
			 const struct arena_region *region)
{
	struct ledger *ledger = sums->builder->ledger;
	uint64_t page = page_floor(region->start), top = kept_top_start(space, region);
	uint64_t end = glibc_thread_region_end(sums->memory, region->start);

	for (; page < region->end; page += page_size()) {
		int64_t resident = ledger_builder_claim(sums->builder, page, page + page_size());
		int64_t free_bytes = MIN(region->free_bytes[region_page(region, page)], resident);
		enum region_kind kind = page >= top ? REGION_TOP : REGION_TRIMMABLE;

		ledger->live_bytes += resident - free_bytes;
		region_add_free(ledger, free_bytes == resident ? kind : REGION_ACTIVE, free_bytes);
	}
	/* The room that it may grow into is heap too. */
	end = MAX(end, page);
	region_add_free(ledger, REGION_TOP, ledger_builder_claim(sums->builder, page, end));
	g_hash_table_insert(sums->region_ends, GSIZE_TO_POINTER(region->start),
			    GSIZE_TO_POINTER(end));
}

static void place_arena(struct arena_sums *sums, const struct arena_space *space)
{
	struct ledger *ledger = sums->builder->ledger;
	int64_t free_before = ledger->retained_bytes + ledger->pinned_bytes, free_bytes;

	for (size_t i = 0; i < space->regions->len; i++)
		place_region(sums, space, &g_array_index(space->regions, struct arena_region, i));
	for (size_t i = 0; i < space->large_blocks->len; i++) {
		struct address_range block =
			g_array_index(space->large_blocks, struct address_range, i);

		ledger_builder_note_block(sums->builder, block.start, block.end);
	}
	if (space->tally)
		block_tally_merge(sums->builder->tally, space->tally);
	if (!space->arena.system_bytes)
		return;
	backend_add_cached(ledger, space->cached_bytes);
	free_bytes = ledger->retained_bytes + ledger->pinned_bytes - free_before;
	ledger->arenas = figure_or_zero(ledger->arenas) + 1;
	ledger->arena_spread_bytes =
		figure_or_zero(ledger->arena_spread_bytes) + MIN(free_bytes, sums->most_free_bytes);
	sums->most_free_bytes = MAX(sums->most_free_bytes, free_bytes);
}

static const char *add_arenas(struct arena_sums *sums)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	uint64_t address = sums->glibc->main_arena;

	do {
		struct arena_space *space;

		if (!g_hash_table_add(seen, GSIZE_TO_POINTER(address)) ||
		    g_hash_table_size(seen) > MAX_ARENAS)
			return "its list of arenas does not close";
		space = measure_arena(sums, address);
		if (!space)
			return "an arena is damaged, in swap, or changing too fast to be read";

		sums->usage.used_bytes += space_used_bytes(space);
		sums->usage.error_bytes += space->error_bytes;
		sums->usage.unplaced |= space->by_bins;
		place_arena(sums, space);
		address = space->arena.next;
		arena_space_free(space);
	} while (address != sums->glibc->main_arena);
	return NULL;
}

/*
 * glibc keeps no list of the chunks that it maps one by one, and the kernel joins them to their
 * neighbours, so their headers are looked for at the start of each page. Returns the bytes not
 * found.
 */
static uint64_t place_mmapped(struct arena_sums *sums, uint64_t missing_bytes)
{
	const GArray *maps = memory_maps(sums->memory);
	uint64_t at = 0;

	for (size_t i = 0; missing_bytes && i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (!mapping_is_anonymous(mapping) || g_str_equal(mapping->path, "[heap]"))
			continue;
		at = MAX(at, mapping->start);
		while (missing_bytes && at < mapping->end &&
		       (at = memory_next_resident(sums->memory, at, mapping->end)) < mapping->end) {
			void *region_end =
				g_hash_table_lookup(sums->region_ends, GSIZE_TO_POINTER(at));
			struct address_range chunk;

			if (region_end) {
				at = GPOINTER_TO_SIZE(region_end);
			} else if (address_ranges_contain(sums->builder->managed, at)) {
				at = address_ranges_end(sums->builder->managed, at);
			} else if (glibc_read_mmapped(sums->memory, at, &chunk) &&
				   chunk.start == at && chunk.end - at <= missing_bytes) {
				sums->builder->ledger->live_bytes +=
					ledger_builder_claim(sums->builder, at, chunk.end);
				ledger_builder_note_block(sums->builder, at, chunk.end);
				if (sums->builder->tally)
					block_tally_add(sums->builder->tally, at + CHUNK_LINK,
							chunk.end - at);
				missing_bytes -= chunk.end - at;
				at = chunk.end;
			} else {
				at += page_size();
			}
		}
	}
	return missing_bytes;
}

static const char *measure_copy(struct arena_sums *sums)
{
	struct heap_usage *usage = &sums->usage;
	struct glibc_settings settings;
	const char *failure;

	if (!sums->glibc->layout)
		return "its arena is in swap, or has the layout of no glibc from 2.27 to 2.43";
	if (!sums->glibc->settings)
		return "its count of mmapped bytes is not where any glibc from 2.27 to 2.43 has it";
	failure = add_arenas(sums);
	if (failure)
		return failure;
	if (!glibc_read_settings(sums->memory, sums->glibc, &settings))
		return "its count of mmapped bytes makes no sense";

	usage->used_bytes += (int64_t)settings.mmapped_bytes;
	if (sums->builder->is_for_totals && !sums->builder->tally)
		return NULL;
	usage->unplaced |=
		(int64_t)place_mmapped(sums, settings.mmapped_bytes) > usage->used_bytes / 32;
	return NULL;
}

static void walk_all(struct ledger_builder *builder, usage_visitor *visit, void *context)
{
	g_autoptr(GArray) copies = glibc_find_all(builder->memory);

	for (size_t i = 0; i < copies->len; i++) {
		const struct glibc *glibc = &g_array_index(copies, struct glibc, i);
		g_autoptr(GHashTable) region_ends = g_hash_table_new(NULL, NULL);
		struct arena_sums sums = { builder,	builder->memory,
					   glibc,	{ .path = glibc->path },
					   region_ends, 0 };

		sums.usage.failure = measure_copy(&sums);
		visit(context, &sums.usage);
	}
}

const struct backend backend_glibc = {
	.name = "glibc",
	.walk = walk_all,
	.thread_cache_bytes = 256 << 10, /* 7 blocks of each size up to 1 KiB */
	.open_regions = glibc_open_regions,
	.next_region = glibc_next_region,
	.close_regions = glibc_close_regions,
	.place_block = glibc_place_block,
	.trim_action = "malloc_trim(0)",
};
