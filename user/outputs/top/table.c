#include "outputs/top/table.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum {
	EXACT_WIDTH = 13,
	INDENT = 2,
	MIN_CGROUP_WIDTH = 12,
	WIDE_CGROUP_WIDTH = 32,
	MIN_TITLE_WIDTH = 24
};

static const int widths[TOP_COLUMN_COUNT] = {
	[TOP_PID] = 7,	  [TOP_SOURCE] = 6,
	[TOP_RSS] = 6,	  [TOP_BALANCE] = 7,
	[TOP_GAP] = 6,	  [TOP_RESERVED] = 8,
	[TOP_GROWTH] = 8, [TOP_VERDICT] = 15,
	[TOP_NAME] = 15,  [TOP_CGROUP] = MIN_CGROUP_WIDTH,
	[TOP_PSS] = 7,	  [TOP_CHARGED] = 7,
	[TOP_LIMIT] = 6,  [TOP_TITLE] = MIN_TITLE_WIDTH,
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
		TOP_SOURCE,  TOP_RESERVED, TOP_GAP,    TOP_LIMIT,
		TOP_CHARGED, TOP_VERDICT,  TOP_GROWTH, TOP_BALANCE,
	};
	struct top_layout layout = {
		.columns = columns,
		.exact = view->exact,
		.grouped = view->grouping != TOP_UNGROUPED,
	};

	for (enum top_column column = 0; column < TOP_COLUMN_COUNT; column++)
		layout.width[column] =
			view->exact && is_size(column) ? EXACT_WIDTH : widths[column];
	if (!layout.grouped && view->sort != TOP_PSS)
		layout.width[TOP_PSS] = 0;
	if (view->grouping != TOP_BY_CGROUP && view->grouping != TOP_BY_CONTAINER)
		layout.width[TOP_CHARGED] = layout.width[TOP_LIMIT] = 0;
	if (layout.grouped)
		layout.width[TOP_NAME] += INDENT;
	layout.width[TOP_CGROUP] = view->grouping == TOP_BY_CGROUP ? 0 : WIDE_CGROUP_WIDTH;
	/* Without room for all three, the title is worth most, and takes the place of the name. */
	if (columns && place_columns(&layout) > columns) {
		layout.width[TOP_TITLE] = 0;
		layout.width[TOP_CGROUP] = view->sort == TOP_CGROUP ? MIN_CGROUP_WIDTH : 0;
		layout.name_is_title = !layout.width[TOP_CGROUP];
	}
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

/* The command line less its program's folder, after the name unless it begins with that. */
static char *title_of(const struct process *process)
{
	const char *title = process->cmdline;

	if (!title)
		return g_strdup(process->comm);
	for (const char *at = title; *at && *at != ' '; at++)
		title = *at == '/' ? at + 1 : title;
	return g_str_has_prefix(title, process->comm)
		       ? g_strdup(title)
		       : g_strdup_printf("%s (%s)", process->comm, title);
}

static char *name_cell(const struct top_layout *layout, const struct top_row *row)
{
	g_autofree char *title =
		layout->name_is_title && row->process ? title_of(row->process) : NULL;

	return g_strdup_printf("%*s%s", layout->grouped && !row->members ? INDENT : 0, "",
			       title ? title : row->name);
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
		return name_cell(layout, row);
	case TOP_TITLE:
		return g_strdup(row->process && row->process->cmdline ? row->process->cmdline : "");
	case TOP_RSS:
		return size_cell("", row->members ? FIGURE_ABSENT : row->values[column],
				 layout->exact);
	case TOP_PSS:
		return size_cell(row->pss_at_most ? "<" : "", row->values[column], layout->exact);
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

		if (column == TOP_CGROUP && layout->width[TOP_TITLE] && layout->columns)
			room = layout->width[column];
		/* The end of a cgroup's path is the part that tells it from the others. */
		if (column >= TOP_NAME && column != TOP_TITLE && text[0] == '/' && room > 2 &&
		    text_width(text) > room) {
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
				      row->since_attach ? "^ net since attach  " : "",
				      row->partial ? "! partial" : "", NULL));
}
