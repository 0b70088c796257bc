#include "sources/census/address_map.h"

#define NOWHERE UINT64_MAX

static void next_region(struct heap_owner *owner)
{
	if (owner->backend->next_region(&owner->cursor))
		owner->used_bytes += owner->cursor.region.used_bytes;
	else
		owner->cursor.region = (struct heap_region){ .start = NOWHERE, .end = NOWHERE };
}

void address_map_open(struct address_map *map, struct ledger_builder *builder)
{
	*map = (struct address_map){ .builder = builder, .foreign = address_ranges_new() };
	for (size_t i = 0; i < BACKEND_COUNT; i++) {
		struct heap_owner *owner = &map->owners[map->owner_count];

		if (!backends[i]->open_regions)
			continue;
		map->owner_count++;
		*owner = (struct heap_owner){ backends[i], .cursor.memory = builder->memory };
		owner->backend->open_regions(&owner->cursor);
		next_region(owner);
		map->has_regions |= owner->cursor.region.start != NOWHERE;
	}
	/* A page should be counted as it is when the pass reaches it, not as the search saw it. */
	memory_forget(builder->memory);
}

void address_map_close(struct address_map *map)
{
	for (size_t i = 0; i < map->owner_count; i++)
		map->owners[i].backend->close_regions(&map->owners[i].cursor);
	g_array_unref(map->foreign);
}

/* The address must be below the end of every cursor's region. Lowers *end. */
static struct heap_owner *owner_at(struct address_map *map, uint64_t address, uint64_t *end)
{
	for (size_t i = 0; i < map->owner_count; i++) {
		const struct heap_region *region = &map->owners[i].cursor.region;

		*end = MIN(*end, region->start <= address ? region->end : region->start);
		if (region->start <= address)
			return &map->owners[i];
	}
	return NULL;
}

/* Counts the cursors' regions as free, up to a limit that is not past the end of any. */
static void count_free(struct address_map *map, uint64_t limit)
{
	while (map->counted < limit) {
		uint64_t end = limit;
		struct heap_owner *owner = owner_at(map, map->counted, &end);

		if (owner) {
			enum region_kind kind = owner->cursor.region.kind;
			int64_t bytes = ledger_builder_claim(map->builder, map->counted, end);

			region_add_free(map->builder->ledger, kind, bytes);
			owner->free_bytes += bytes;
			owner->blockless_bytes += kind == REGION_ACTIVE ? bytes : 0;
		}
		map->counted = end;
	}
}

/* Counts and leaves each region that ends at or below the address. */
static void leave_regions(struct address_map *map, uint64_t address)
{
	for (;;) {
		struct heap_owner *first = &map->owners[0];

		for (size_t i = 1; i < map->owner_count; i++) {
			if (map->owners[i].cursor.region.end < first->cursor.region.end)
				first = &map->owners[i];
		}
		if (first->cursor.region.end > address)
			return;
		count_free(map, first->cursor.region.end);
		next_region(first);
	}
}

struct heap_owner *address_map_locate(struct address_map *map, uint64_t address, uint64_t *end)
{
	leave_regions(map, address);
	*end = NOWHERE;
	return owner_at(map, address, end);
}

int64_t address_map_claim(struct address_map *map, struct address_range pages)
{
	leave_regions(map, pages.start);
	count_free(map, pages.start);
	map->counted = MAX(map->counted, pages.end);
	return ledger_builder_claim(map->builder, pages.start, pages.end);
}

void address_map_finish(struct address_map *map)
{
	leave_regions(map, NOWHERE - 1);
}
