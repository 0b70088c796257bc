#include "outputs/ledger/ledger_text.h"

#include <inttypes.h>

#include "allocators/backend.h"
#include "base/text.h"
#include "base/units.h"

enum { LABEL_COLUMNS = 18, BAR_COLUMNS = 30, LISTED = 5 };

struct canvas {
	GString *out;
	int columns;
};

static struct canvas canvas_of(GString *out, int columns)
{
	return (struct canvas){ out, MAX(columns, LEDGER_TEXT_MIN_COLUMNS) };
}

/* One line, cut to fit. */
__attribute__((format(printf, 2, 3))) static void put(struct canvas canvas, const char *format, ...)
{
	g_autofree char *line = NULL;
	va_list args;

	va_start(args, format);
	line = g_strdup_vprintf(format, args);
	va_end(args);
	if (g_utf8_strlen(line, -1) > canvas.columns)
		*g_utf8_offset_to_pointer(line, canvas.columns) = '\0';
	g_string_append_printf(canvas.out, "%s\n", g_strchomp(line));
}

static double share_of(int64_t part, int64_t whole)
{
	return whole > 0 ? CLAMP((double)part / (double)whole, 0, 1) : 0;
}

static void put_heading(struct canvas canvas, const struct process *process)
{
	const struct ledger *ledger = process->ledger;
	double age_s = process->now.time_s - ledger->time_s;
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "RSS %s", units_bytes(ledger->rss_bytes).text);
	if (figure_known(process->now.cgroup_limit_bytes))
		g_string_append_printf(text, ", cgroup limit %s",
				       units_bytes(process->now.cgroup_limit_bytes).text);
	g_string_append_printf(text, " (%s%s",
			       g_strcmp0(ledger->allocator, "other") && ledger->allocator
				       ? ledger->allocator
				       : "another allocator",
			       g_strcmp0(ledger->source, "heap") ? "" : ", rounded sizes");
	if (age_s >= 2)
		g_string_append_printf(text, ", %s earlier", units_seconds(age_s).text);
	put(canvas, "%s)", text->str);
}

static void put_row(struct canvas canvas, const char *label, figure bytes, figure rss_bytes)
{
	int room = MIN(BAR_COLUMNS, canvas.columns - LEDGER_TEXT_MIN_COLUMNS);
	double share = share_of(bytes, rss_bytes);
	g_autofree char *bar = g_strnfill((size_t)(share * room + 0.5), '#');

	if (figure_known(bytes))
		put(canvas, "  %-*s %11s %3.0f%%  %s", LABEL_COLUMNS, label,
		    units_bytes(bytes).text, 100 * share, bar);
}

static void put_part(struct canvas canvas, const char *label, figure bytes, const char *note)
{
	if (bytes > 0)
		put(canvas, "    %-*s %11s       %s", LABEL_COLUMNS - 2, label,
		    units_bytes(bytes).text, note);
}

static void put_mappings(struct canvas canvas, const struct ledger *ledger)
{
	for (size_t i = 0; i < MIN(ledger->mappings->len, LISTED); i++) {
		const struct ledger_mapping *mapping =
			&g_array_index(ledger->mappings, struct ledger_mapping, i);
		g_autofree char *start = g_strdup_printf("0x%" PRIx64, mapping->start);

		if (share_of(mapping->resident_bytes, ledger->rss_bytes) >= 0.01)
			put_part(canvas, mapping->start ? start : "", mapping->resident_bytes,
				 mapping->name);
	}
}

static void put_rows(struct canvas canvas, const struct ledger *ledger, bool parts)
{
	figure rss = ledger->rss_bytes, unsplit = ledger_unsplit_bytes(ledger);

	put_row(canvas, "live", ledger->live_bytes, rss);
	put_row(canvas, "slack", ledger->slack_bytes, rss);
	if (parts) {
		put_part(canvas, "rounding", ledger->rounding_bytes, "size classes and headers");
		put_part(canvas, "pinned", ledger->pinned_bytes, "free space beside live blocks");
	}
	put_row(canvas, "retained", ledger->retained_bytes, rss);
	put_row(canvas, "other anonymous", ledger->other_anon_bytes, rss);
	if (parts && figure_known(ledger->other_anon_bytes)) {
		put_part(canvas, "stacks", ledger->stack_bytes, "");
		put_mappings(canvas, ledger);
	}
	if (unsplit > 0)
		put_row(canvas, "not split", unsplit, rss);
	put_row(canvas, "file", ledger->file_bytes, rss);
	put_row(canvas, "shared", ledger->shmem_bytes, rss);
	put_row(canvas, "accountd's own", ledger->own_bytes, rss);
}

static void put_beside(struct canvas canvas, const struct ledger *ledger)
{
	if (MAX(MAX(ledger->untouched_bytes, ledger->swapped_bytes),
		MAX(ledger->lazy_free_bytes, ledger->huge_page_bytes)) > 0)
		put(canvas, "Beside the rows");
	put_part(canvas, "untouched", ledger->untouched_bytes, "allocated, and not in RSS");
	put_part(canvas, "swapped", ledger->swapped_bytes, "not in RSS");
	put_part(canvas, "lazily freed", ledger->lazy_free_bytes, "in RSS until memory is short");
	put_part(canvas, "in huge pages", ledger->huge_page_bytes, "in RSS");
}

static void put_trim(struct canvas canvas, const struct ledger *ledger)
{
	g_autofree char *text = NULL;

	if (!figure_known(ledger->trimmable_bytes))
		return;
	text = g_strdup_printf("%s would return at most %s (an upper bound).",
			       backend_named(ledger->allocator)->trim_action,
			       units_bytes(ledger->trimmable_bytes).text);
	text_wrap(canvas.out, "", text, canvas.columns);
}

static int by_unused_bytes(const void *left, const void *right)
{
	const struct ledger_class *a = left, *b = right;
	figure a_unused = figure_minus(a->held_bytes, a->used_bytes);
	figure b_unused = figure_minus(b->held_bytes, b->used_bytes);

	return (a_unused < b_unused) - (a_unused > b_unused);
}

static void put_classes(struct canvas canvas, const struct ledger *ledger)
{
	g_autoptr(GArray) classes = g_array_copy(ledger->classes);

	g_array_sort(classes, by_unused_bytes);
	for (size_t i = 0, shown = 0; i < classes->len && shown < LISTED; i++) {
		const struct ledger_class *class = &g_array_index(classes, struct ledger_class, i);

		if (share_of(class->held_bytes, ledger->rss_bytes) < 0.01)
			continue;
		if (!shown++)
			put(canvas, "%-*s %11s %4s %11s %13s", LABEL_COLUMNS + 2, "Blocks of up to",
			    "hold", "use", "live", "blocks");
		put(canvas, "  %-*s %11s %3.0f%% %11s %13s", LABEL_COLUMNS,
		    units_bytes(class->block_bytes).text, units_bytes(class->held_bytes).text,
		    100 * share_of(class->used_bytes, class->held_bytes),
		    units_bytes(class->used_bytes).text, units_count(class->blocks).text);
	}
}

static char *pin_title(const struct sites *sites, const struct ledger_pin *pin)
{
	const struct site *site = sites ? sites_find(sites, pin->stack_id) : NULL;

	return site ? site_title(site) : g_strdup_printf("stack %" PRIu32, pin->stack_id);
}

static void put_pins(struct canvas canvas, const struct process *process)
{
	const struct ledger *ledger = process->ledger;

	for (size_t i = 0; i < MIN(ledger->pins->len, LISTED); i++) {
		const struct ledger_pin *pin = &g_array_index(ledger->pins, struct ledger_pin, i);
		g_autofree char *title = pin_title(process->sites, pin);

		if (share_of(pin->pinned_bytes, ledger->rss_bytes) < 0.01)
			break;
		if (!i) {
			put(canvas, "Who pins mostly empty pages (sampled)");
			put(canvas, "  %11s %11s  %s", "pinned", "by live", "allocated at");
		}
		put(canvas, "  %11s %11s  %s", units_bytes(pin->pinned_bytes).text,
		    units_bytes(pin->live_bytes).text, title);
	}
}

void ledger_text_compact(GString *out, const struct process *process, int columns)
{
	if (!process->ledger)
		return;
	put_heading(canvas_of(out, columns), process);
	put_rows(canvas_of(out, columns), process->ledger, false);
}

void ledger_text_full(GString *out, const struct process *process, int columns)
{
	struct canvas canvas = canvas_of(out, columns);

	if (!process->ledger)
		return;
	put_heading(canvas, process);
	put_rows(canvas, process->ledger, true);
	put_beside(canvas, process->ledger);
	put_trim(canvas, process->ledger);
	put_classes(canvas, process->ledger);
	put_pins(canvas, process);
}

void ledger_text_verdict(GString *out, const struct process *process, int columns)
{
	const struct verdict *verdict = &process->verdict;
	g_autofree char *text =
		g_strdup_printf("%s. %s", verdict_name(verdict->kind), verdict->finding);

	columns = canvas_of(out, columns).columns;
	text_wrap(out, "Verdict: ", text, columns);
	if (verdict->remedy[0])
		text_wrap(out, "Remedy:  ", verdict->remedy, columns);
}
