#include "allocators/glibc/layout.h"

#include <string.h>

#include "allocators/statics.h"

/* struct malloc_state starts with a lock and flags, and ends with struct arena_tail. */
struct arena_layout {
	size_t fastbins_offset; /* 0 if it has none */
	size_t tail_offset;
};

static const struct arena_layout arena_layouts[] = {
	{ .fastbins_offset = 16, .tail_offset = 96 }, /* 2.27 to 2.42 */
	{ .fastbins_offset = 0, .tail_offset = 8 },   /* 2.43 */
};

struct arena_tail {
	uint64_t top;
	uint64_t last_remainder;
	struct bin bins[ARENA_BINS];
	uint32_t bin_map[4];
	uint64_t next;
	uint64_t next_free;
	uint64_t attached_threads;
	uint64_t system_bytes;
	uint64_t max_system_bytes;
};
_Static_assert(sizeof(struct arena_tail) == 2104, "struct malloc_state, from top on");

enum { ARENA_FLAGS_OFFSET = 4, ARENA_NOT_CONTIGUOUS = 2, MAX_ARENA_BYTES = 2200 };

/* struct malloc_par has these three parts in a row, with a gap after the first in some versions. */
struct settings_counts {
	int32_t mmaps, mmaps_limit, max_mmaps, fixed_threshold;
};

struct settings_tail {
	struct glibc_settings settings;
	uint64_t tcache_bins, tcache_max_bytes, tcache_count;
};

static const size_t settings_gaps[] = {
	0, /* to 2.34, and to 2.37 without tunables */
	4, /* from 2.35 on */
};

/* The start of a thread arena's region: struct heap_info, which takes 32 bytes, or 48 from 2.35. */
struct region_header {
	uint64_t arena, previous, bytes, writable_bytes;
};

/* A region is aligned to its greatest size: 64 MiB, or under glibc.malloc.hugetlb 4 huge pages. */
static const uint64_t region_alignments[] = { 64ULL << 20, 8ULL << 20, 4ULL << 30 };

static uint64_t align_chunk(uint64_t address)
{
	return (address + CHUNK_ALIGNMENT - 1) / CHUNK_ALIGNMENT * CHUNK_ALIGNMENT;
}

/* Each bin is a ring whose head poses as a chunk, and no size belongs in the last one. */
static bool bins_are_sound(const struct arena *arena)
{
	for (size_t i = 0; i < ARENA_BINS; i++) {
		uint64_t self = arena->first_bin + i * sizeof(struct bin);
		const struct bin *bin = &arena->bins[i];

		if (!bin->first || !bin->last || bin->first % 8 || bin->last % 8)
			return false;
		if (i == ARENA_BINS - 1 && (bin->first != self || bin->last != self))
			return false;
	}
	return true;
}

bool glibc_read_arena(struct view *view, const struct glibc *glibc, uint64_t address,
		      struct arena *arena)
{
	const struct arena_layout *layout = glibc->layout;
	uint8_t raw[MAX_ARENA_BYTES];
	struct arena_tail tail;

	if (!view_read(view, address, raw, layout->tail_offset + sizeof(tail)))
		return false;
	memcpy(&tail, raw + layout->tail_offset, sizeof(tail));
	*arena = (struct arena){
		.address = address,
		.end = address + layout->tail_offset + sizeof(tail),
		.is_main = address == glibc->main_arena,
		.fastbins_address = address + layout->fastbins_offset,
		.top = tail.top,
		.first_bin = address + layout->tail_offset,
		.next = tail.next,
		.system_bytes = tail.system_bytes,
	};
	/* A thread arena always has the flag, though each of its regions is in one piece. */
	arena->contiguous = !arena->is_main || !(raw[ARENA_FLAGS_OFFSET] & ARENA_NOT_CONTIGUOUS);
	memcpy(arena->bins, tail.bins, sizeof(tail.bins));
	if (layout->fastbins_offset)
		memcpy(arena->fastbins, raw + layout->fastbins_offset, sizeof(arena->fastbins));
	return bins_are_sound(arena) && view_could_hold(view, arena->system_bytes);
}

bool glibc_read_settings(struct view *view, const struct glibc *glibc,
			 struct glibc_settings *settings)
{
	return view_read(view, glibc->settings, settings, sizeof(*settings)) &&
	       settings->mmapped_bytes % VIEW_PAGE == 0 &&
	       view_could_hold(view, settings->mmapped_bytes);
}

/* The main arena leads to itself, or to the arena in the first region of a thread's. */
static bool is_main_arena(struct view *view, const struct glibc *glibc)
{
	struct region_header header;
	struct arena arena;

	if (!glibc_read_arena(view, glibc, glibc->main_arena, &arena))
		return false;
	if (arena.next == arena.address)
		return true;
	return view_read(view, page_floor(arena.next), &header, sizeof(header)) &&
	       header.arena == arena.next && glibc_read_arena(view, glibc, arena.next, &arena);
}

struct search {
	struct view *view;
	struct glibc found;
	unsigned empty_bins;
	unsigned settings_matches;
};

/* Takes any empty bin for the last one. */
static void try_arena(void *context, uint64_t address, uint64_t word)
{
	struct search *search = context;
	uint64_t tail = word - (ARENA_BINS - 1) * sizeof(struct bin);

	if (word != address - CHUNK_LINK || search->found.layout)
		return;
	search->empty_bins++;
	for (size_t i = 0; i < G_N_ELEMENTS(arena_layouts); i++) {
		struct glibc glibc = { search->found.path, &arena_layouts[i],
				       tail - arena_layouts[i].tail_offset, 0 };

		if (is_main_arena(search->view, &glibc))
			search->found = glibc;
	}
}

static bool counts_are_sound(const struct settings_counts *counts)
{
	return counts->mmaps >= 0 && counts->max_mmaps >= 0 && counts->mmaps_limit >= 0 &&
	       (counts->fixed_threshold == 0 || counts->fixed_threshold == 1);
}

static bool tail_is_sound(const struct settings_tail *tail)
{
	const struct glibc_settings *settings = &tail->settings;
	/* The last bin of the thread cache holds 24 bytes, and 16 more for each bin before it. */
	uint64_t least_max_bytes = tail->tcache_bins < 2 ? 0 : tail->tcache_bins * 16 - 8;

	return settings->mmapped_bytes % VIEW_PAGE == 0 &&
	       settings->max_mmapped_bytes % VIEW_PAGE == 0 &&
	       !(settings->max_mmapped_bytes >> 48) && !(settings->brk_start >> 48) &&
	       tail->tcache_bins <= 76 && tail->tcache_max_bytes >= least_max_bytes &&
	       tail->tcache_max_bytes <= 16 << 20 && tail->tcache_count <= UINT16_MAX;
}

/* Takes any word for the count of the thread cache's bins, which is never 0. */
static void try_settings(void *context, uint64_t address, uint64_t word)
{
	struct search *search = context;
	uint64_t start = address - offsetof(struct settings_tail, tcache_bins);
	struct settings_counts counts;
	struct settings_tail tail;
	struct arena arena;

	if (word > 76 || !view_peek(search->view, start, &tail, sizeof(tail)) ||
	    !tail_is_sound(&tail))
		return;
	if (!glibc_read_arena(search->view, &search->found, search->found.main_arena, &arena))
		return;
	/* Where the heap starts is the best evidence. Until it has, only the defaults are. */
	if (arena.system_bytes && arena.contiguous
		    ? arena.top - tail.settings.brk_start >= arena.system_bytes
		    : word != 64 || !tail.tcache_count)
		return;

	for (size_t i = 0; i < G_N_ELEMENTS(settings_gaps); i++) {
		if (view_peek(search->view, start - settings_gaps[i] - sizeof(counts), &counts,
			      sizeof(counts)) &&
		    counts_are_sound(&counts)) {
			search->found.settings = search->settings_matches++ ? 0 : start;
			return;
		}
	}
}

/* Whether this is a libc that has, or may have, an arena that the search could not make out. */
static bool hides_arena(const struct search *search, const struct statics *statics)
{
	enum { TELLING_BINS = 8 };

	return (strstr(statics->path, "/libc.so") || strstr(statics->path, "/libc-2.")) &&
	       (search->empty_bins >= TELLING_BINS ||
		view_swapped_bytes(search->view, statics->start, statics->file_end));
}

GArray *glibc_find_all(struct view *view)
{
	g_autoptr(GArray) list = statics_list(view);
	GArray *found = g_array_new(FALSE, FALSE, sizeof(struct glibc));

	for (size_t i = 0; i < list->len; i++) {
		const struct statics *statics = &g_array_index(list, struct statics, i);
		struct search search = { .view = view, .found.path = statics->path };

		statics_visit(view, statics->start, statics->file_end, try_arena, &search);
		if (search.found.layout)
			statics_visit(view, statics->start, statics->file_end, try_settings,
				      &search);
		if (search.found.layout || hides_arena(&search, statics))
			g_array_append_val(found, search.found);
	}
	return found;
}

static bool read_brk_region(struct view *view, const struct glibc *glibc, const struct arena *arena,
			    GArray *regions)
{
	struct glibc_settings settings;
	struct region region;

	if (!arena->system_bytes)
		return true;
	if (!glibc_read_settings(view, glibc, &settings) || settings.brk_start >> 48)
		return false;
	region = (struct region){ .start = settings.brk_start,
				  .first_chunk = align_chunk(settings.brk_start),
				  .limit = arena->top,
				  .end = settings.brk_start + arena->system_bytes };
	g_array_append_val(regions, region);
	return region.first_chunk <= region.limit && region.limit < region.end;
}

static bool read_thread_regions(struct view *view, const struct arena *arena, uint64_t alignment,
				GArray *regions)
{
	uint64_t header_bytes = arena->address % VIEW_PAGE, total = 0;
	uint64_t start = arena->top - arena->top % alignment;
	struct region_header header;

	g_array_set_size(regions, 0);
	for (; start; start = header.previous) {
		struct region region = { .start = start, .first_chunk = start + header_bytes };

		if (start % alignment || !view_read(view, start, &header, sizeof(header)) ||
		    header.arena != arena->address || !header.bytes || header.bytes > alignment ||
		    header.bytes % VIEW_PAGE)
			return false;
		region.end = start + header.bytes;
		region.limit = regions->len ? region.end - CHUNK_FENCEPOST_BYTES : arena->top;
		if (!header.previous)
			region.first_chunk = align_chunk(arena->end);
		total += header.bytes;
		if (total > arena->system_bytes || region.first_chunk % CHUNK_ALIGNMENT ||
		    region.first_chunk < start || region.first_chunk > region.limit ||
		    region.limit >= region.end)
			return false;
		g_array_append_val(regions, region);
	}
	return total == arena->system_bytes;
}

GArray *glibc_read_regions(struct view *view, const struct glibc *glibc, const struct arena *arena)
{
	g_autoptr(GArray) regions = g_array_new(FALSE, FALSE, sizeof(struct region));
	bool sound = arena->is_main && read_brk_region(view, glibc, arena, regions);

	for (size_t i = 0; !sound && !arena->is_main && i < G_N_ELEMENTS(region_alignments); i++)
		sound = read_thread_regions(view, arena, region_alignments[i], regions);
	return sound && (!regions->len || arena->top % CHUNK_ALIGNMENT == 0)
		       ? g_steal_pointer(&regions)
		       : NULL;
}

uint64_t glibc_mmapped_chunk_bytes(struct view *view, uint64_t page)
{
	struct {
		uint64_t previous_size, head;
	} chunk;
	uint64_t short_of_page;

	if (!view_read(view, page, &chunk, sizeof(chunk)) || chunk.head % 8 != HEAD_MMAPPED)
		return 0;
	/* From 2.43 on, the size leaves out the header, and the word before it has a flag. */
	short_of_page = -head_bytes(chunk.head) % VIEW_PAGE;
	if (chunk.previous_size > 1 || (short_of_page && short_of_page != CHUNK_LINK))
		return 0;
	return head_bytes(chunk.head) + short_of_page;
}
