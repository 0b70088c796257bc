#include "sources/census/address_map.h"

#include <errno.h>
#include <string.h>

#include "shm/side_table.h"

/* glibc reserves each heap of a thread arena at a multiple of this size. */
enum { HEAP_BYTES = 64 << 20, PAGE = RESIDENCY_PAGE_BYTES };

static const struct range NOWHERE = { UINT64_MAX, UINT64_MAX };

static void add_range(void *list, uint64_t start, uint64_t end)
{
	struct range range = { start, end };

	g_array_append_val(list, range);
}

static int by_start(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

/* The first range that ends past the address. */
static struct range ranges_seek(struct ranges *ranges, uint64_t address)
{
	for (; ranges->next < ranges->list->len; ranges->next++) {
		struct range range = g_array_index(ranges->list, struct range, ranges->next);

		if (range.end > address)
			return range;
	}
	return NOWHERE;
}

/* Whether glibc's heap_info opens this page. An arena follows the one of its first heap. */
static bool is_thread_heap(struct residency *residency, uint64_t start)
{
	struct {
		uint64_t arena, previous, size, writable_size;
	} info;

	if (!residency_read(residency, start, &info, sizeof(info)))
		return false;
	return info.arena % HEAP_BYTES >= sizeof(info) && info.arena % HEAP_BYTES <= 64 &&
	       (info.previous ? info.previous % HEAP_BYTES == 0 : info.arena - start <= 64) &&
	       info.size && info.size % PAGE == 0 && info.size <= info.writable_size &&
	       info.writable_size <= HEAP_BYTES;
}

static void find_thread_heaps(void *context, uint64_t start, uint64_t end)
{
	struct terrain *terrain = context;

	for (uint64_t at = (start + HEAP_BYTES - 1) / HEAP_BYTES * HEAP_BYTES; at < end;
	     at += HEAP_BYTES) {
		if (is_thread_heap(terrain->residency, at))
			add_range(terrain->arenas.list, at, at + HEAP_BYTES);
	}
}

static int find_arenas(struct terrain *terrain)
{
	int err = 0;

	for (size_t i = 0; !err && i < terrain->maps->len; i++) {
		const struct mapping *mapping = &g_array_index(terrain->maps, struct mapping, i);

		if (g_str_equal(mapping->path, "[heap]")) {
			terrain->brk.start = terrain->brk.end ? terrain->brk.start : mapping->start;
			terrain->brk.end = mapping->end;
			add_range(terrain->arenas.list, mapping->start, mapping->end);
		} else if (!mapping->inode && mapping->writable &&
			   (mapping->start - 1) / HEAP_BYTES != (mapping->end - 1) / HEAP_BYTES) {
			err = residency_scan(terrain->residency, mapping->start, mapping->end,
					     find_thread_heaps, terrain);
		}
	}
	return err;
}

static void next_extent(struct terrain *terrain)
{
	int got = terrain->extents ? jemalloc_extents_next(terrain->extents, &terrain->extent) : 0;

	if (got > 0) {
		terrain->jemalloc_used_bytes += terrain->extent.used_bytes;
		return;
	}
	terrain->error = terrain->error ? terrain->error : got;
	terrain->extent = (struct jemalloc_extent){ .start = UINT64_MAX, .end = UINT64_MAX };
}

int terrain_open(struct terrain *terrain, const struct target *target,
		 const struct segment *segment)
{
	int err;

	*terrain = (struct terrain){
		.own.list = g_array_new(FALSE, FALSE, sizeof(struct range)),
		.arenas.list = g_array_new(FALSE, FALSE, sizeof(struct range)),
	};
	/* The maps come before the shim's ranges, so that they hold none that we do not know. */
	err = residency_open(target, &terrain->residency);
	if (!err)
		err = target_read_maps(target, &terrain->maps);
	if (!err)
		err = table_visit_own(segment, target, add_range, terrain->own.list);
	if (!err)
		err = find_arenas(terrain);
	if (err)
		return err;
	g_array_sort(terrain->own.list, by_start);
	terrain->outside_bytes = g_new0(int64_t, terrain->maps->len);

	/* Blocks of a jemalloc that cannot be read count as those of any other allocator. */
	err = jemalloc_extents_open(target, terrain->maps, &terrain->extents);
	if (err)
		terrain->extents = NULL;
	next_extent(terrain);
	return err == -ENOENT || err == -EPROTO ? 0 : err;
}

void terrain_close(struct terrain *terrain)
{
	jemalloc_extents_close(terrain->extents);
	residency_close(terrain->residency);
	g_clear_pointer(&terrain->maps, g_array_unref);
	g_array_unref(terrain->own.list);
	g_array_unref(terrain->arenas.list);
	g_free(terrain->outside_bytes);
}

/* The first mapping that ends past the address and may hold anonymous pages that count in RSS. */
static struct range seek_mapping(const struct terrain *terrain, size_t *index, uint64_t address)
{
	for (; *index < terrain->maps->len; ++*index) {
		const struct mapping *mapping =
			&g_array_index(terrain->maps, struct mapping, *index);

		if (mapping->end > address && !mapping->shared &&
		    strcmp(mapping->path, "/anon_hugepage") != 0)
			return (struct range){ mapping->start, mapping->end };
	}
	return NOWHERE;
}

/* Whether the range holds the address. Lowers *end to where the answer changes. */
static bool holds(struct range range, uint64_t address, uint64_t *end)
{
	*end = MIN(*end, range.start <= address ? range.end : range.start);
	return range.start <= address;
}

/* The total for the pages at an address, or NULL if nothing is mapped there. Lowers *end. */
static int64_t *total_at(struct terrain *terrain, uint64_t address, uint64_t *end)
{
	while (terrain->extent.end <= address)
		next_extent(terrain);
	if (holds((struct range){ terrain->extent.start, terrain->extent.end }, address, end))
		return &terrain->extent_bytes[terrain->extent.state];
	if (holds(ranges_seek(&terrain->own, address), address, end))
		return &terrain->own_bytes;
	if (holds(ranges_seek(&terrain->arenas, address), address, end))
		return &terrain->arena_bytes;
	if (holds(seek_mapping(terrain, &terrain->next_mapping, address), address, end))
		return &terrain->outside_bytes[terrain->next_mapping];
	return NULL;
}

static void sweep_to(struct terrain *terrain, uint64_t limit)
{
	while (terrain->swept < limit) {
		uint64_t end = limit;
		int64_t *total = total_at(terrain, terrain->swept, &end);

		if (total)
			*total += residency_count(terrain->residency, terrain->swept, end);
		terrain->swept = end;
	}
}

enum ground terrain_locate(struct terrain *terrain, uint64_t address, uint64_t *end)
{
	/* Copies, as the sweep has yet to count what lies before the address. */
	struct ranges arenas;
	size_t mapping;

	while (terrain->extent.end <= address) {
		sweep_to(terrain, terrain->extent.end);
		next_extent(terrain);
	}
	arenas = terrain->arenas;
	mapping = terrain->next_mapping;
	*end = UINT64_MAX;
	if (holds((struct range){ terrain->extent.start, terrain->extent.end }, address, end))
		return GROUND_EXTENT;
	if (holds(ranges_seek(&arenas, address), address, end))
		return GROUND_ARENA;
	return holds(seek_mapping(terrain, &mapping, address), address, end) ? GROUND_MAPPED
									     : GROUND_NEW;
}

void terrain_claim(struct terrain *terrain, struct range pages)
{
	sweep_to(terrain, pages.start);
	terrain->swept = MAX(terrain->swept, pages.end);
}

int terrain_finish(struct terrain *terrain)
{
	sweep_to(terrain, UINT64_MAX);
	return terrain->error;
}

int64_t terrain_own_shared_bytes(struct terrain *terrain)
{
	struct ranges own = { terrain->own.list, 0 };
	int64_t bytes = 0;

	for (size_t i = 0; i < terrain->maps->len; i++) {
		const struct mapping *mapping = &g_array_index(terrain->maps, struct mapping, i);

		if (mapping->shared && ranges_seek(&own, mapping->start).start <= mapping->start)
			bytes += residency_count_shared(terrain->residency, mapping->start,
							mapping->end);
	}
	return bytes;
}

static void note_run(void *found, uint64_t start, uint64_t end)
{
	*(bool *)found |= start < end;
}

bool terrain_own_is_swapped(struct terrain *terrain)
{
	bool found = false;

	for (size_t i = 0; !found && i < terrain->own.list->len; i++) {
		struct range range = g_array_index(terrain->own.list, struct range, i);

		residency_scan_swapped(terrain->residency, range.start, range.end, note_run,
				       &found);
	}
	return found;
}
