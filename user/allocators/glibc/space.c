#include "allocators/glibc/space.h"

#include <stdlib.h>

static int compare_regions(const void *a, const void *b)
{
	const struct arena_region *left = a, *right = b;

	return left->end <= right->start ? -1 : left->start >= right->end;
}

struct arena_region *arena_space_region(const struct arena_space *space, uint64_t address)
{
	struct arena_region key = { .start = address, .end = address + 1 };

	if (!space->regions->len)
		return NULL;
	return bsearch(&key, space->regions->data, space->regions->len, sizeof(key),
		       compare_regions);
}

void arena_space_add_free(struct arena_space *space, struct arena_region *region, uint64_t start,
			  uint64_t end)
{
	for (end = MIN(end, region->end); start < end; start = page_floor(start) + page_size()) {
		uint32_t *free_bytes = &region->free_bytes[region_page(region, start)];
		uint64_t bytes = MIN(end, page_floor(start) + page_size()) - start;

		/* A chunk that moved between two looks can be met twice. */
		bytes = MIN(bytes, page_size() - *free_bytes);
		*free_bytes += bytes;
		space->free_bytes += bytes;
	}
}

/* The bytes in a bin, or -1 if its ring is torn. */
static int64_t follow_bin(const struct arena_space *space, size_t bin)
{
	uint64_t self = space->arena.first_bin + bin * sizeof(struct bin), previous = self;
	uint64_t total = 0;
	struct {
		uint64_t head, next, previous;
	} chunk;

	for (uint64_t at = space->arena.bins[bin].first; at != self;
	     previous = at, at = chunk.next) {
		if (!memory_peek(space->memory, at + CHUNK_HEAD, &chunk, sizeof(chunk)) ||
		    chunk.previous != previous || !head_bytes(chunk.head) ||
		    head_bytes(chunk.head) > space->arena.system_bytes - total)
			return -1;
		total += head_bytes(chunk.head);
	}
	return (int64_t)total;
}

static bool follow_bins(struct arena_space *space)
{
	uint64_t head;

	if (!space->arena.system_bytes)
		return true;
	if (!memory_read(space->memory, space->arena.top + CHUNK_HEAD, &head, sizeof(head)) ||
	    head_bytes(head) > space->arena.system_bytes)
		return false;
	space->free_bytes += (int64_t)head_bytes(head);
	for (size_t i = 0; i < ARENA_BINS; i++) {
		int64_t bytes = follow_bin(space, i);

		if (bytes < 0)
			return false;
		space->free_bytes += bytes;
	}
	return true;
}

static bool take_regions(struct arena_space *space)
{
	space->regions = glibc_read_regions(space->memory, space->glibc, &space->arena);
	space->by_bins = !space->regions && !space->arena.contiguous;
	if (space->by_bins)
		space->regions = g_array_new(FALSE, FALSE, sizeof(struct arena_region));
	if (!space->regions)
		return false;
	g_array_sort(space->regions, compare_regions);
	for (size_t i = 0; i < space->regions->len; i++) {
		struct arena_region *region =
			&g_array_index(space->regions, struct arena_region, i);

		region->free_bytes = g_try_new0(uint32_t, region_page(region, region->end) + 1);
		if (!region->free_bytes)
			return false;
		if (region->limit == space->arena.top)
			arena_space_add_free(space, region, region->limit, region->end);
	}
	return true;
}

static bool measure(struct arena_space *space, uint64_t address)
{
	struct fastbins *fastbins;

	memory_forget(space->memory);
	if (!glibc_read_arena(space->memory, space->glibc, address, &space->arena) ||
	    !take_regions(space) || (space->by_bins && !follow_bins(space)))
		return false;

	fastbins = fastbins_start(space);
	for (size_t i = 0; i < space->regions->len; i++)
		chunks_walk(space, &g_array_index(space->regions, struct arena_region, i),
			    fastbins);
	fastbins_finish(fastbins);
	return (uint64_t)space->free_bytes <= space->arena.system_bytes;
}

struct arena_space *arena_space_measure(struct memory *memory, const struct glibc *glibc,
					uint64_t address, bool with_tally)
{
	struct arena_space *space = g_new0(struct arena_space, 1);

	space->memory = memory;
	space->glibc = glibc;
	space->large_blocks = address_ranges_new();
	space->tally = with_tally ? block_tally_new() : NULL;
	if (!measure(space, address))
		g_clear_pointer(&space, arena_space_free);
	return space;
}

void arena_space_free(struct arena_space *space)
{
	if (!space)
		return;
	for (size_t i = 0; space->regions && i < space->regions->len; i++) {
		g_free(g_array_index(space->regions, struct arena_region, i).free_bytes);
		g_free(g_array_index(space->regions, struct arena_region, i).links);
	}
	g_clear_pointer(&space->regions, g_array_unref);
	g_array_unref(space->large_blocks);
	block_tally_free(space->tally);
	g_free(space);
}
