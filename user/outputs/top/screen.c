#include <string.h>

#include "base/units.h"
#include "outputs/terminal/answer.h"
#include "outputs/terminal/panel.h"
#include "outputs/top/state.h"
#include "outputs/top/table.h"
#include "outputs/top/terminal.h"
#include "outputs/top/top.h"

enum { MAX_HEADLINES = 3 };

struct top_screen {
	struct sink sink;
	struct collector *collector;
	struct host *host;
	struct top_terminal *terminal;
	struct top_state state;
};

/* Drops hints from the middle, so that the first and the way out remain on a narrow screen. */
static void draw_keys(const char *const *hints, const char *last)
{
	g_autoptr(GString) line = g_string_new(NULL);

	for (; *hints && line->len + strlen(*hints) + strlen(last) + 3 <= (size_t)COLS; hints++)
		g_string_append_printf(line, " %s ", *hints);
	g_string_append_printf(line, " %s", last);
	top_terminal_line(LINES - 1, TOP_STYLE_BAR, line->str);
}

static char *describe_view(const struct top_state *state)
{
	const struct top_view *view = &state->view;
	g_autofree char *legend = top_table_legend(&state->rows->total);
	GString *text = g_string_new(NULL);

	g_string_printf(text, "by %s%s", top_column_names[view->sort],
			view->reverse ? ", reversed" : "");
	if (view->grouping != TOP_UNGROUPED)
		g_string_append_printf(text, ", grouped by %s", top_grouping_names[view->grouping]);
	if (view->measured_only)
		g_string_append(text, ", measured only");
	if (state->filter->len)
		g_string_append_printf(text, ", filter '%s'", state->filter->str);
	if (view->measured_only || state->filter->len)
		g_string_append_printf(text, ": %u shown", state->rows->matched);
	g_string_append_printf(text, "    %s", legend);
	return g_string_free(text, FALSE);
}

/* The worst problems, a line each, in at most a sixth of the screen. Returns the next line. */
static int draw_problems(int y, const GPtrArray *problems)
{
	guint shown = MIN(problems->len, (guint)MIN(LINES / 6, MAX_HEADLINES));

	for (guint i = 0; i < shown; i++) {
		g_autofree char *headline = answer_headline(problems->pdata[i]);

		top_terminal_line(y++, TOP_STYLE_NOTICE, headline);
	}
	return y;
}

/* Returns how many lines it took. */
static int draw_summary(const struct top_screen *screen)
{
	const struct top_rows *rows = screen->state.rows;
	const char *limitation = host_limitation(screen->host);
	g_autofree char *view = describe_view(&screen->state);
	g_autofree char *title = g_strdup_printf(
		"accountd top: %s processes, %s measured; PSS %s%s, balance %s",
		units_count(rows->process_count).text, units_count(rows->total.measured).text,
		rows->total.pss_at_most ? "under " : "",
		units_bytes(rows->total.values[TOP_PSS]).text,
		units_bytes(rows->total.values[TOP_BALANCE]).text);
	int y = 0;

	top_terminal_line(y++, TOP_STYLE_TITLE, title);
	y = draw_problems(y, rows->problems);
	top_terminal_line(y++, TOP_STYLE_PLAIN, view);
	if (limitation)
		top_terminal_line(y++, TOP_STYLE_NOTICE, limitation);
	else if (rows->process_count && !rows->total.measured)
		top_terminal_line(y++, TOP_STYLE_NOTICE,
				  "for a balance, preload libaccountd.so or choose with --match");
	return y;
}

static void draw_row(int y, const struct top_layout *layout, const struct top_row *row,
		     bool is_selected)
{
	g_autofree char *line = top_table_line(layout, row);
	figure verdict = row->values[TOP_VERDICT];

	if (is_selected) {
		top_terminal_line(y, TOP_STYLE_SELECTED, line);
		return;
	}
	top_terminal_line(y, row->members ? TOP_STYLE_TITLE : TOP_STYLE_PLAIN, line);
	if (verdict > VERDICT_STEADY && layout->width[TOP_VERDICT])
		top_terminal_restyle(y, layout->start[TOP_VERDICT], layout->width[TOP_VERDICT],
				     verdict == VERDICT_HEAP_GROWTH ? TOP_STYLE_ALARM
								    : TOP_STYLE_NOTICE);
}

static void draw_list(struct top_screen *screen)
{
	struct top_state *state = &screen->state;
	const GPtrArray *lines = state->rows->lines;
	struct top_layout layout = top_table_layout(&state->view, COLS);
	g_autofree char *heading = top_table_line(&layout, NULL);
	int y = LINES >= 8 ? draw_summary(screen) : 0;

	top_terminal_line(y, TOP_STYLE_BAR, heading);
	if (layout.width[state->view.sort])
		top_terminal_restyle(y, layout.start[state->view.sort],
				     layout.width[state->view.sort], TOP_STYLE_SORTED);
	y++;

	state->page_lines = MAX(1, LINES - 1 - y);
	state->first_line = MAX(0, MIN(state->first_line, (int)lines->len - state->page_lines));
	state->first_line =
		CLAMP(state->first_line, state->cursor - state->page_lines + 1, state->cursor);
	for (int i = state->first_line; i < (int)lines->len && y < LINES - 1; i++)
		draw_row(y++, &layout, lines->pdata[i], i == state->cursor);
	if (!lines->len && state->rows->process_count)
		top_terminal_line(y, TOP_STYLE_PLAIN, "No process matches.");

	if (state->typing) {
		g_autofree char *prompt =
			g_strdup_printf(" filter: %s_   Enter keep  Esc clear", state->filter->str);

		top_terminal_line(LINES - 1, TOP_STYLE_BAR, prompt);
	} else {
		draw_keys((const char *[]){ "Enter open", "/ filter", "<> sort", "g group",
					    "r reverse", "a measured", NULL },
			  "? help  q quit");
	}
}

/* A title that stays, over lines that scroll. */
static void draw_text(struct top_state *state, const char *title, const char *text,
		      const char *const *hints)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	int count = (int)g_strv_length(lines) - 1;

	state->page_lines = MAX(1, LINES - 2);
	state->text_line = MAX(0, MIN(state->text_line, count - state->page_lines));
	top_terminal_line(0, TOP_STYLE_BAR, title);
	for (int i = state->text_line, y = 1; i < count && y < LINES - 1; i++, y++) {
		top_terminal_line(y, TOP_STYLE_PLAIN, lines[i]);
		/* A section's first phrase is its heading. */
		if (lines[i][0] != ' ' && (i == 0 || !lines[i - 1][0]))
			top_terminal_restyle(y, 0, (int)strcspn(lines[i], ".,"), TOP_STYLE_TITLE);
	}
	draw_keys(hints, state->text_line + state->page_lines < count ? "Esc back  (more below)"
								      : "Esc back");
}

static void draw_process(struct top_screen *screen)
{
	struct top_state *state = &screen->state;
	g_autoptr(GString) title = g_string_new(" ");
	g_autoptr(GString) text = g_string_new(NULL);

	panel_append_title(title, state->opened);
	state->detail.whole_stacks = state->view.whole_stacks;
	top_detail_append(text, state->opened, &state->detail, COLS, LINES);
	draw_text(state, title->str, text->str,
		  (const char *[]){ "Up Down scroll", "s order sites", "t stacks", NULL });
}

static void draw(void *context)
{
	struct top_screen *screen = context;

	if (screen->state.helping)
		draw_text(&screen->state, " accountd top: keys", top_state_help,
			  (const char *[]){ "Up Down scroll", NULL });
	else if (screen->state.opened)
		draw_process(screen);
	else
		draw_list(screen);
}

static void on_key(void *context, int key)
{
	struct top_screen *screen = context;

	top_state_press(&screen->state, key);

	const struct process *opened = screen->state.opened;

	host_inspect(screen->host, opened && opened->state == PROCESS_RUNNING ? opened->pid : 0);
	if (screen->state.quitting)
		collector_stop(screen->collector);
}

static void on_tick(struct sink *sink, const GPtrArray *processes)
{
	struct top_screen *screen = (struct top_screen *)sink;

	top_state_update(&screen->state, processes);
	top_terminal_redraw(screen->terminal);
}

static int screen_close(struct sink *sink)
{
	struct top_screen *screen = (struct top_screen *)sink;

	top_terminal_close(screen->terminal);
	top_state_clear(&screen->state);
	g_free(screen);
	return 0;
}

struct sink *top_screen_open(struct collector *collector, struct host *host,
			     const struct top_view *view)
{
	struct top_screen *screen = g_new(struct top_screen, 1);

	*screen = (struct top_screen){
		.sink = { .tick = on_tick, .close = screen_close },
		.collector = collector,
		.host = host,
		.terminal = top_terminal_open(on_key, draw, screen),
	};
	if (!screen->terminal) {
		g_free(screen);
		return NULL;
	}
	top_state_init(&screen->state, view);
	return &screen->sink;
}
