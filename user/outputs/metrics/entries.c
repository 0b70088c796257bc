#include "outputs/metrics/entries.h"

#include <string.h>

/* Names come from the target, so their number is bounded. */
enum { MAX_NAMED = 16, MAX_SITES = 10, MAX_CONTENTS = 10 };

struct taking {
	GArray *entries;
	GStringChunk *strings;
};

static figure sum_of(figure a, figure b)
{
	return figure_minus(a, figure_minus(0, b));
}

static void merge(struct list_entry *into, const struct list_entry *entry)
{
	into->count = sum_of(into->count, entry->count);
	into->bytes = sum_of(into->bytes, entry->bytes);
	into->growth_bytes_per_s = sum_of(into->growth_bytes_per_s, entry->growth_bytes_per_s);
	into->bounded = !into->bounded || !entry->bounded ? 0 : MIN(into->bounded, entry->bounded);
	into->mapped_bytes = sum_of(into->mapped_bytes, entry->mapped_bytes);
	into->used_bytes = sum_of(into->used_bytes, entry->used_bytes);
	into->limit_bytes = sum_of(into->limit_bytes, entry->limit_bytes);
	into->resident_bytes = sum_of(into->resident_bytes, entry->resident_bytes);
}

static void add(struct taking taking, struct list_entry entry)
{
	for (int i = 0; entry.labels[i]; i += 2)
		entry.labels[i + 1] =
			g_string_chunk_insert_const(taking.strings, entry.labels[i + 1]);
	for (guint i = 0; i < taking.entries->len; i++) {
		struct list_entry *other = &g_array_index(taking.entries, struct list_entry, i);

		/* Equal values are now one pointer. */
		if (other->list == entry.list && other->labels[1] == entry.labels[1] &&
		    other->labels[3] == entry.labels[3]) {
			merge(other, &entry);
			return;
		}
	}
	g_array_append_val(taking.entries, entry);
}

static struct list_entry entry_new(enum entry_list list, const char *const labels[4])
{
	struct list_entry entry = { .list = list };

	memcpy(entry.labels, labels, 4 * sizeof(*labels));
	entry.count = entry.bytes = entry.growth_bytes_per_s = entry.bounded = FIGURE_ABSENT;
	entry.mapped_bytes = entry.used_bytes = entry.limit_bytes = FIGURE_ABSENT;
	entry.resident_bytes = FIGURE_ABSENT;
	return entry;
}

static void take_findings(struct taking taking, const GArray *findings)
{
	for (guint i = 0; i < findings->len; i++) {
		const struct finding *finding = &g_array_index(findings, struct finding, i);
		struct list_entry entry = entry_new(
			ENTRY_FINDINGS,
			(const char *[4]){ "cause", finding_cause_names[finding->cause] });

		entry.count = 1;
		entry.bytes = finding->bytes;
		entry.growth_bytes_per_s = finding->growth_bytes_per_s;
		if (finding->bound != BOUND_UNKNOWN)
			entry.bounded = finding->bound == BOUND_EXISTS;
		add(taking, entry);
	}
}

static void take_descriptors(struct taking taking, const GArray *groups)
{
	for (guint i = 0; i < MIN(groups->len, MAX_NAMED); i++) {
		const struct descriptor_group *group =
			&g_array_index(groups, struct descriptor_group, i);
		struct list_entry entry = entry_new(
			ENTRY_DESCRIPTORS, (const char *[]){ "kind", descriptor_kinds[group->kind],
							     "name", group->name });

		entry.count = group->count;
		entry.bytes = group->bytes;
		add(taking, entry);
	}
}

/* The ledger has already kept only the largest and the fastest-growing. */
static void take_regions(struct taking taking, enum entry_list list, const GArray *regions)
{
	for (guint i = 0; i < regions->len; i++) {
		const struct ledger_region *region =
			&g_array_index(regions, struct ledger_region, i);
		struct list_entry entry =
			entry_new(list, (const char *[]){ "kind", ledger_region_kinds[region->kind],
							  "name", region->name });

		entry.count = region->count;
		entry.bytes = region->bytes;
		entry.growth_bytes_per_s = region->growth_bytes_per_s;
		entry.mapped_bytes = region->mapped_bytes;
		entry.used_bytes = region->used_bytes;
		entry.limit_bytes = region->limit_bytes;
		add(taking, entry);
	}
}

/* Untyped blocks are left out: their mean size keeps moving, and so makes no label. */
static void take_contents(struct taking taking, const GArray *contents)
{
	for (guint i = 0; i < MIN(contents->len, MAX_CONTENTS); i++) {
		const struct content *content = &g_array_index(contents, struct content, i);
		struct list_entry entry =
			entry_new(ENTRY_CONTENTS,
				  (const char *[]){ "heap", content->heap, "type", content->type });

		entry.count = content->blocks;
		entry.bytes = content->bytes;
		entry.growth_bytes_per_s = content->growth_bytes_per_s;
		if (content->type[0])
			add(taking, entry);
	}
}

static void take_runtime(struct taking taking, const struct process *process)
{
	const struct runtime *runtime = &process->runtime;
	struct list_entry entry =
		entry_new(ENTRY_RUNTIME,
			  (const char *[]){ "name", runtime->name, "version", runtime->version });

	entry.count = 1;
	entry.bytes = process->room.peak_bytes;
	if (runtime->name[0])
		add(taking, entry);
}

static void take_sites(struct taking taking, enum entry_list list, const struct sites *sites)
{
	for (guint i = 0; sites && i < MIN(sites->list->len, MAX_SITES); i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);
		const char *tag = site_mapping_tag(site);
		g_autofree char *name = site_title(site);
		g_autofree char *title =
			tag ? g_strdup_printf("[%s] %s", tag, name) : g_strdup(name);
		g_autofree char *id = g_strdup_printf("%u", site->stack_id);
		struct list_entry entry =
			entry_new(list, (const char *[]){ "stack_id", id, "title", title });

		entry.bytes = site->live_bytes;
		entry.resident_bytes = site->resident_bytes;
		if (site->live_bytes > 0)
			add(taking, entry);
	}
}

GArray *entries_take(const struct process *process, GStringChunk *strings)
{
	struct taking taking = { g_array_new(FALSE, FALSE, sizeof(struct list_entry)), strings };

	take_findings(taking, process->findings);
	take_descriptors(taking, process->descriptors);
	if (process->ledger) {
		take_regions(taking, ENTRY_REGIONS, process->ledger->regions);
		take_regions(taking, ENTRY_FILES, process->ledger->files);
	}
	take_contents(taking, process->contents);
	take_runtime(taking, process);
	take_sites(taking, ENTRY_SITES, process->sites);
	take_sites(taking, ENTRY_PEAK_SITES, process->peak_sites);
	return taking.entries;
}
