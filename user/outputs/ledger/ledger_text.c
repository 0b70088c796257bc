#include "outputs/ledger/ledger_text.h"

#include <inttypes.h>
#include <string.h>

#include "allocators/backend.h"
#include "base/text.h"
#include "base/units.h"
#include "outputs/ledger/contents_text.h"
#include "outputs/ledger/regions_text.h"

enum { BAR_COLUMNS = 10, LISTED = 5, NOTABLE_BYTES = 1 << 20 };

static const int WIDTHS[] = { -20, 11, 4, -BAR_COLUMNS, 0 };

static double share_of(int64_t part, int64_t whole)
{
	return whole > 0 ? CLAMP((double)part / (double)whole, 0, 1) : 0;
}

static bool is_by_mappings(const struct ledger *ledger)
{
	return g_strcmp0(ledger->source, "maps") == 0;
}

static void put_heading(struct text_table table, const struct process *process)
{
	const struct ledger *ledger = process->ledger;
	bool named = ledger->allocator && strcmp(ledger->allocator, "other") != 0;
	const char *unnamed = is_by_mappings(ledger)	? "by its mappings"
			      : ledger->live_bytes == 0 ? "with an empty heap"
							: "another allocator";
	double age_s = process_ledger_age_s(process);
	g_autofree char *age = g_strdup_printf(
		", as it was %s%s", units_seconds(age_s).text,
		process->state == PROCESS_RUNNING ? " ago" : " before the last reading");

	text_row(table, "RSS %s (%s%s)%s", units_bytes(ledger->rss_bytes).text,
		 named ? ledger->allocator : unnamed,
		 g_strcmp0(ledger->source, "heap") ? "" : ", rounded sizes",
		 age_s < 0.001 ? "" : age);
}

static void put_row(struct text_table table, const char *label, figure bytes, figure rss_bytes,
		    const char *meaning)
{
	double share = share_of(bytes, rss_bytes);
	g_autofree char *bar = g_strnfill((size_t)(share * BAR_COLUMNS + 0.5), '#');

	if (figure_known(bytes))
		text_row(table, "  %s\t%s\t%.0f%%\t%s\t%s", label, units_bytes(bytes).text,
			 100 * share, bar, meaning);
}

static void put_part(struct text_table table, const char *label, figure bytes, const char *note)
{
	if (bytes > 0)
		text_row(table, "    %s\t%s\t\t\t%s", label, units_bytes(bytes).text, note);
}

static void put_mappings(struct text_table table, const struct ledger *ledger)
{
	for (size_t i = 0; i < MIN(ledger->mappings->len, LISTED); i++) {
		const struct ledger_mapping *mapping =
			&g_array_index(ledger->mappings, struct ledger_mapping, i);
		g_autofree char *start = g_strdup_printf("0x%" PRIx64, mapping->start);

		if (share_of(mapping->resident_bytes, ledger->rss_bytes) >= 0.01)
			put_part(table, mapping->start ? start : "", mapping->resident_bytes,
				 mapping->name);
	}
}

static void put_rows(struct text_table table, const struct ledger *ledger, bool parts)
{
	figure rss = ledger->rss_bytes, unsplit = ledger_unsplit_bytes(ledger);

	put_row(table, "live", ledger->live_bytes, rss, "allocated, and not freed");
	put_row(table, "slack", ledger->slack_bytes, rss, "wasted beside live blocks");
	if (parts) {
		put_part(table, "rounding", ledger->rounding_bytes, "size classes and headers");
		put_part(table, "pinned", ledger->pinned_bytes, "free, on pages still in use");
	}
	put_row(table, "retained", ledger->retained_bytes, rss, "free, kept by the allocator");
	put_row(table, "other anonymous", ledger->other_anon_bytes, rss,
		"mapped outside the allocator");
	if (parts && figure_known(ledger->other_anon_bytes)) {
		put_part(table, "stacks", ledger->stack_bytes, "");
		if (!ledger->regions->len)
			put_mappings(table, ledger);
	}
	if (unsplit > 0 && is_by_mappings(ledger))
		put_row(table, "anonymous", unsplit, rss, "heaps, stacks and direct mmap");
	else if (unsplit > 0)
		put_row(table, "not split", unsplit, rss, "could not be looked into");
	put_row(table, "file", ledger->file_bytes, rss, "code and mapped files");
	if (ledger->shmem_bytes)
		put_row(table, "shared", ledger->shmem_bytes, rss, "shared memory");
	if (ledger->own_bytes)
		put_row(table, "accountd's own", ledger->own_bytes, rss, "the cost of measuring");
}

static void put_beside(struct text_table table, const struct ledger *ledger)
{
	const struct {
		const char *label;
		figure bytes;
		const char *note;
	} parts[] = {
		{ "untouched", ledger->untouched_bytes, "allocated, and not in RSS" },
		{ "swapped", ledger->swapped_bytes, "not in RSS" },
		{ "thread caches", ledger->thread_cache_bytes, "freed, and kept by threads" },
		{ "arena tops", ledger->arena_top_bytes, "free, but a trim leaves it" },
		{ "probably free", ledger->inferred_retained_bytes,
		  "kept by the allocator (inferred)" },
		{ "lazily freed", ledger->lazy_free_bytes, "in RSS until memory is short" },
		{ "in huge pages", ledger->huge_page_bytes, "in RSS" },
		{ "zeros in them", ledger->huge_waste_bytes, "resident, never used (estimated)" },
	};
	int shown = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		if (parts[i].bytes < NOTABLE_BYTES)
			continue;
		if (!shown++)
			text_row(table, "Also, apart from that sum:");
		put_part(table, parts[i].label, parts[i].bytes, parts[i].note);
	}
}

static void put_trim(struct text_table table, const struct ledger *ledger)
{
	g_autofree char *text = NULL;

	if (ledger->trimmable_bytes < NOTABLE_BYTES)
		return;
	text = g_strdup_printf("%s would return at most %s (an upper bound).",
			       backend_named(ledger->allocator)->trim_action,
			       units_bytes(ledger->trimmable_bytes).text);
	text_wrap(table.out, "", text, table.columns);
}

static int by_unused_bytes(const void *left, const void *right)
{
	const struct ledger_class *a = left, *b = right;
	figure a_unused = figure_minus(a->held_bytes, a->used_bytes);
	figure b_unused = figure_minus(b->held_bytes, b->used_bytes);

	return (a_unused < b_unused) - (a_unused > b_unused);
}

static void put_classes(struct text_table table, const struct ledger *ledger)
{
	g_autoptr(GArray) classes = g_array_copy(ledger->classes);

	table.widths = (const int[]){ -20, 11, 4, 11, 13, 0 };
	g_array_sort(classes, by_unused_bytes);
	for (size_t i = 0, shown = 0; i < classes->len && shown < LISTED; i++) {
		const struct ledger_class *class = &g_array_index(classes, struct ledger_class, i);

		if (share_of(class->held_bytes, ledger->rss_bytes) < 0.01)
			continue;
		if (!shown++)
			text_row(table, "Blocks of up to\thold\tuse\tlive\tblocks");
		text_row(table, "  %s\t%s\t%.0f%%\t%s\t%s", units_bytes(class->block_bytes).text,
			 units_bytes(class->held_bytes).text,
			 100 * share_of(class->used_bytes, class->held_bytes),
			 units_bytes(class->used_bytes).text, units_count(class->blocks).text);
	}
}

static char *pin_title(const struct sites *sites, const struct ledger_pin *pin)
{
	const struct site *site = sites ? sites_find(sites, pin->stack_id) : NULL;

	return site ? site_title(site) : g_strdup_printf("stack %" PRIu32, pin->stack_id);
}

static void put_pins(struct text_table table, const struct process *process)
{
	const struct ledger *ledger = process->ledger;

	table.widths = (const int[]){ 13, 11, 0 };
	for (size_t i = 0; i < MIN(ledger->pins->len, LISTED); i++) {
		const struct ledger_pin *pin = &g_array_index(ledger->pins, struct ledger_pin, i);
		g_autofree char *title = pin_title(process->sites, pin);

		if (pin->pinned_bytes < NOTABLE_BYTES ||
		    share_of(pin->pinned_bytes, ledger->rss_bytes) < 0.02)
			break;
		if (!i) {
			text_row(table, "Who pins mostly empty pages (sampled)");
			text_row(table, "pinned\tby live\tallocated at");
		}
		text_row(table, "%s\t%s\t%s", units_bytes(pin->pinned_bytes).text,
			 units_bytes(pin->live_bytes).text, title);
	}
}

void ledger_text_compact(GString *out, const struct process *process, int columns)
{
	struct text_table table = { out, columns, WIDTHS };

	if (!process->ledger)
		return;
	put_heading(table, process);
	put_rows(table, process->ledger, false);
}

void ledger_text_full(GString *out, const struct process *process, int columns)
{
	struct text_table table = { out, columns, WIDTHS };

	if (!process->ledger)
		return;
	put_heading(table, process);
	put_rows(table, process->ledger, true);
	put_beside(table, process->ledger);
	put_trim(table, process->ledger);
	regions_text_append(out, "Anonymous mappings", process->ledger->regions,
			    process->ledger->rss_bytes, columns);
	regions_text_append(out, "Mapped files and shared memory", process->ledger->files,
			    process->ledger->rss_bytes, columns);
	contents_text_append(out, process, columns);
	put_classes(table, process->ledger);
	put_pins(table, process);
}
