#include "outputs/report/annotations.h"

#include "base/text.h"
#include "base/units.h"

/* Keeps every stride-th annotation, and doubles the stride whenever it holds too many. */
struct thinning {
	GArray *kept;
	guint most;
	int64_t stride;
	int64_t seen;
};

static void offer(struct thinning *thinning, double time_s, const char *kind, const char *text)
{
	struct annotation annotation = { .time_s = time_s, .kind = kind };
	GArray *kept = thinning->kept;

	if (thinning->seen++ % thinning->stride)
		return;
	text_copy(annotation.text, sizeof(annotation.text), text ? text : "", -1);
	g_array_append_val(kept, annotation);
	if (kept->len <= thinning->most)
		return;
	for (guint i = 1; 2 * i < kept->len; i++)
		g_array_index(kept, struct annotation, i) =
			g_array_index(kept, struct annotation, 2 * i);
	g_array_set_size(kept, (kept->len + 1) / 2);
	thinning->stride *= 2;
}

static void offer_marks(struct thinning *thinning, struct store *store, int64_t id)
{
	struct store_query query = store_select(store, &table_marks, TABLE_SELECT_OWNED, id);
	struct mark mark;

	while (query_next(&query, &mark)) {
		if (!mark.label[0])
			g_snprintf(mark.label, sizeof(mark.label), "iteration %s",
				   units_count(mark.iteration).text);
		offer(thinning, mark.time_s, "mark", mark.label);
	}
}

static void offer_events(struct thinning *thinning, struct store *store, int64_t id)
{
	static const char *const kinds[] = {
		[EVENT_WARNING] = "warning", [EVENT_EXEC] = "exec", [EVENT_VERDICT] = "verdict"
	};
	struct store_query query = store_select(store, &table_events, TABLE_SELECT_OWNED, id);
	struct event_row event;

	while (query_next(&query, &event)) {
		offer(thinning, event.time_s, kinds[event.kind], event.text);
		g_free(event.text);
	}
}

static void offer_mismatches(struct thinning *thinning, struct store *store, int64_t id)
{
	struct store_query query = store_select(store, &table_audits, TABLE_SELECT_OWNED, id);
	struct audit_row row;

	for (int64_t before = 0; query_next(&query, &row); before = row.audit.mismatched_windows) {
		if (row.audit.mismatched_windows > before)
			offer(thinning, row.time_s, "mismatch", row.audit.detail);
	}
}

static void add_end(GArray *annotations, const struct process *process)
{
	struct annotation end = { process->now.time_s,
				  process->state == PROCESS_KILLED ? "kill" : "exit", "ended" };
	const char *signal = sigabbrev_np(process->end_code);

	if (process->oom_killed == OOM_KILLED)
		end = (struct annotation){ process->now.time_s, "kill", "OOM-killed" };
	else if (process->state == PROCESS_EXITED)
		g_snprintf(end.text, sizeof(end.text), "exit %d", process->end_code);
	else if (process->state == PROCESS_KILLED && signal)
		g_snprintf(end.text, sizeof(end.text), "killed by SIG%s", signal);
	else if (process->state == PROCESS_KILLED)
		g_snprintf(end.text, sizeof(end.text), "killed by signal %d", process->end_code);
	if (process_is_dead(process))
		g_array_append_val(annotations, end);
}

static int by_time(const void *left, const void *right)
{
	const struct annotation *a = left, *b = right;

	return (a->time_s > b->time_s) - (a->time_s < b->time_s);
}

GArray *annotations_load(struct recording *recording, const struct process *process, guint most,
			 int64_t *omitted)
{
	static void (*const kinds[])(struct thinning *, struct store *,
				     int64_t) = { offer_marks, offer_events, offer_mismatches };
	GArray *annotations = g_array_new(FALSE, FALSE, sizeof(struct annotation));

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		g_autoptr(GArray) kept = g_array_new(FALSE, FALSE, sizeof(struct annotation));
		struct thinning thinning = { .kept = kept, .most = most, .stride = 1 };

		kinds[i](&thinning, recording->store, (int64_t)process->id);
		g_array_append_vals(annotations, kept->data, kept->len);
		*omitted += thinning.seen - kept->len;
	}
	add_end(annotations, process);
	g_array_sort(annotations, by_time);
	return annotations;
}
