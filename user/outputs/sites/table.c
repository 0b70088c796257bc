#include "outputs/sites/table.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum { OVERVIEW_ROWS = 5, OVERVIEW_LEADERS = 2, TITLE_CALLERS = 3, NOTABLE_FALL_BYTES = 64 * 1024 };

enum sites_column { LIVE, ERROR, RESIDENT, GROWTH, ALLOCATED, AGE, FIGURE_COLUMNS };

static const int WIDTHS[FIGURE_COLUMNS + 1] = { 10, 5, 10, 10, 9, 7, 0 };

/* A column in which no site has a figure is left out. */
struct sites_table {
	struct text_table text;
	bool shown[FIGURE_COLUMNS];
	bool since_attach, mappings_since_attach;
};

const char *sites_order_name(enum sites_order order)
{
	static const char *const names[] = { "live bytes", "growth", "total allocated", "age" };

	return names[order];
}

double site_figure(const struct site *site, enum sites_order order)
{
	switch (order) {
	case SITES_BY_GROWTH:
		return (double)site->growth_bytes;
	case SITES_BY_ALLOCATED:
		return (double)site->allocated_bytes;
	case SITES_BY_AGE:
		return site->age_s;
	default:
		return (double)site->live_bytes;
	}
}

/* A site ranks in an order only if this is above zero. */
static double rank(const struct site *site, enum sites_order order)
{
	if (site->kind == SITE_FAILED || (site->kind == SITE_OTHER && order != SITES_BY_LIVE))
		return 0;
	return order == SITES_BY_AGE && !site->live_bytes ? 0 : site_figure(site, order);
}

static int by_rank(const void *left, const void *right, void *order)
{
	double a = rank(*(const struct site *const *)left, GPOINTER_TO_UINT(order));
	double b = rank(*(const struct site *const *)right, GPOINTER_TO_UINT(order));

	return (a < b) - (a > b);
}

static GPtrArray *leaders(const struct sites *sites, enum sites_order order, unsigned rows)
{
	GPtrArray *ranked = g_ptr_array_new();

	for (unsigned i = 0; i < sites->list->len; i++) {
		struct site *site = &g_array_index(sites->list, struct site, i);

		if (rank(site, order) > 0)
			g_ptr_array_add(ranked, site);
	}
	g_ptr_array_sort_with_data(ranked, by_rank, GUINT_TO_POINTER(order));
	g_ptr_array_set_size(ranked, (int)MIN(ranked->len, rows));
	return ranked;
}

/* What called main is the same in every program. */
static bool is_main(const struct frame *frame)
{
	return frame->function && (strcmp(frame->function, "main") == 0 ||
				   g_str_has_suffix(frame->function, "::main"));
}

/* Two sites often share a title, so callers follow it. Only a terminal gets shortened names. */
static void append_title(GString *line, const struct site *site, int columns)
{
	const struct frame *frames = (const struct frame *)site->frames->data;
	g_autofree char *title = columns || !site->frames->len
					 ? site_title(site)
					 : frame_full_title(&frames[site_caller(site)]);
	const struct frame *script = site_script_caller(site);
	unsigned shown = 0;

	g_string_append(line, title);
	/* The line of Python or Java says more than the native calls in between. */
	if (script) {
		g_autofree char *script_title = frame_title(script);

		g_string_append_printf(line, " under %s", script_title);
		shown++;
	}
	for (unsigned i = (script ? script - frames : site_caller(site)) + 1;
	     i < site->frames->len && shown < TITLE_CALLERS && !is_main(&frames[i - 1]); i++) {
		g_autofree char *name = frame_name(&frames[i]);

		if (!frames[i].wrapper) {
			g_string_append_printf(line, " < %s", name);
			shown++;
		}
	}
}

static struct sites_table table_for(GString *out, const struct sites *sites, unsigned columns)
{
	struct sites_table table = {
		{ out, (int)columns, WIDTHS },
		{ [LIVE] = true,
		  [ERROR] = true,
		  [AGE] = !figure_known(sites->inferred_peak_bytes) },
		sites->since_attach,
		sites->mappings_since_attach,
	};

	for (unsigned i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		table.shown[RESIDENT] |= figure_known(site->resident_bytes);
		table.shown[GROWTH] |= figure_known(site->growth_bytes);
		table.shown[ALLOCATED] |= figure_known(site->allocated_bytes);
	}
	return table;
}

static void write_cells(struct sites_table table, const char *const *cells, const char *title)
{
	g_autoptr(GString) line = g_string_new(NULL);
	int widths[FIGURE_COLUMNS + 1] = { 0 }, count = 0;

	for (enum sites_column column = 0; column < FIGURE_COLUMNS; column++) {
		if (!table.shown[column])
			continue;
		widths[count++] = WIDTHS[column];
		g_string_append_printf(line, "%s\t", cells[column]);
	}
	table.text.widths = widths;
	text_row(table.text, "%s%s", line->str, title);
}

static void write_heading(struct sites_table table)
{
	write_cells(table,
		    (const char *[]){ "LIVE", "ERROR", "RESIDENT", "GROWTH", "ALLOCATED", "AGE" },
		    table.since_attach ? "CALL SITE (since attach)" : "CALL SITE");
}

static void write_row(struct sites_table table, const struct site *site)
{
	g_autoptr(GString) title = g_string_new(NULL);
	g_autofree char *growth = g_strconcat(site->growth_bytes > 0 ? "+" : "",
					      units_bytes(site->growth_bytes).text, NULL);
	struct units_text sampled = site_error_text(site);
	const char *error = site->live_bytes ? "exact" : "-";

	if (sampled.text[0])
		error = sampled.text;
	else if (site->error_bytes && site->kind == SITE_MMAP)
		error = "low";
	if (site->kind == SITE_MMAP)
		g_string_printf(
			title, "[%s%s] ", site_mapping_tag(site),
			table.mappings_since_attach && !table.since_attach ? ", since attach" : "");
	append_title(title, site, table.text.columns);
	write_cells(table,
		    (const char *[]){ units_bytes(site->live_bytes).text, error,
				      units_bytes(site->resident_bytes).text, growth,
				      units_bytes(site->allocated_bytes).text,
				      site->live_bytes ? units_seconds(site->age_s).text : "-" },
		    title->str);
}

unsigned sites_write_table(GString *out, const struct sites *sites, enum sites_order order,
			   unsigned rows, unsigned columns)
{
	g_autoptr(GPtrArray) ranked = leaders(sites, order, rows);
	struct sites_table table = table_for(out, sites, columns);

	if (ranked->len)
		write_heading(table);
	for (unsigned i = 0; i < ranked->len; i++)
		write_row(table, ranked->pdata[i]);
	return ranked->len;
}

static void write_notable(struct text_table table, const struct site *site)
{
	g_autoptr(GString) line = g_string_new(NULL);

	g_string_printf(line, "  %s allocations, %s%s in all: ",
			site->kind == SITE_GIANT ? "Giant" : "Failed",
			site->allocated_bytes >= SITE_MOST_BYTES ? "at least " : "",
			units_bytes(site->allocated_bytes).text);
	append_title(line, site, table.columns);
	text_row(table, "%s", line->str);
}

static void write_leaders(GString *out, const struct sites *sites, unsigned columns)
{
	g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
	struct sites_table table = table_for(out, sites, columns);

	for (enum sites_order order = 0; order < SITES_ORDER_COUNT; order++) {
		g_autoptr(GPtrArray) ranked = leaders(
			sites, order, order == SITES_BY_LIVE ? OVERVIEW_ROWS : OVERVIEW_LEADERS);
		bool labelled = order == SITES_BY_LIVE;

		for (unsigned i = 0; i < ranked->len; i++) {
			if (!g_hash_table_add(shown, ranked->pdata[i]))
				continue;
			if (g_hash_table_size(shown) == 1)
				write_heading(table);
			if (!labelled)
				g_string_append_printf(out, "  by %s:\n", sites_order_name(order));
			labelled = true;
			write_row(table, ranked->pdata[i]);
		}
	}
	if (!sites->sample_bytes && sites_have_mappings(sites))
		text_row(table.text, "  " SITES_NO_HEAP);
	if (figure_known(sites->resident_age_ms))
		text_row(table.text, "  RESIDENT was last measured %s earlier.",
			 units_seconds((double)sites->resident_age_ms / 1e3).text);
}

static void write_moment(GString *out, const char *moment, const struct sites *sites,
			 unsigned columns)
{
	g_autofree char *when =
		sites->time_s < 0 ? g_strdup("before accountd looked")
				  : g_strconcat(units_seconds(sites->time_s).text, " in", NULL);
	/* No profile saw an inferred peak, so its time is not known. */
	g_autofree char *text =
		figure_known(sites->inferred_peak_bytes)
			? g_strdup_printf("Call sites %s, inferred from each site's own peak:",
					  moment)
			: g_strdup_printf("Call sites %s (%s):", moment, when);

	text_wrap(out, "", text, (int)columns);
}

void sites_write_overview(GString *out, const struct sites *sites, const struct sites *peak,
			  struct sites_style style, unsigned columns)
{
	int64_t live_bytes = sites_live_bytes(sites);
	int64_t fall_bytes = peak ? sites_live_bytes(peak) - live_bytes : 0;
	bool peak_leads = !style.chosen_moment && fall_bytes > MAX(live_bytes, NOTABLE_FALL_BYTES);
	const struct sites *leading = peak_leads ? peak : sites;

	if (peak_leads || style.chosen_moment)
		write_moment(out,
			     peak && peak->time_s == leading->time_s ? "at the peak"
								     : "at that moment",
			     leading, columns);
	write_leaders(out, leading, columns);
	if (peak_leads && live_bytes) {
		write_moment(out, "at the end", sites, columns);
		sites_write_table(out, sites, SITES_BY_LIVE, OVERVIEW_ROWS, columns);
	}
	for (unsigned i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->kind == SITE_GIANT || site->kind == SITE_FAILED)
			write_notable((struct text_table){ out, (int)columns, WIDTHS }, site);
	}
	sites_write_stacks(out, leading, style.whole_stacks);
}

void sites_write_stacks(GString *out, const struct sites *sites, int64_t count)
{
	for (unsigned i = 0; i < sites->list->len && count > 0; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->live_bytes <= 0 || !site->frames->len)
			continue;
		g_string_append_printf(out, "\nStack with %s live\n", site_live_text(site).text);
		site_write_stack(out, site, "  ", SITE_WHOLE_STACK);
		count--;
	}
}

static bool has_any(const char *text, const char *const *parts, bool at_start)
{
	for (; text && *parts; parts++) {
		if (at_start ? g_str_has_prefix(text, *parts) : strstr(text, *parts) != NULL)
			return true;
	}
	return false;
}

/* A test harness, an iterator's adapters or a thread's start, which every stack there has. */
static bool is_scaffolding(const struct frame *frame)
{
	static const char *const functions[] = {
		"core::iter::",
		"core::ops::function::",
		"core::panic::",
		"std::panic",
		"std::rt::",
		"std::sys::",
		"std::sys_common::",
		"std::thread::",
		"test::run_test",
		"test::__rust_begin",
		"test::types::",
		"test::assert_test_result",
		"__rust_try",
		"testing::",
		"Catch::",
		"doctest::",
		"boost::unit_test::",
		"std::__invoke",
		"std::_Function_handler",
		"std::function<",
		NULL,
	};
	static const char *const files[] = {
		"/library/core/src/iter/",
		"/library/core/src/ops/function.rs",
		"/library/test/",
		"/library/core/src/panic/",
		"/library/std/src/panic",
		"/library/std/src/thread/",
		"/library/std/src/sys",
		"/_pytest/",
		"/pluggy/",
		"/pytest_accountd.py",
		"/unittest/",
		NULL,
	};
	const char *function = frame->function;

	return has_any(function && *function == '<' ? function + 1 : function, functions, true) ||
	       (function && (strstr(function, " as core::iter::") ||
			     strstr(function, " as core::ops::function::"))) ||
	       has_any(frame->file, files, false);
}

/* Wrappers that lie between such frames count too. */
static unsigned count_scaffolding(const struct site *site, unsigned first)
{
	unsigned count = 0;

	for (unsigned i = first; i < site->frames->len; i++) {
		const struct frame *frame = &g_array_index(site->frames, struct frame, i);

		if (is_scaffolding(frame))
			count = i + 1 - first;
		else if (!frame->wrapper)
			break;
	}
	return count;
}

static void write_frame(GString *out, const struct frame *frame, const char *indent)
{
	g_autofree char *title = frame_full_title(frame);

	g_string_append_printf(out, "%s%s", indent, title);
	if (!frame->function && frame->build_id)
		g_string_append_printf(out, " (build id %s)", frame->build_id);
	g_string_append_c(out, '\n');
}

void site_write_stack(GString *out, const struct site *site, const char *indent,
		      unsigned max_frames)
{
	bool whole = max_frames == SITE_WHOLE_STACK;
	unsigned first = whole ? 0 : site_caller(site), count = site->frames->len;

	if (!count) {
		g_autofree char *title = site_title(site);

		g_string_append_printf(out, "%s%s\n", indent, title);
	}
	for (unsigned i = first, shown = 0; i < count; i++) {
		const struct frame *frame = &g_array_index(site->frames, struct frame, i);
		unsigned folded = whole || i == first ? 0 : count_scaffolding(site, i);

		/* An interpreter's main() is not among the frames. */
		if (!whole && i > first && frame->function &&
		    g_str_has_prefix(frame->function, "__libc_start_"))
			return;
		if (folded > 1) {
			g_string_append_printf(out, "%s… %u frames of a harness or an iterator\n",
					       indent, folded);
			i += folded - 1;
			continue;
		}
		if (!whole && shown++ == max_frames) {
			g_string_append_printf(out, "%s… %u more frame%s\n", indent, count - i,
					       count - i == 1 ? "" : "s");
			return;
		}
		write_frame(out, frame, indent);
		if (!whole && is_main(frame))
			return;
	}
	if (site_is_cut(site))
		g_string_append_printf(out, "%s… the frames beyond these were not recorded\n",
				       indent);
}
