/* Sums glibc's arenas and mmapped chunks, as mallinfo2() does, and places them in pages. */
#include <stdlib.h>

#include "allocators/backend.h"
#include "allocators/glibc/space.h"
#include "allocators/usage.h"

enum {
	MAX_ARENAS = 65536,
	TRIES = 4,
	/* Lets a thread that was caught in the middle of a change finish it. */
	PAUSE_US = 2000,
	NEGLIGIBLE_BYTES = 16 * 1024,
};

struct tally {
	struct view *view;
	const struct glibc *glibc;
	struct usage usage;
	GHashTable *region_ends; /* by start */
};

static int64_t space_used_bytes(const struct arena_space *space)
{
	return (int64_t)space->arena.system_bytes - space->free_bytes;
}

/* Bins alone cannot show a chunk that was between two of them, but a second look can. */
static void add_disagreement(struct arena_space *space)
{
	struct arena_space *again =
		arena_space_measure(space->view, space->glibc, space->arena.address);

	space->error_bytes += again ? llabs(space_used_bytes(again) - space_used_bytes(space))
				    : space_used_bytes(space);
	arena_space_free(again);
}

/* The least torn of a few tries, or NULL. */
static struct arena_space *measure_arena(const struct tally *tally, uint64_t address)
{
	struct arena_space *best = NULL;

	for (int try = 0; try < TRIES && !view_check(tally->view); try++) {
		struct arena_space *space;

		if (try > 0)
			g_usleep(PAUSE_US);
		space = arena_space_measure(tally->view, tally->glibc, address);
		if (space && !space->arena.contiguous)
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

static void place_region(struct tally *tally, const struct region *region)
{
	struct usage *usage = &tally->usage;

	for (uint64_t page = page_floor(region->start); page < region->end; page += VIEW_PAGE) {
		int64_t free_bytes = region->free_bytes[region_page(region, page)];

		if (!view_claim(tally->view, page, page + VIEW_PAGE))
			continue;
		usage->live_bytes += VIEW_PAGE - free_bytes;
		if (free_bytes == VIEW_PAGE)
			usage->retained_bytes += free_bytes;
		else
			usage->pinned_bytes += free_bytes;
	}
	usage->slack_bytes = usage->pinned_bytes;
	g_hash_table_insert(tally->region_ends, GSIZE_TO_POINTER(region->start),
			    GSIZE_TO_POINTER(region->end));
}

static const char *add_arenas(struct tally *tally)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	uint64_t address = tally->glibc->main_arena;

	do {
		struct arena_space *space;

		if (!g_hash_table_add(seen, GSIZE_TO_POINTER(address)) ||
		    g_hash_table_size(seen) > MAX_ARENAS)
			return "its list of arenas does not close";
		space = measure_arena(tally, address);
		if (!space)
			return "an arena is damaged, in swap, or changing too fast to be read";

		tally->usage.used_bytes += space_used_bytes(space);
		tally->usage.error_bytes += space->error_bytes;
		tally->usage.unplaced |= !space->arena.contiguous && space->arena.system_bytes;
		for (size_t i = 0; i < space->regions->len; i++)
			place_region(tally, &g_array_index(space->regions, struct region, i));
		address = space->arena.next;
		arena_space_free(space);
	} while (address != tally->glibc->main_arena);
	return NULL;
}

/*
 * glibc keeps no list of the chunks that it maps one by one, and the kernel joins them to their
 * neighbours, so their headers are looked for at the start of each page. Returns the bytes not
 * found.
 */
static uint64_t place_mmapped(struct tally *tally, uint64_t missing_bytes)
{
	const GArray *maps = view_maps(tally->view);
	uint64_t at = 0;

	for (size_t i = 0; missing_bytes && i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (!mapping_is_anonymous(mapping) || g_str_equal(mapping->path, "[heap]"))
			continue;
		at = MAX(at, mapping->start);
		while (missing_bytes && at < mapping->end &&
		       (at = view_next_resident(tally->view, at, mapping->end)) < mapping->end) {
			void *region_end =
				g_hash_table_lookup(tally->region_ends, GSIZE_TO_POINTER(at));
			uint64_t bytes = glibc_mmapped_chunk_bytes(tally->view, at);

			if (region_end) {
				at = page_ceiling(GPOINTER_TO_SIZE(region_end));
			} else if (bytes && bytes <= missing_bytes) {
				tally->usage.live_bytes += view_claim(tally->view, at, at + bytes);
				missing_bytes -= bytes;
				at += bytes;
			} else {
				at += VIEW_PAGE;
			}
		}
	}
	return missing_bytes;
}

static const char *measure_copy(struct tally *tally)
{
	struct usage *usage = &tally->usage;
	struct glibc_settings settings;
	const char *failure;

	if (!tally->glibc->layout)
		return "its arena is in swap, or has the layout of no glibc from 2.27 to 2.43";
	if (!tally->glibc->settings)
		return "its count of mmapped bytes is not where any glibc from 2.27 to 2.43 has it";
	failure = add_arenas(tally);
	if (failure)
		return failure;
	if (!glibc_read_settings(tally->view, tally->glibc, &settings))
		return "its count of mmapped bytes makes no sense";

	usage->used_bytes += (int64_t)settings.mmapped_bytes;
	usage->unplaced |=
		(int64_t)place_mmapped(tally, settings.mmapped_bytes) > usage->used_bytes / 32;
	return NULL;
}

void glibc_measure(struct view *view, usage_visitor *visit, void *context)
{
	g_autoptr(GArray) copies = glibc_find_all(view);

	for (size_t i = 0; i < copies->len; i++) {
		const struct glibc *glibc = &g_array_index(copies, struct glibc, i);
		g_autoptr(GHashTable) region_ends = g_hash_table_new(NULL, NULL);
		struct tally tally = {
			view, glibc, { .name = "glibc", .path = glibc->path }, region_ends
		};

		tally.usage.failure = measure_copy(&tally);
		visit(context, &tally.usage);
	}
}

static const char *retention_remedy(const struct ledger *ledger)
{
	(void)ledger;
	return "Call malloc_trim(0) after a burst. MALLOC_ARENA_MAX=2 limits what threads "
	       "retain, and MALLOC_MMAP_THRESHOLD_=131072 returns large blocks at free.";
}

const struct backend backend_glibc = {
	.name = "glibc",
	.walkable = true,
	.trim_action = "malloc_trim(0)",
	.retention_remedy = retention_remedy,
	.fragmentation_remedy = "malloc_trim cannot return these pages. Allocate the long-lived "
				"blocks apart from the short-lived ones, or copy the survivors. "
				"jemalloc keeps sizes apart, which often helps.",
};
