#include "outputs/sites/table.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum { OVERVIEW_LEADERS = 2, TITLE_CALLERS = 3 };

static const int WIDTHS[] = { 10, 5, 10, 9, 7, 0 };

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

/* Two sites often share a title, and differ only in who called it. */
static void append_title(GString *line, const struct site *site)
{
	const struct frame *frames = (const struct frame *)site->frames->data;
	g_autofree char *title = site_title(site);
	unsigned shown = 0;

	g_string_append(line, title);
	for (unsigned i = site_caller(site) + 1;
	     i < site->frames->len && shown < TITLE_CALLERS && !is_main(&frames[i - 1]); i++) {
		g_autofree char *name = frame_name(&frames[i]);

		if (!frames[i].wrapper) {
			g_string_append_printf(line, " < %s", name);
			shown++;
		}
	}
}

static void write_heading(struct text_table table)
{
	text_row(table, "LIVE\tERROR\tGROWTH\tALLOCATED\tAGE\tCALL SITE");
}

static void write_row(struct text_table table, const struct site *site)
{
	g_autoptr(GString) line = g_string_new(NULL);
	char error[32] = "-";

	if (site->error_bytes && site->live_bytes) {
		double percent = 100.0 * (double)site->error_bytes / (double)site->live_bytes;

		g_snprintf(error, sizeof(error), "±%.0f%%", CLAMP(percent, 1, 999));
	} else if (site->live_bytes) {
		g_strlcpy(error, "exact", sizeof(error));
	}
	append_title(line, site);
	text_row(table, "%s\t%s\t%s%s\t%s\t%s\t%s", units_bytes(site->live_bytes).text, error,
		 site->growth_bytes > 0 ? "+" : "", units_bytes(site->growth_bytes).text,
		 units_bytes(site->allocated_bytes).text,
		 site->live_bytes ? units_seconds(site->age_s).text : "-", line->str);
}

unsigned sites_write_table(GString *out, const struct sites *sites, enum sites_order order,
			   unsigned rows, unsigned columns)
{
	g_autoptr(GPtrArray) ranked = leaders(sites, order, rows);
	struct text_table table = { out, (int)columns, WIDTHS };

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
	append_title(line, site);
	text_row(table, "%s", line->str);
}

void sites_write_overview(GString *out, const struct sites *sites, unsigned rows, unsigned columns)
{
	g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
	struct text_table table = { out, (int)columns, WIDTHS };

	for (enum sites_order order = 0; order < SITES_ORDER_COUNT; order++) {
		g_autoptr(GPtrArray) ranked =
			leaders(sites, order, order == SITES_BY_LIVE ? rows : OVERVIEW_LEADERS);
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
	for (unsigned i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->kind == SITE_GIANT || site->kind == SITE_FAILED)
			write_notable(table, site);
	}
}

void site_write_stack(GString *out, const struct site *site, const char *indent,
		      unsigned max_frames)
{
	unsigned first = site_caller(site);

	if (!site->frames->len) {
		g_autofree char *title = site_title(site);

		g_string_append_printf(out, "%s%s\n", indent, title);
	}
	for (unsigned i = first; i < MIN(site->frames->len, first + max_frames); i++) {
		const struct frame *frame = &g_array_index(site->frames, struct frame, i);
		g_autofree char *title = frame_title(frame);

		g_string_append_printf(out, "%s%s", indent, title);
		if (!frame->function && frame->build_id)
			g_string_append_printf(out, " (build id %s)", frame->build_id);
		g_string_append_c(out, '\n');
		if (is_main(frame))
			break;
	}
}
