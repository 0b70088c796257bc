#include "outputs/report/overview.h"

#include <math.h>

#include "base/diag.h"
#include "base/units.h"
#include "model/growth.h"
#include "outputs/terminal/answer.h"
#include "recording/recording.h"

/* Balance minus reserved grows if its floor rises by both of these over the later half. */
static const double MIN_RISE_BYTES = 256 * 1024, MIN_RISE_OF_PEAK = 0.05;

static figure size_of(const struct process *process)
{
	const struct reading *now = &process->now;
	figure heap_bytes = MAX(now->peak_balance_bytes, now->allocator_bytes);

	return MAX(now->peak_rss_bytes, heap_bytes);
}

static int by_interest(const void *left, const void *right, void *pid)
{
	const struct process *a = *(struct process *const *)left;
	const struct process *b = *(struct process *const *)right;
	pid_t chosen = *(pid_t *)pid;

	if (chosen && (a->pid == chosen) != (b->pid == chosen))
		return a->pid == chosen ? -1 : 1;
	if (answer_is_problem(a) != answer_is_problem(b))
		return answer_is_problem(a) ? -1 : 1;
	return (size_of(a) < size_of(b)) - (size_of(a) > size_of(b));
}

GPtrArray *overview_rank(const struct recording *recording, pid_t pid)
{
	GPtrArray *ranked = g_ptr_array_copy(recording->processes, NULL, NULL);

	g_ptr_array_sort_with_data(ranked, by_interest, &pid);
	if (!pid || ((const struct process *)ranked->pdata[0])->pid == pid)
		return ranked;
	diag_error("the recording has no process %d", pid);
	diag_hint("'accountd report FILE --summary -' lists its processes");
	g_ptr_array_unref(ranked);
	return NULL;
}

char *overview_headline(const struct process *process)
{
	const struct reading *now = &process->now;
	const struct {
		const char *name;
		figure bytes;
	} figures[] = {
		{ source_is_since_attach(process->source) ? "the net since attach"
		  : process_is_estimated(process)	  ? "the estimated balance"
							  : "the balance",
		  now->peak_balance_bytes },
		{ "RSS", now->peak_rss_bytes },
		{ "balance minus reserved", process->peak_unreserved_bytes },
	};

	if (process->verdict.kind != VERDICT_UNKNOWN ||
	    findings_find(process->findings, FINDING_OOM_KILL))
		return g_strdup(process->verdict.finding);

	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
		if (figure_known(figures[i].bytes))
			g_string_append_printf(text,
					       text->len ? ", and %s at %s" : "%s peaked at %s",
					       figures[i].name, units_bytes(figures[i].bytes).text);
		if (i == 0 && (process_is_estimated(process) || process_peak_error_bytes(process)))
			g_string_append_printf(text, " +/- %s",
					       units_bytes(process_peak_error_bytes(process)).text);
	}
	if (text->len) {
		text->str[0] = g_ascii_toupper(text->str[0]);
		g_string_append(text, ". ");
	}
	g_string_append(text, process->verdict.finding);
	if (!text->len)
		g_string_append(text, "There is no verdict.");
	return g_strchomp(g_string_free(text, FALSE));
}

char *overview_earlier(struct recording *recording, const struct process *process)
{
	struct store_query query = store_select(recording->store, &table_events, TABLE_SELECT_OWNED,
						(int64_t)process->id);
	struct event_row event;
	char *text = NULL;

	while (!answer_is_problem(process) && query_next(&query, &event)) {
		if (event.kind == EVENT_VERDICT && event.text &&
		    !g_str_has_prefix(event.text, verdict_names[VERDICT_STEADY])) {
			g_free(text);
			text = g_strdup_printf("At %s it was %s", units_seconds(event.time_s).text,
					       event.text);
		}
		g_free(event.text);
	}
	return text;
}

/* Of the excess alone: a reservation that shrinks toward the balance is no growth. */
static struct growth excess_growth(const struct series *history, figure peak_bytes)
{
	struct series excess = *history;
	g_autofree struct series_point *points =
		g_memdup2(history->points, history->count * sizeof(*points));

	for (size_t i = 0; i < excess.count; i++) {
		points[i].low = MAX(points[i].low, 0);
		points[i].high = MAX(points[i].high, 0);
	}
	excess.points = points;
	return growth_ongoing(
		&excess, (struct growth_query){
				 .min_bytes = (int64_t)MAX(
					 MIN_RISE_BYTES, MIN_RISE_OF_PEAK * (double)peak_bytes) });
}

char *overview_headroom(const struct process *process)
{
	const struct series *history = &process->unreserved_history;
	figure peak_bytes = process->peak_unreserved_bytes;

	if (!figure_known(peak_bytes) || !history->count)
		return NULL;

	GString *text = g_string_new(NULL);
	struct growth growth = excess_growth(history, peak_bytes);
	bool judged = growth.state != GROWTH_UNKNOWN, grows = growth.state == GROWTH_ONGOING;

	g_string_append_printf(text, "Balance minus reserved peaked at %s, %s in, and ",
			       units_bytes(peak_bytes).text,
			       units_seconds(process->peak_unreserved_time_s).text);
	if (grows)
		g_string_append_printf(
			text, "is growing by %s/min.",
			units_bytes(llround(MIN(growth.bytes_per_s * 60, 0x1p62))).text);
	else
		g_string_append(text, judged ? "is not growing."
					     : "has too few readings to show a trend.");
	if (process_has_external_pool(process))
		g_string_append(text, " Do not size a headroom by that: a --pool command sees only "
				      "some moments, and its source may lag.");
	else if (peak_bytes <= 0)
		g_string_append(text, " The reservations covered the run with no headroom.");
	else
		g_string_append_printf(
			text,
			" A headroom of %s above the reservations would have covered "
			"the run%s.",
			units_bytes(peak_bytes).text, grows ? ", but not a longer one" : "");
	return g_string_free(text, FALSE);
}
