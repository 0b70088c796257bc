#include "outputs/top/table.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum { EXACT_WIDTH = 13, INDENT = 2, MIN_CGROUP_WIDTH = 12 };

static const int widths[TOP_COLUMN_COUNT] = {
	[TOP_PID] = 7,	  [TOP_SOURCE] = 6,
	[TOP_RSS] = 6,	  [TOP_BALANCE] = 7,
	[TOP_GAP] = 6,	  [TOP_RESERVED] = 8,
	[TOP_GROWTH] = 8, [TOP_VERDICT] = 15,
	[TOP_NAME] = 15,  [TOP_CGROUP] = MIN_CGROUP_WIDTH,
};

static bool is_size(enum top_column column)
{
	return column >= TOP_RSS && column <= TOP_GROWTH;
}

static int place_columns(struct top_layout *layout)
{
	int at = 0;

	for (enum top_column column = 0; column < TOP_COLUMN_COUNT; column++) {
		/* The first column that is aligned left stands further from the figures. */
		at += column == TOP_VERDICT;
		layout->start[column] = at;
		at += layout->width[column] + (layout->width[column] > 0);
	}
	return at - 1;
}

struct top_layout top_table_layout(const struct top_view *view, int columns)
{
	static const enum top_column least_needed[] = {
		TOP_CGROUP, TOP_SOURCE, TOP_RESERVED, TOP_GAP, TOP_VERDICT, TOP_GROWTH, TOP_BALANCE,
	};
	struct top_layout layout = {
		.columns = columns,
		.exact = view->exact,
		.grouped = view->grouping != TOP_UNGROUPED,
	};

	for (enum top_column column = 0; column < TOP_COLUMN_COUNT; column++)
		layout.width[column] =
			view->exact && is_size(column) ? EXACT_WIDTH : widths[column];
	if (view->grouping == TOP_BY_CGROUP)
		layout.width[TOP_CGROUP] = 0;
	if (layout.grouped)
		layout.width[TOP_NAME] += INDENT;
	for (size_t i = 0; place_columns(&layout) > columns && columns; i++) {
		if (i == G_N_ELEMENTS(least_needed))
			break;
		if (least_needed[i] != view->sort)
			layout.width[least_needed[i]] = 0;
	}
	return layout;
}

/* One word, so that a script can split the line: 1.50G, which is also how an option takes it. */
static char *size_cell(const char *sign, figure bytes, bool exact)
{
	struct units_text size = units_bytes(bytes);
	char *space = strchr(size.text, ' ');

	if (!space)
		return g_strdup(size.text);
	if (exact)
		return g_strdup_printf("%s%" PRId64, sign, bytes);
	*space = '\0';
	return g_strdup_printf("%s%s%c", sign, size.text, space[1]);
}

static const char *balance_sign(const struct top_row *row)
{
	return row->partial	   ? "!"
	       : row->since_attach ? "^"
	       : row->error_bytes  ? "?"
	       : row->rounded	   ? "~"
				   : "";
}

static char *cell(const struct top_layout *layout, const struct top_row *row,
		  enum top_column column)
{
	if (!row)
		return column == TOP_GROWTH ? g_strdup("GROWTH/s")
					    : g_ascii_strup(top_column_names[column], -1);
	switch (column) {
	case TOP_PID:
		if (row->members)
			return g_strdup_printf("%c[%u]", row->folded ? '+' : '-',
					       row->members->len);
		return g_strdup_printf("%d", row->process->pid);
	case TOP_SOURCE:
		if (row->members)
			return g_strdup_printf("%u/%u", row->measured, row->members->len);
		return g_strdup(source_names[row->process->source]);
	case TOP_VERDICT:
		return g_strdup(row->values[column] == VERDICT_UNKNOWN
					? "-"
					: verdict_names[row->values[column]]);
	case TOP_NAME:
		return g_strdup_printf("%*s%s", layout->grouped && !row->members ? INDENT : 0, "",
				       row->name);
	case TOP_CGROUP:
		return g_strdup(row->cgroup ? row->cgroup : "");
	default:
		return size_cell(column == TOP_BALANCE ? balance_sign(row) : "",
				 row->values[column], layout->exact);
	}
}

char *top_table_line(const struct top_layout *layout, const struct top_row *row)
{
	g_autoptr(GString) cells = g_string_new(NULL);
	int shown[TOP_COLUMN_COUNT + 1] = { 0 }, *width = shown;
	struct text_table table = { g_string_new(NULL), 0, shown };

	for (enum top_column column = 0; column < TOP_COLUMN_COUNT; column++) {
		if (!layout->width[column])
			continue;

		g_autofree char *whole = cell(layout, row, column);
		const char *text = whole;
		int room = layout->columns - layout->start[column], gap = column == TOP_VERDICT;

		/* The end of a cgroup's path is the part that tells it from the others. */
		if (column >= TOP_NAME && text[0] == '/' && room > 2 && text_width(text) > room) {
			g_string_append(cells, "..");
			text = text_fit(text, text_width(text) - (room - 2));
		}
		g_string_append_printf(cells, "%*s%s\t", gap, "", text);
		*width++ = (column == TOP_PID || is_size(column) ? 1 : -1) *
			   (layout->width[column] + gap);
	}
	text_row(table, "%s", cells->str);
	return g_strchomp(g_string_free(table.out, FALSE));
}

char *top_table_legend(const struct top_row *row)
{
	g_autofree char *estimate =
		g_strdup_printf("? estimate, +/- %s in all  ", units_bytes(row->error_bytes).text);

	return g_strchomp(g_strconcat(row->error_bytes ? estimate : "",
				      row->rounded ? "~ allocator's rounded sizes  " : "",
				      row->since_attach ? "^ net since probes attached  " : "",
				      row->partial ? "! partial" : "", NULL));
}
