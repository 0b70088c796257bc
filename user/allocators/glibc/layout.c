#include "allocators/glibc/layout.h"

#include <string.h>

#include "target/statics.h"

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
static const uint64_t region_alignments[] = { 64ULL << 20, MIN_REGION_ALIGNMENT, 4ULL << 30 };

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

bool glibc_read_arena(struct memory *memory, const struct glibc *glibc, uint64_t address,
		      struct arena *arena)
{
	const struct arena_layout *layout = glibc->layout;
	uint8_t raw[MAX_ARENA_BYTES];
	struct arena_tail tail;

	if (!memory_read(memory, address, raw, layout->tail_offset + sizeof(tail)))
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
	return bins_are_sound(arena) && memory_could_hold(memory, arena->system_bytes);
}

bool glibc_read_settings(struct memory *memory, const struct glibc *glibc,
			 struct glibc_settings *settings)
{
	return memory_read(memory, glibc->settings, settings, sizeof(*settings)) &&
	       settings->mmapped_bytes % page_size() == 0 &&
	       memory_could_hold(memory, settings->mmapped_bytes);
}

/* The main arena leads to itself, or to the arena in the first region of a thread's. */
static bool is_main_arena(struct memory *memory, const struct glibc *glibc)
{
	struct region_header header;
	struct arena arena;

	if (!glibc_read_arena(memory, glibc, glibc->main_arena, &arena))
		return false;
	if (arena.next == arena.address)
		return true;
	return memory_read(memory, page_floor(arena.next), &header, sizeof(header)) &&
	       header.arena == arena.next && glibc_read_arena(memory, glibc, arena.next, &arena);
}

struct arena_search {
	struct memory *memory;
	struct glibc found;
	unsigned empty_bins;
	unsigned settings_matches;
};

/* An empty bin points just before itself. Tries whether this word is an arena's last bin. */
static void try_arena(void *context, uint64_t address, uint64_t word)
{
	struct arena_search *search = context;
	uint64_t tail = word - (ARENA_BINS - 1) * sizeof(struct bin);

	if (word != address - CHUNK_LINK || search->found.layout)
		return;
	search->empty_bins++;
	for (size_t i = 0; i < G_N_ELEMENTS(arena_layouts); i++) {
		struct glibc glibc = { search->found.path, &arena_layouts[i],
				       tail - arena_layouts[i].tail_offset, 0 };

		if (is_main_arena(search->memory, &glibc))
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

	return settings->mmapped_bytes % page_size() == 0 &&
	       settings->max_mmapped_bytes % page_size() == 0 &&
	       !(settings->max_mmapped_bytes >> 48) && !(settings->brk_start >> 48) &&
	       tail->tcache_bins <= 76 && tail->tcache_max_bytes >= least_max_bytes &&
	       tail->tcache_max_bytes <= 16 << 20 && tail->tcache_count <= UINT16_MAX;
}

/* Tries whether this word is the settings' count of thread cache bins, which is never 0. */
static void try_settings(void *context, uint64_t address, uint64_t word)
{
	struct arena_search *search = context;
	uint64_t start = address - offsetof(struct settings_tail, tcache_bins);
	struct settings_counts counts;
	struct settings_tail tail;
	struct arena arena;

	if (word > 76 || !memory_peek(search->memory, start, &tail, sizeof(tail)) ||
	    !tail_is_sound(&tail))
		return;
	if (!glibc_read_arena(search->memory, &search->found, search->found.main_arena, &arena))
		return;
	/* The start of the heap must fit the arena. With no such heap, expect the default values.
	 */
	if (arena.system_bytes && arena.contiguous
		    ? arena.top - tail.settings.brk_start >= arena.system_bytes
		    : word != 64 || !tail.tcache_count)
		return;

	for (size_t i = 0; i < G_N_ELEMENTS(settings_gaps); i++) {
		if (memory_peek(search->memory, start - settings_gaps[i] - sizeof(counts), &counts,
				sizeof(counts)) &&
		    counts_are_sound(&counts)) {
			search->found.settings = search->settings_matches++ ? 0 : start;
			return;
		}
	}
}

/* Whether this is a libc that has, or may have, an arena that the search could not make out. */
static bool hides_arena(const struct arena_search *search, const struct statics *statics)
{
	enum { TELLING_BINS = 8 };

	return (strstr(statics->path, "/libc.so") || strstr(statics->path, "/libc-2.")) &&
	       (search->empty_bins >= TELLING_BINS ||
		memory_count(search->memory, statics->start, statics->file_end, PAGES_SWAPPED));
}

GArray *glibc_find_all(struct memory *memory)
{
	g_autoptr(GArray) list = statics_list(memory);
	GArray *found = g_array_new(FALSE, FALSE, sizeof(struct glibc));

	for (size_t i = 0; i < list->len; i++) {
		const struct statics *statics = &g_array_index(list, struct statics, i);
		struct arena_search search = { .memory = memory, .found.path = statics->path };

		statics_visit(memory, statics->start, statics->file_end, try_arena, &search);
		if (search.found.layout)
			statics_visit(memory, statics->start, statics->file_end, try_settings,
				      &search);
		if (search.found.layout || hides_arena(&search, statics))
			g_array_append_val(found, search.found);
	}
	return found;
}

static bool read_brk_region(struct memory *memory, const struct glibc *glibc,
			    const struct arena *arena, GArray *regions)
{
	struct glibc_settings settings;
	struct arena_region region;

	if (!arena->system_bytes)
		return true;
	if (!glibc_read_settings(memory, glibc, &settings) || settings.brk_start >> 48)
		return false;
	region = (struct arena_region){ .start = settings.brk_start,
					.first_chunk = align_chunk(settings.brk_start),
					.limit = arena->top,
					.end = settings.brk_start + arena->system_bytes };
	g_array_append_val(regions, region);
	return region.first_chunk <= region.limit && region.limit < region.end;
}

static bool read_thread_regions(struct memory *memory, const struct arena *arena,
				uint64_t alignment, GArray *regions)
{
	uint64_t header_bytes = arena->address % MIN_PAGE_BYTES, total = 0;
	uint64_t start = arena->top - arena->top % alignment;
	struct region_header header;

	g_array_set_size(regions, 0);
	for (; start; start = header.previous) {
		struct arena_region region = { .start = start,
					       .first_chunk = start + header_bytes };

		if (start % alignment || !memory_read(memory, start, &header, sizeof(header)) ||
		    header.arena != arena->address || !header.bytes || header.bytes > alignment ||
		    header.bytes % page_size())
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

/* The first page boundary past an address at which two fenceposts or the top chunk end, or 0. */
static uint64_t find_region_end(struct memory *memory, uint64_t at, uint64_t limit,
				uint64_t top_end)
{
	uint64_t words[4];

	for (uint64_t end = page_ceiling(at + 1); end <= limit; end += page_size()) {
		if (end == top_end ||
		    (memory_resident_bytes(memory, end - 1, end) &&
		     memory_read(memory, end - sizeof(words), words, sizeof(words)) &&
		     head_bytes(words[1]) == CHUNK_FENCEPOST_BYTES &&
		     words[3] == (CHUNK_FENCEPOST_BYTES | HEAD_PREVIOUS_IN_USE)))
			return end;
	}
	return 0;
}

/*
 * If a region starts at this page, follows its chunks to its end; else returns 0. A program's data
 * can look like fenceposts, so they are searched for only where a running target broke the chain.
 */
static uint64_t follow_region(struct memory *memory, uint64_t chunk, uint64_t limit, uint64_t top,
			      uint64_t top_end)
{
	enum { CONVINCING_CHUNKS = 8 };
	uint64_t words[2], count = 0;

	for (; memory_peek(memory, chunk, words, sizeof(words)); count++) {
		uint64_t bytes = head_bytes(words[1]);

		if (words[1] % CHUNK_ALIGNMENT > HEAD_PREVIOUS_IN_USE || !bytes ||
		    bytes > limit - chunk ||
		    (!count && (words[0] || !(words[1] & HEAD_PREVIOUS_IN_USE))))
			break;
		if (chunk == top)
			return top_end == page_floor(top_end) && top_end > top ? top_end : 0;
		if (bytes == CHUNK_FENCEPOST_BYTES)
			return count ? find_region_end(memory, chunk, page_ceiling(chunk + 1), 0)
				     : 0;
		chunk += bytes;
	}
	return count < CONVINCING_CHUNKS ? 0 : find_region_end(memory, chunk, limit, top_end);
}

/*
 * When brk() fails, and always under glibc.malloc.hugetlb=2, the main arena grows by mappings.
 * glibc keeps no list of them and the kernel joins them to their neighbours, so each is told by its
 * chunks. Their sizes must add up to the arena's.
 */
bool glibc_find_scattered(struct memory *memory, const struct arena *arena, GArray *regions)
{
	const GArray *maps = memory_maps(memory);
	uint64_t missing = arena->system_bytes, top_end = 0;

	if (missing && memory_read(memory, arena->top + CHUNK_HEAD, &top_end, sizeof(top_end)))
		top_end = arena->top + head_bytes(top_end);
	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		uint64_t at = mapping->start, limit = mapping->end;

		while (missing && mapping_is_anonymous(mapping) && at < limit &&
		       (at = memory_next_resident(memory, at, limit)) < limit) {
			uint64_t end = follow_region(memory, at, limit, arena->top, top_end);
			struct arena_region region = { at, at, .limit = end - CHUNK_FENCEPOST_BYTES,
						       .end = end };

			if (!end || end - at > missing) {
				at += page_size();
				continue;
			}
			if (arena->top >= at && arena->top < end)
				region.limit = arena->top;
			g_array_append_val(regions, region);
			missing -= end - at;
			at = end;
		}
	}
	return !missing;
}

GArray *glibc_read_regions(struct memory *memory, const struct glibc *glibc,
			   const struct arena *arena)
{
	g_autoptr(GArray) regions = g_array_new(FALSE, FALSE, sizeof(struct arena_region));
	bool sound = arena->is_main &&
		     (arena->contiguous ? read_brk_region(memory, glibc, arena, regions)
					: glibc_find_scattered(memory, arena, regions));

	for (size_t i = 0; !sound && !arena->is_main && i < G_N_ELEMENTS(region_alignments); i++)
		sound = read_thread_regions(memory, arena, region_alignments[i], regions);
	return sound && (!regions->len || arena->top % CHUNK_ALIGNMENT == 0)
		       ? g_steal_pointer(&regions)
		       : NULL;
}

uint64_t glibc_thread_region_end(struct memory *memory, uint64_t start)
{
	enum { MAX_HEADER_BYTES = 64 };
	uint64_t alignment = start & -start, end;
	struct region_header header;
	const struct mapping *rest;

	/* The arena follows the header of its first region. */
	if (alignment < MIN_REGION_ALIGNMENT ||
	    !memory_read(memory, start, &header, sizeof(header)) ||
	    header.arena % MIN_REGION_ALIGNMENT < sizeof(header) ||
	    header.arena % MIN_REGION_ALIGNMENT > MAX_HEADER_BYTES ||
	    (header.previous ? header.previous % MIN_REGION_ALIGNMENT
			     : header.arena - start > MAX_HEADER_BYTES) ||
	    !header.bytes || (header.bytes | header.writable_bytes) % page_size() ||
	    header.bytes > header.writable_bytes || header.writable_bytes > alignment)
		return 0;

	/* The header does not say how far the region may grow, but that part is mapped PROT_NONE.
	 */
	end = start + header.writable_bytes;
	rest = memory_next_mapping(memory, end);
	if (rest && rest->start <= end && !rest->readable && !rest->writable && !rest->inode)
		end = MAX(end, rest->end - rest->end % MIN_REGION_ALIGNMENT);
	return MIN(end, start + alignment);
}

uint64_t glibc_thread_region_top(struct memory *memory, const struct glibc *glibc, uint64_t start)
{
	struct region_header header;
	uint64_t top;

	return memory_read(memory, start, &header, sizeof(header)) &&
			       memory_read(memory, header.arena + glibc->layout->tail_offset, &top,
					   sizeof(top))
		       ? top
		       : 0;
}

bool glibc_read_mmapped(struct memory *memory, uint64_t chunk, struct address_range *mapped)
{
	struct {
		uint64_t offset, head; /* the offset is that of the chunk in its mapping */
	} header;
	uint64_t end;

	if (!memory_read(memory, chunk, &header, sizeof(header)) ||
	    header.head % 8 != HEAD_MMAPPED || !head_bytes(header.head) || header.head >> 56 ||
	    header.offset > chunk)
		return false;
	/* From 2.43 on, the offset's lowest bit is a flag, and the size leaves out the header. */
	end = chunk + head_bytes(header.head);
	*mapped = (struct address_range){ chunk - (header.offset & ~1ULL), page_ceiling(end) };
	return mapped->start == page_floor(mapped->start) &&
	       (mapped->end == end || mapped->end == end + CHUNK_LINK);
}
