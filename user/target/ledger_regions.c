/* Names the anonymous memory that no heap claimed: stacks, the named regions, and then the rest. */
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "target/ledger_parts.h"
#include "target/stacks.h"
#include "target/statics.h"

/* So many mappings of one size are a region of their own. */
enum { LEAST_ALIKE = 4 };

struct region_pass {
	struct ledger_builder *builder;
	const GArray *lazy;  /* struct lazy_mapping, or NULL */
	double *lazy_shares; /* for each: how much of its unclaimed memory is lazily freed */
};

/* What is not claimed of some addresses. */
struct unclaimed {
	struct memory *memory;
	int64_t resident_bytes, mapped_bytes, lazy_bytes;
};

static void count_gap(void *context, uint64_t start, uint64_t end)
{
	struct unclaimed *count = context;

	count->resident_bytes += memory_resident_bytes(count->memory, start, end);
	count->mapped_bytes += (int64_t)(end - start);
}

static struct unclaimed count_gaps(const struct ledger_builder *builder, uint64_t start,
				   uint64_t end)
{
	struct unclaimed count = { .memory = builder->memory };

	address_ranges_visit_gaps(builder->claims, start, end, count_gap, &count);
	return count;
}

/*
 * The kernel counts lazily freed pages only for a whole mapping, and joins a heap to its
 * neighbours. They are put in the larger of the two parts, as far as that can hold them.
 */
static void share_out_lazy(struct region_pass *pass)
{
	struct ledger *ledger = pass->builder->ledger;
	int64_t retained_left = ledger->retained_bytes;

	for (size_t i = 0; pass->lazy && i < pass->lazy->len; i++) {
		const struct lazy_mapping *lazy =
			&g_array_index(pass->lazy, struct lazy_mapping, i);
		int64_t outside = count_gaps(pass->builder, lazy->start, lazy->end).resident_bytes;
		int64_t heap = CLAMP(lazy->resident_bytes - outside, 0, retained_left);
		int64_t in_heap = CLAMP(lazy->bytes - (heap > outside ? 0 : outside), 0, heap);

		retained_left -= in_heap;
		pass->lazy_shares[i] =
			outside ? MIN(1, (double)(lazy->bytes - in_heap) / (double)outside) : 0;
	}
	ledger->lazy_retained_bytes = ledger->retained_bytes - retained_left;
}

static struct unclaimed count_unclaimed(const struct region_pass *pass, uint64_t start,
					uint64_t end)
{
	struct unclaimed count = count_gaps(pass->builder, start, end);

	for (size_t i = 0; count.resident_bytes && pass->lazy && i < pass->lazy->len; i++) {
		const struct lazy_mapping *lazy =
			&g_array_index(pass->lazy, struct lazy_mapping, i);
		uint64_t from = MAX(start, lazy->start), to = MIN(end, lazy->end);

		if (from < to)
			count.lazy_bytes += (int64_t)(pass->lazy_shares[i] *
						      (double)count_gaps(pass->builder, from, to)
							      .resident_bytes);
	}
	count.lazy_bytes = MIN(count.lazy_bytes, count.resident_bytes);
	return count;
}

static void add_to_region(struct ledger_region *region, const struct unclaimed *count)
{
	region->bytes += count->resident_bytes;
	region->mapped_bytes = figure_or_zero(region->mapped_bytes) + count->mapped_bytes;
	region->lazy_free_bytes = figure_or_zero(region->lazy_free_bytes) + count->lazy_bytes;
}

static void add_named(struct region_pass *pass, struct ledger_region region, const GArray *ranges)
{
	struct ledger_builder *builder = pass->builder;

	for (size_t i = 0; i < ranges->len; i++) {
		struct address_range range = g_array_index(ranges, struct address_range, i);
		struct unclaimed count = count_unclaimed(pass, range.start, range.end);

		add_to_region(&region, &count);
		if (region.kind == LEDGER_STACKS) {
			builder->ledger->other_anon_bytes += count.resident_bytes;
			builder->ledger->stack_bytes += count.resident_bytes;
		} else if (count.resident_bytes) {
			ledger_builder_add_other(builder, region.name, range.start,
						 count.resident_bytes);
		}
	}
	g_array_append_vals(builder->claims, ranges->data, ranges->len);
	address_ranges_join(builder->claims);
	if (region.mapped_bytes > 0)
		g_array_append_val(builder->ledger->regions, region);
}

/* A module's zeroed data is anonymous memory. Only a large one is worth a name. */
static void add_statics(struct region_pass *pass)
{
	enum { LARGE_STATICS_BYTES = 16 << 20 };
	g_autoptr(GArray) list = statics_list(pass->builder->memory);

	for (size_t i = 0; i < list->len; i++) {
		const struct statics *statics = &g_array_index(list, struct statics, i);
		uint64_t least_end = statics->file_end + LARGE_STATICS_BYTES;
		uint64_t end = statics->end < least_end
				       ? 0
				       : statics_exact_end(pass->builder->memory, statics);

		if (end < least_end)
			continue;

		struct ledger_region region = ledger_region_new("", LEDGER_ANONYMOUS);
		g_autofree char *file = g_path_get_basename(statics->path);
		g_autofree char *name = g_strconcat(LEDGER_STATIC_DATA, file, NULL);
		g_autoptr(GArray) ranges = address_ranges_new();

		text_copy(region.name, sizeof(region.name), name, -1);
		region.count = 1;
		address_ranges_add(ranges, statics->file_end, page_ceiling(end));
		add_named(pass, region, ranges);
	}
}

static const char *name_of(const struct mapping *mapping)
{
	if (mapping->path[0] == '/')
		return strrchr(mapping->path, '/') + 1;
	if (mapping->path[0])
		return mapping->path;
	return mapping->executable ? "[anonymous code]" : "[anonymous]";
}

struct loose_mapping {
	const struct mapping *mapping;
	struct unclaimed count;
	bool is_guarded;
};

/*
 * The kernel joins neighbouring mappings, so a leak may be one mapping of ever new sizes. A size
 * is therefore part of the name only while several have it.
 */
static struct ledger_region region_of(const struct loose_mapping *loose, GHashTable *sizes)
{
	const struct mapping *mapping = loose->mapping;
	struct ledger_region region = ledger_region_new("anonymous", LEDGER_ANONYMOUS);
	void *alike = g_hash_table_lookup(sizes, GSIZE_TO_POINTER(loose->count.mapped_bytes));

	if (mapping->path[0])
		text_copy(region.name, sizeof(region.name), mapping->path, -1);
	else if (mapping->executable)
		g_strlcpy(region.name, LEDGER_ANONYMOUS_CODE, sizeof(region.name));
	else if (GPOINTER_TO_UINT(alike) >= LEAST_ALIKE)
		g_snprintf(region.name, sizeof(region.name), "anonymous %s",
			   units_bytes(loose->count.mapped_bytes).text);
	return region;
}

static void group_loose(const GArray *all, GHashTable *sizes, struct ledger *ledger)
{
	GArray *regions = ledger->regions;
	g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	ledger->spans = g_array_new(FALSE, FALSE, sizeof(struct ledger_span));
	ledger->span_names = g_string_chunk_new(sizeof(struct ledger_region));
	for (size_t i = 0; i < all->len; i++) {
		const struct loose_mapping *loose = &g_array_index(all, struct loose_mapping, i);
		struct ledger_region fresh = region_of(loose, sizes), *region;
		size_t place =
			GPOINTER_TO_SIZE(g_hash_table_lookup(places, fresh.name)); /* from 1 */

		if (!place) {
			place = g_array_append_val(regions, fresh)->len;
			g_hash_table_insert(places, g_strdup(fresh.name), GSIZE_TO_POINTER(place));
		}
		region = &g_array_index(regions, struct ledger_region, place - 1);
		region->count = figure_or_zero(region->count) + 1;
		region->guarded += loose->is_guarded;
		add_to_region(region, &loose->count);
		g_array_append_vals(
			ledger->spans,
			&(struct ledger_span){
				loose->mapping->start, loose->mapping->end,
				g_string_chunk_insert_const(ledger->span_names, region->name) },
			1);
	}
}

/* The written pages of a private file are anonymous too, but are listed with their file. */
static void add_rest(struct region_pass *pass)
{
	const GArray *maps = memory_maps(pass->builder->memory);
	g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct loose_mapping));
	g_autoptr(GHashTable) sizes = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < maps->len; i++) {
		struct loose_mapping loose = { .mapping = &g_array_index(maps, struct mapping, i) };
		const struct mapping *mapping = loose.mapping;
		void *size;

		/* Each thread has a guard of one page, which holds nothing. */
		if (!mapping_is_private(mapping) || (!mapping->readable && !mapping->writable &&
						     mapping->end - mapping->start == page_size()))
			continue;
		loose.count = count_unclaimed(pass, mapping->start, mapping->end);
		if (loose.count.resident_bytes)
			ledger_builder_add_other(pass->builder, name_of(mapping), mapping->start,
						 loose.count.resident_bytes);
		if (mapping->inode ||
		    !(mapping->writable ? loose.count.mapped_bytes : loose.count.resident_bytes))
			continue;
		loose.is_guarded = stacks_guard_bytes(maps, i) > 0;
		g_array_append_val(all, loose);
		size = GSIZE_TO_POINTER(loose.count.mapped_bytes);
		g_hash_table_insert(
			sizes, size,
			GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(sizes, size)) + 1));
	}
	group_loose(all, sizes, pass->builder->ledger);
}

void ledger_add_regions(struct ledger_builder *builder, const struct rollup *rollup)
{
	double *lazy_shares = g_new0(double, rollup->lazy ? rollup->lazy->len : 1);
	struct region_pass pass = { builder, rollup->lazy, lazy_shares };
	struct ledger_region stacks = ledger_region_new(LEDGER_THREAD_STACKS, LEDGER_STACKS);

	share_out_lazy(&pass);
	stacks.count = ledger_builder_stacks(builder)->len;
	add_named(&pass, stacks, ledger_builder_stacks(builder));
	for (size_t i = 0; i < builder->named->len; i++) {
		struct named_ranges *named = &g_array_index(builder->named, struct named_ranges, i);

		address_ranges_join(named->ranges);
		add_named(&pass, named->region, named->ranges);
	}
	add_statics(&pass);
	add_rest(&pass);
	g_free(lazy_shares);
	g_array_sort(builder->ledger->regions, ledger_compare_regions);
}
