#include "target/ledger_builder.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

enum { LISTED_MAPPINGS = 8 };

void ledger_builder_init(struct ledger_builder *builder, struct memory *memory, const char *source)
{
	struct ledger *ledger = ledger_new();

	ledger->time_s = clock_now_s();
	ledger->source = source;
	ledger->live_bytes = ledger->untouched_bytes = ledger->own_bytes = 0;
	ledger->slack_bytes = ledger->pinned_bytes = 0;
	ledger->retained_bytes = ledger->trimmable_bytes = 0;
	ledger->other_anon_bytes = ledger->stack_bytes = 0;
	*builder = (struct ledger_builder){
		.memory = memory,
		.ledger = ledger,
		.own = g_array_new(FALSE, FALSE, sizeof(struct address_range)),
		.claims = g_array_new(FALSE, FALSE, sizeof(struct address_range)),
	};
}

void ledger_builder_clear(struct ledger_builder *builder)
{
	g_clear_pointer(&builder->ledger, ledger_free);
	g_clear_pointer(&builder->own, g_array_unref);
	g_clear_pointer(&builder->claims, g_array_unref);
}

int64_t ledger_builder_claim(struct ledger_builder *builder, uint64_t start, uint64_t end)
{
	struct address_range claim = { start, end }, *claims = (void *)builder->claims->data;
	size_t count = builder->claims->len;

	if (count && claims[count - 1].end == start)
		claims[count - 1].end = end;
	else
		g_array_append_val(builder->claims, claim);
	return memory_resident_bytes(builder->memory, start, end);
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

/*
 * A thread's stack lies on a guard, and ends in its thread control block, whose first and third
 * words hold its own address. So do the stacks that libc keeps after their threads have ended.
 */
static bool is_stack(struct memory *memory, const struct mapping *mapping)
{
	const struct mapping *guard = memory_next_mapping(memory, mapping->start - 1);
	uint64_t words[MIN_PAGE_BYTES / sizeof(uint64_t)], top = mapping->end - sizeof(words);

	if (g_str_equal(mapping->path, "[stack]"))
		return true;
	if (mapping->inode || !guard || guard == mapping || guard->readable || guard->inode ||
	    !memory_read(memory, top, words, sizeof(words)))
		return false;
	for (size_t i = 0; i + 2 < G_N_ELEMENTS(words); i++) {
		if (words[i] == top + i * sizeof(words[0]) && words[i + 2] == words[i])
			return true;
	}
	return false;
}

static const char *name_of(const struct mapping *mapping)
{
	if (mapping->path[0] == '/')
		return strrchr(mapping->path, '/') + 1;
	if (mapping->path[0])
		return mapping->path;
	return mapping->executable ? "[anonymous code]" : "[anonymous]";
}

/* The resident bytes between the claims. Mappings come in order, and *next follows them. */
static int64_t unclaimed_bytes(struct ledger_builder *builder, const struct mapping *mapping,
			       size_t *next)
{
	const struct address_range *claims = (void *)builder->claims->data;
	uint64_t at = mapping->start;
	int64_t bytes = 0;

	for (; *next < builder->claims->len && claims[*next].start < mapping->end; ++*next) {
		bytes += memory_resident_bytes(builder->memory, at, claims[*next].start);
		at = MAX(at, claims[*next].end);
		if (at > mapping->end)
			return bytes;
	}
	return bytes + memory_resident_bytes(builder->memory, at, mapping->end);
}

static void add_unclaimed(struct ledger_builder *builder)
{
	const GArray *maps = memory_maps(builder->memory);
	size_t next_claim = 0;

	g_array_sort(builder->claims, compare_starts);
	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		int64_t bytes = mapping_is_private(mapping)
					? unclaimed_bytes(builder, mapping, &next_claim)
					: 0;

		if (bytes && is_stack(builder->memory, mapping)) {
			builder->ledger->other_anon_bytes += bytes;
			builder->ledger->stack_bytes += bytes;
		} else if (bytes) {
			ledger_builder_add_other(builder, name_of(mapping), mapping->start, bytes);
		}
	}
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

struct ledger *ledger_builder_finish(struct ledger_builder *builder, const struct rollup *rollup)
{
	struct ledger *ledger = builder->ledger;

	add_rollup(ledger, rollup, add_own(builder));
	add_unclaimed(builder);
	ledger->rss_bytes = 0;
	for (size_t i = 0; i < LEDGER_ROWS; i++)
		ledger->rss_bytes += figure_get(ledger, &ledger_fields[i]);
	if (builder->heap_is_opaque) {
		ledger->rounding_bytes = ledger->pinned_bytes = FIGURE_ABSENT;
		ledger->retained_bytes = ledger->trimmable_bytes = FIGURE_ABSENT;
		ledger->other_anon_bytes = FIGURE_ABSENT;
	}
	return g_steal_pointer(&builder->ledger);
}
