#include "outputs/terminal/view.h"

#include <math.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/outfile.h"
#include "base/units.h"
#include "outputs/ledger/ledger_text.h"
#include "outputs/terminal/answer.h"
#include "outputs/terminal/closing.h"
#include "outputs/terminal/group_text.h"
#include "outputs/terminal/panel.h"
#include "outputs/terminal/screen.h"

static const double FRAME_PERIOD_S = 0.09;
static const double SHARED_DELAY_S = 1; /* a short or interactive program never sees a footer */
enum { LISTED_DESCENDANTS = 3, MAX_COLUMNS = 120, DETAIL_ROWS = 16, BACKLOG_BYTES = 1 << 20 };

struct live_view {
	struct sink sink;
	struct view_options options;
	bool live;
	struct outqueue *queue;
	int64_t dropped_readings; /* whose plain lines found the queue full */
	struct screen screen;
	struct closing *closing;
	struct group
		*group; /* the latest of one that the user named, which stands for its processes */
	GHashTable *told; /* a process's id to the causes that its plain lines have told, as bits */
	double due_s;
	bool command_ended;
	bool said_orphans;
};

static int by_size(const void *a, const void *b)
{
	const struct process *first = *(struct process *const *)a,
			     *second = *(struct process *const *)b;
	figure first_bytes = MAX(first->now.balance_bytes, first->now.rss_anon_bytes);
	figure second_bytes = MAX(second->now.balance_bytes, second->now.rss_anon_bytes);

	return (first_bytes < second_bytes) - (first_bytes > second_bytes);
}

static void append_panel(GString *out, const struct process *process, struct screen_size size,
			 const char *lead)
{
	g_string_append(out, lead);
	panel_append_title(out, process);
	g_string_append_c(out, '\n');
	if (size.rows < DETAIL_ROWS) {
		answer_append(out, answer_of(process), ANSWER_BRIEF, size.columns);
		panel_append_figures(out, process, size.columns, true);
		answer_append_warnings(out, process, size.columns);
		return;
	}
	answer_append(out, answer_of(process), ANSWER_COMPACT, size.columns);
	answer_append_warnings(out, process, size.columns);
	g_string_append_c(out, '\n');
	panel_append_figures(out, process, size.columns, true);
	g_string_append_c(out, '\n');
	ledger_text_compact(out, process, size.columns);
}

static void draw(struct live_view *view, GPtrArray *processes)
{
	struct screen_size size = screen_measure(&view->screen);
	struct screen_size each = { size.rows, MIN(size.columns, MAX_COLUMNS) };
	g_autoptr(GString) text = g_string_new(NULL);

	if (!size.rows)
		return;
	if (view->group) {
		group_text_append(text, "", view->group, each.columns);
		screen_draw(&view->screen, text->str, size);
		return;
	}
	if (view->options.shared) {
		g_autofree char *lead = processes->len == 1
						? g_strdup("── ")
						: g_strdup_printf("── largest of %s: ",
								  units_count(processes->len).text);

		g_ptr_array_sort(processes, by_size);
		append_panel(text, processes->pdata[0], each, lead);
	}
	each.rows /= (int)processes->len;
	for (guint i = 0; !view->options.shared && i < processes->len; i++)
		append_panel(text, processes->pdata[i], each, i ? "\n" : "");
	screen_draw(&view->screen, text->str, size);
}

/* A log that is never closed has no summary, so each cause is told when it is first found. */
static void append_new_findings(GString *out, struct live_view *view, const struct process *process)
{
	G_STATIC_ASSERT(FINDING_CAUSES <= 32);
	void *id = GSIZE_TO_POINTER(process->id);
	unsigned told = GPOINTER_TO_UINT(g_hash_table_lookup(view->told, id)), found = 0;

	for (guint i = 0; i < process->findings->len; i++) {
		const struct finding *finding =
			&g_array_index(process->findings, struct finding, i);

		found |= 1U << finding->cause;
		if (!(told & 1U << finding->cause))
			answer_append_finding(out, "Found:   ", finding,
					      outfile_columns(view->options.out));
	}
	if (found & ~told)
		g_hash_table_insert(view->told, id, GUINT_TO_POINTER(told | found));
}

static void print_lines(struct live_view *view, GPtrArray *processes)
{
	g_autoptr(GString) text = g_string_new(NULL);
	guint descendants = 0;

	if (view->options.shared)
		g_ptr_array_sort(processes, by_size);
	if (view->group)
		group_text_append_line(text, view->group);
	for (guint i = 0; !view->group && i < processes->len; i++) {
		const struct process *process = processes->pdata[i];

		if (!process_is_principal(process) && descendants++ >= LISTED_DESCENDANTS)
			continue;
		panel_append_line(text, process);
		append_new_findings(text, view, process);
	}
	if (descendants > LISTED_DESCENDANTS)
		g_string_append_printf(text, "%9sand %s smaller processes\n", "",
				       units_count(descendants - LISTED_DESCENDANTS).text);
	view->dropped_readings += !outqueue_write(view->queue, text->str);
}

static void view_tick(struct sink *sink, const GPtrArray *running)
{
	struct live_view *view = (struct live_view *)sink;
	double period_s = view->live ? FRAME_PERIOD_S : view->options.line_period_s;

	/* Asked at every interval, so that the footer goes as soon as the terminal is wanted. */
	if (view->live)
		screen_measure(&view->screen);
	if ((!running->len && !view->group) || clock_now_s() < view->due_s)
		return;
	/* A terminal that is behind, or stopped by Ctrl-S, has no use for stale frames. */
	if (view->live && !outqueue_is_idle(view->queue))
		return;
	view->due_s = MAX(view->due_s + period_s, clock_now_s());

	g_autoptr(GPtrArray) processes = g_ptr_array_new();

	g_ptr_array_extend(processes, (GPtrArray *)running, NULL, NULL);
	if (view->command_ended && !view->said_orphans) {
		view->said_orphans = true;
		diag_print("accountd: ", "the command has ended, but not all of its descendants; "
					 "Ctrl-C stops watching and leaves them running");
	}
	if (view->live)
		draw(view, processes);
	else
		print_lines(view, processes);
}

static void view_group(struct sink *sink, const struct group *group)
{
	struct live_view *view = (struct live_view *)sink;

	if (group->ended) {
		closing_set_group(view->closing, group);
	} else if (!group->implied) {
		group_free(view->group);
		view->group = group_copy(group);
	}
}

static void view_ended(struct sink *sink, struct process *process)
{
	struct live_view *view = (struct live_view *)sink;

	view->command_ended |= process->role == ROLE_LAUNCHED;
	g_hash_table_remove(view->told, GSIZE_TO_POINTER(process->id));
	closing_add(view->closing, process);
}

static int view_close(struct sink *sink)
{
	struct live_view *view = (struct live_view *)sink;
	g_autoptr(GString) text = g_string_new(NULL);

	outqueue_set_limit(view->queue, SIZE_MAX);
	screen_erase(&view->screen);
	closing_append(text, view->closing, view->options.shared ? "accountd: " : "",
		       outfile_columns(view->options.out));
	if (text->len) {
		g_string_prepend(text, view->options.shared || !view->live ? "\n" : "");
		outqueue_write(view->queue, text->str);
	}
	/* Nothing is measured any more, so the answer waits for its reader. One that has gone, as
	 * head does, is no failure. */
	outqueue_close(view->queue, INFINITY, NULL);
	if (view->dropped_readings)
		diag_warning("the lines of %s readings were dropped, as they were not read in time",
			     units_count(view->dropped_readings).text);
	closing_free(view->closing);
	group_free(view->group);
	g_hash_table_unref(view->told);
	g_free(view);
	return 0;
}

struct sink *view_sink_open(struct view_options options)
{
	struct live_view *view = g_new0(struct live_view, 1);

	view->sink = (struct sink){
		.tick = view_tick, .group = view_group, .ended = view_ended, .close = view_close
	};
	view->options = options;
	view->live = !options.plain && outfile_is_screen(options.out);
	view->queue = outqueue_new(fileno(options.out), BACKLOG_BYTES);
	view->screen = (struct screen){ .out = options.out,
					.queue = view->queue,
					.footer = options.shared };
	view->closing = closing_new((struct sites_style){ .whole_stacks = options.whole_stacks });
	view->told = g_hash_table_new(NULL, NULL);
	view->due_s = clock_now_s();
	if (options.shared)
		view->due_s += view->live ? SHARED_DELAY_S : options.line_period_s;
	return &view->sink;
}
