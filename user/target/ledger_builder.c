#include "target/ledger_builder.h"

#include "base/clock.h"
#include "base/text.h"
#include "target/ledger_parts.h"
#include "target/page_samples.h"
#include "target/stacks.h"

enum { LISTED_MAPPINGS = 8, LEAST_LARGEST_BLOCK_BYTES = 1 << 20 };

static void named_ranges_clear(void *element)
{
	g_array_unref(((struct named_ranges *)element)->ranges);
}

void ledger_builder_init(struct ledger_builder *builder, struct memory *memory, const char *source)
{
	struct ledger *ledger = ledger_new();

	ledger->time_s = clock_now_s();
	ledger->source = source;
	ledger->live_bytes = ledger->untouched_bytes = ledger->own_bytes = 0;
	ledger->slack_bytes = ledger->pinned_bytes = 0;
	ledger->retained_bytes = ledger->trimmable_bytes = ledger->arena_top_bytes = 0;
	ledger->other_anon_bytes = ledger->stack_bytes = 0;
	*builder = (struct ledger_builder){
		.memory = memory,
		.ledger = ledger,
		.own = address_ranges_new(),
		.claims = address_ranges_new(),
		.blocks = address_ranges_new(),
		.managed = address_ranges_new(),
		.named = g_array_new(FALSE, FALSE, sizeof(struct named_ranges)),
	};
	g_array_set_clear_func(builder->named, named_ranges_clear);
}

void ledger_builder_clear(struct ledger_builder *builder)
{
	g_clear_pointer(&builder->ledger, ledger_free);
	g_clear_pointer(&builder->own, g_array_unref);
	g_clear_pointer(&builder->claims, g_array_unref);
	g_clear_pointer(&builder->blocks, g_array_unref);
	g_clear_pointer(&builder->stacks, g_array_unref);
	g_clear_pointer(&builder->managed, g_array_unref);
	g_clear_pointer(&builder->named, g_array_unref);
}

int64_t ledger_builder_claim(struct ledger_builder *builder, uint64_t start, uint64_t end)
{
	address_ranges_add(builder->claims, start, end);
	return memory_resident_bytes(builder->memory, start, end);
}

void ledger_builder_note_block(struct ledger_builder *builder, uint64_t start, uint64_t end)
{
	struct address_range *largest = &builder->largest_block;

	address_ranges_add(builder->blocks, start, end);
	if (start < end && end - start > largest->end - largest->start)
		*largest = (struct address_range){ start, end };
}

void ledger_builder_add_region(struct ledger_builder *builder, struct ledger_region region,
			       GArray *ranges)
{
	struct named_ranges named = { region, ranges };

	g_array_append_val(builder->named, named);
	if (region.kind == LEDGER_RUNTIME)
		address_ranges_join(
			g_array_append_vals(builder->managed, ranges->data, ranges->len));
}

const GArray *ledger_builder_stacks(struct ledger_builder *builder)
{
	if (!builder->stacks)
		builder->stacks = stacks_find(builder->memory);
	return builder->stacks;
}

void ledger_builder_note_own(void *builder, uint64_t start, uint64_t end)
{
	struct address_range range = { start, end };

	g_array_append_val(((struct ledger_builder *)builder)->own, range);
}

/* Adds the shim's private memory to its row, and returns its resident shared memory. */
static int64_t add_own(struct ledger_builder *builder)
{
	int64_t shared_bytes = 0;
	uint64_t counted = 0;

	g_array_sort(builder->own, compare_starts);
	for (size_t i = 0; i < builder->own->len; i++) {
		struct address_range range = g_array_index(builder->own, struct address_range, i);
		const struct mapping *mapping = memory_next_mapping(builder->memory, range.start);

		range.start = MAX(range.start, counted);
		counted = MAX(range.end, counted);
		if (mapping && mapping->shared && mapping->start <= range.start)
			shared_bytes +=
				memory_count(builder->memory, range.start, counted, PAGES_BACKED);
		else
			builder->ledger->own_bytes +=
				ledger_builder_claim(builder, range.start, counted);
	}
	return shared_bytes;
}

static int by_falling_bytes(const void *left, const void *right)
{
	const struct ledger_mapping *a = left, *b = right;

	return (a->resident_bytes < b->resident_bytes) - (a->resident_bytes > b->resident_bytes);
}

void ledger_builder_add_other(struct ledger_builder *builder, const char *name, uint64_t start,
			      int64_t bytes)
{
	struct ledger_mapping listed = { start, bytes, "" };
	GArray *list = builder->ledger->mappings;

	builder->ledger->other_anon_bytes += bytes;
	text_copy(listed.name, sizeof(listed.name), name, -1);
	g_array_append_val(list, listed);
	g_array_sort(list, by_falling_bytes);
	g_array_set_size(list, MIN(list->len, LISTED_MAPPINGS));
}

static void add_rollup(struct ledger *ledger, const struct rollup *rollup, int64_t own_shared)
{
	/* The kernel's count of shared memory lags a little; what it lacks was taken for files. */
	int64_t of_shmem = MIN(own_shared, rollup->shmem_bytes);

	ledger->own_bytes += own_shared;
	ledger->shmem_bytes = rollup->shmem_bytes - of_shmem;
	ledger->file_bytes = MAX(0, rollup->file_bytes - (own_shared - of_shmem));
	ledger->swapped_bytes = rollup->swapped_bytes;
	ledger->lazy_free_bytes = rollup->lazy_free_bytes;
	ledger->huge_page_bytes = rollup->huge_page_bytes;
}

static int64_t count_swapped(struct memory *memory, const GArray *ranges)
{
	int64_t bytes = 0;

	for (size_t i = 0; i < ranges->len; i++) {
		struct address_range range = g_array_index(ranges, struct address_range, i);

		bytes += memory_count(memory, range.start, range.end, PAGES_SWAPPED);
	}
	return bytes;
}

/* Only the heap has been claimed so far. */
static figure heap_swapped_bytes(const struct ledger_builder *builder, figure swapped_bytes)
{
	g_autoptr(GArray) heap = NULL;

	if (swapped_bytes <= 0)
		return swapped_bytes;
	heap = g_array_copy(builder->claims);
	for (size_t i = 0; i < builder->named->len; i++) {
		const struct named_ranges *named =
			&g_array_index(builder->named, struct named_ranges, i);

		if (named->region.kind == LEDGER_ALLOCATOR)
			g_array_append_vals(heap, named->ranges->data, named->ranges->len);
	}
	address_ranges_join(heap);
	return MIN(count_swapped(builder->memory, heap), swapped_bytes);
}

static void add_blocks(struct ledger_builder *builder)
{
	struct address_range largest = builder->largest_block;

	address_ranges_join(builder->blocks);
	page_samples_add_huge_waste(builder->memory, builder->blocks, builder->ledger);
	if (largest.end - largest.start < LEAST_LARGEST_BLOCK_BYTES)
		return;
	builder->ledger->largest_block_bytes = (int64_t)(largest.end - largest.start);
	builder->ledger->largest_block_resident_bytes =
		memory_resident_bytes(builder->memory, largest.start, largest.end);
}

/* The live blocks are claimed, so what remains of the allocator's mappings is taken for free. */
static void infer_retained(struct ledger *ledger)
{
	const struct ledger_region *heap = ledger_find_region(ledger, LEDGER_ALLOCATOR_HEAP);

	ledger->inferred_retained_bytes = ledger->retained_bytes;
	if (!heap)
		return;
	ledger->inferred_retained_bytes += heap->bytes;
	ledger->lazy_retained_bytes += heap->lazy_free_bytes;
	ledger->unexamined_bytes -= heap->bytes - heap->lazy_free_bytes;
}

static void withdraw_split(struct ledger *ledger)
{
	ledger->rounding_bytes = ledger->pinned_bytes = ledger->other_anon_bytes = FIGURE_ABSENT;
	ledger->retained_bytes = ledger->trimmable_bytes = ledger->arena_top_bytes = FIGURE_ABSENT;
}

static int64_t unexamined_bytes(const GArray *regions)
{
	int64_t bytes = 0;

	for (size_t i = 0; i < regions->len; i++) {
		const struct ledger_region *region =
			&g_array_index(regions, struct ledger_region, i);

		if (region->kind == LEDGER_ANONYMOUS || region->kind == LEDGER_ALLOCATOR)
			bytes += region->bytes - region->lazy_free_bytes;
	}
	return bytes;
}

struct ledger *ledger_builder_finish(struct ledger_builder *builder, const struct rollup *rollup)
{
	struct ledger *ledger = builder->ledger;

	ledger->heap_swapped_bytes = heap_swapped_bytes(builder, rollup->swapped_bytes);
	add_rollup(ledger, rollup, add_own(builder));
	address_ranges_join(builder->claims);
	address_ranges_join(builder->own);
	ledger_add_regions(builder, rollup);
	ledger_add_files(builder, rollup);
	add_blocks(builder);
	ledger->unexamined_bytes = unexamined_bytes(ledger->regions);
	ledger->rss_bytes = 0;
	for (size_t i = 0; i < LEDGER_ROWS; i++)
		ledger->rss_bytes += figure_get(ledger, &ledger_fields[i]);
	if (builder->infers_retained)
		infer_retained(ledger);
	if (builder->heap_is_opaque)
		withdraw_split(ledger);
	g_array_set_size(ledger->regions, MIN(ledger->regions->len, LEDGER_MOST_REGIONS));
	g_array_set_size(ledger->files, MIN(ledger->files->len, LEDGER_MOST_REGIONS));
	return g_steal_pointer(&builder->ledger);
}
