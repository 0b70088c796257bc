#include "model/ledger.h"

#include <inttypes.h>

#define FIELD(member, help) FIGURE_FIELD(struct ledger, member, help)

const struct figure_field ledger_fields[] = {
	FIELD(live_bytes, "Resident bytes of live blocks."),
	FIELD(slack_bytes, "The rest of the pages that live blocks pin."),
	FIELD(retained_bytes, "Resident heap pages that hold no live block."),
	FIELD(other_anon_bytes, "Anonymous memory outside the heap."),
	FIELD(file_bytes, "Resident pages of mapped files."),
	FIELD(shmem_bytes, "Resident shared memory."),
	FIELD(own_bytes, "The shim's own memory."),
	FIELD(rss_bytes, "RSS at the census."),
	FIELD(untouched_bytes, "Bytes of live blocks that are not resident."),
	FIELD(swapped_bytes, "Memory in swap."),
	FIELD(lazy_free_bytes, "Resident pages that the kernel may drop (MADV_FREE)."),
	FIELD(huge_page_bytes, "Anonymous memory in transparent huge pages."),
	FIELD(rounding_bytes, "The part of slack that is size rounding and headers."),
	FIELD(pinned_bytes, "The part of slack that is free space beside live blocks."),
	FIELD(stack_bytes, "The part of other anonymous memory that is stacks."),
	FIELD(trimmable_bytes, "What a trim or purge would return."),
	FIELD(arena_top_bytes, "Retained at the tops of thread arenas, which a trim leaves."),
	FIELD(arenas, "Arenas of the allocator."),
	FIELD(arena_spread_bytes, "Free resident memory in all arenas but the one with the most."),
	FIELD(thread_cache_bytes, "Freed blocks that threads keep in their caches."),
	FIELD(inferred_retained_bytes, "Inferred: free memory kept by an unreadable allocator."),
	FIELD(heap_swapped_bytes, "The part of swapped memory that lies in the heap."),
	FIELD(lazy_retained_bytes, "The lazily freed pages that are in the retained row."),
	FIELD(huge_waste_bytes, "Estimated: pages of zeros that are resident within huge pages."),
	FIELD(huge_waste_live_bytes, "The part of that waste which is in the live row."),
	FIELD(largest_block_bytes, "The size of the largest live block, if 1 MiB or more."),
	FIELD(largest_block_resident_bytes, "The resident part of that block."),
	FIELD(largest_block_growths, "How often in a row that size was seen to rise."),
	FIELD(threads, "Live threads when the ledger was made."),
	FIELD(unexamined_bytes, "Anonymous memory of which only the place and size are known."),
	{ NULL, 0, NULL },
};

#define REGION_FIELD(member) FIGURE_FIELD(struct ledger_region, member, NULL)

static const struct figure_field region_fields[] = {
	REGION_FIELD(count),
	REGION_FIELD(mapped_bytes),
	REGION_FIELD(lazy_free_bytes),
	REGION_FIELD(used_bytes),
	REGION_FIELD(limit_bytes),
	REGION_FIELD(growth_bytes_per_s),
	REGION_FIELD(mapped_growth_bytes_per_s),
	REGION_FIELD(count_growth),
	REGION_FIELD(library_bytes),
	REGION_FIELD(surviving_bytes),
	REGION_FIELD(surviving_growth_bytes_per_s),
	REGION_FIELD(peak_used_bytes),
	{ NULL, 0, NULL },
};

const char *const ledger_region_kinds[] = { "anonymous", "stacks",  "allocator", "runtime",
					    "file",	 "library", "shared",	 NULL };

struct ledger_region ledger_region_new(const char *name, enum ledger_region_kind kind)
{
	struct ledger_region region = { .kind = kind };

	g_strlcpy(region.name, name, sizeof(region.name));
	figures_clear(&region, region_fields);
	return region;
}

bool ledger_region_is_guarded(const struct ledger_region *region)
{
	enum { MANY_STACKS = 16 };

	return region->guarded >= MAX(MANY_STACKS, region->count / 10 * 9);
}

bool ledger_region_is_static(const struct ledger_region *region)
{
	return g_str_has_prefix(region->name, LEDGER_STATIC_DATA);
}

int ledger_compare_regions(const void *left, const void *right)
{
	const struct ledger_region *a = left, *b = right;

	return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

struct ledger_region *ledger_find_region(const struct ledger *ledger, const char *name)
{
	for (size_t i = 0; i < ledger->regions->len; i++) {
		struct ledger_region *region =
			&g_array_index(ledger->regions, struct ledger_region, i);

		if (g_str_equal(region->name, name))
			return region;
	}
	return NULL;
}

void ledger_fold_heap(struct ledger *ledger)
{
	int64_t bytes =
		ledger->live_bytes + ledger->slack_bytes + figure_or_zero(ledger->retained_bytes);
	int64_t lazy_bytes = figure_or_zero(ledger->lazy_retained_bytes);
	struct ledger_region fresh = ledger_region_new(LEDGER_ALLOCATOR_HEAP, LEDGER_ALLOCATOR);
	struct ledger_region *heap;

	if (bytes && !ledger_find_region(ledger, fresh.name))
		g_array_append_val(ledger->regions, fresh);
	heap = ledger_find_region(ledger, fresh.name);
	if (bytes) {
		heap->bytes += bytes;
		heap->lazy_free_bytes = figure_or_zero(heap->lazy_free_bytes) + lazy_bytes;
		heap->mapped_bytes = FIGURE_ABSENT;
	}
	g_array_sort(ledger->regions, ledger_compare_regions);
	g_array_set_size(ledger->classes, 0);
	ledger->source = "maps";
	ledger->unexamined_bytes += bytes - lazy_bytes;
	ledger->live_bytes = ledger->slack_bytes = ledger->retained_bytes = FIGURE_ABSENT;
	ledger->other_anon_bytes = ledger->untouched_bytes = ledger->pinned_bytes = FIGURE_ABSENT;
	ledger->trimmable_bytes = ledger->arena_top_bytes = ledger->arenas = FIGURE_ABSENT;
	ledger->arena_spread_bytes = ledger->thread_cache_bytes = FIGURE_ABSENT;
	ledger->lazy_retained_bytes = ledger->huge_waste_live_bytes = FIGURE_ABSENT;
}

struct ledger *ledger_new(void)
{
	struct ledger *ledger = g_new0(struct ledger, 1);

	figures_clear(ledger, ledger_fields);
	ledger->classes = g_array_new(FALSE, TRUE, sizeof(struct ledger_class));
	ledger->mappings = g_array_new(FALSE, TRUE, sizeof(struct ledger_mapping));
	ledger->pins = g_array_new(FALSE, TRUE, sizeof(struct ledger_pin));
	ledger->regions = g_array_new(FALSE, TRUE, sizeof(struct ledger_region));
	ledger->files = g_array_new(FALSE, TRUE, sizeof(struct ledger_region));
	return ledger;
}

void ledger_free(struct ledger *ledger)
{
	if (!ledger)
		return;
	g_array_unref(ledger->classes);
	g_array_unref(ledger->mappings);
	g_array_unref(ledger->pins);
	g_array_unref(ledger->regions);
	g_array_unref(ledger->files);
	g_clear_pointer(&ledger->spans, g_array_unref);
	g_clear_pointer(&ledger->span_names, g_string_chunk_free);
	g_free(ledger);
}

figure ledger_unsplit_bytes(const struct ledger *ledger)
{
	figure rest = ledger->rss_bytes;

	for (size_t i = 0; i < LEDGER_ROWS; i++) {
		figure row = figure_get(ledger, &ledger_fields[i]);

		if (figure_known(row))
			rest = figure_minus(rest, row);
	}
	return rest;
}

static json_t *class_to_json(const void *element)
{
	const struct ledger_class *class = element;

	return json_pack("{sI sI sI sI}", "block_bytes", (json_int_t) class->block_bytes, "blocks",
			 (json_int_t) class->blocks, "used_bytes", (json_int_t) class->used_bytes,
			 "held_bytes", (json_int_t) class->held_bytes);
}

static json_t *mapping_to_json(const void *element)
{
	const struct ledger_mapping *mapping = element;
	g_autofree char *start = g_strdup_printf("0x%" PRIx64, mapping->start);

	return json_pack("{ss ss sI}", "start", start, "name", mapping->name, "resident_bytes",
			 (json_int_t)mapping->resident_bytes);
}

static json_t *pin_to_json(const void *element)
{
	const struct ledger_pin *pin = element;

	return json_pack("{sI sI sI}", "stack_id", (json_int_t)pin->stack_id, "live_bytes",
			 (json_int_t)pin->live_bytes, "pinned_bytes",
			 (json_int_t)pin->pinned_bytes);
}

static json_t *region_to_json(const void *element)
{
	const struct ledger_region *region = element;

	return figures_to_json(json_pack("{ss ss? ss sI}", "name", region->name, "library",
					 region->library[0] ? region->library : NULL, "kind",
					 ledger_region_kinds[region->kind], "bytes",
					 (json_int_t)region->bytes),
			       region, region_fields);
}

json_t *ledger_to_json(const struct ledger *ledger)
{
	json_t *object = json_pack("{sf so ss? ss?}", "time_s", ledger->time_s, "cpu_s",
				   ledger->cpu_s > 0 ? json_real(ledger->cpu_s) : json_null(),
				   "source", ledger->source, "allocator", ledger->allocator);

	figures_to_json(object, ledger, ledger_fields);
	json_object_set_new(object, "classes", records_to_json(ledger->classes, class_to_json));
	json_object_set_new(object, "mappings", records_to_json(ledger->mappings, mapping_to_json));
	json_object_set_new(object, "pins", records_to_json(ledger->pins, pin_to_json));
	json_object_set_new(object, "regions", records_to_json(ledger->regions, region_to_json));
	json_object_set_new(object, "files", records_to_json(ledger->files, region_to_json));
	return object;
}
