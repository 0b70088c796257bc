#include "outputs/report/annotations.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

/* Keeps every stride-th annotation, and doubles the stride whenever it holds too many. */
struct sieve {
	GArray *kept;
	guint most;
	int64_t stride;
	int64_t seen;
};

static void sieve_add(struct sieve *sieve, double time_s, const char *kind, const char *text)
{
	struct annotation annotation = { .time_s = time_s, .kind = kind };
	GArray *kept = sieve->kept;

	if (sieve->seen++ % sieve->stride)
		return;
	text_copy(annotation.text, sizeof(annotation.text), text ? text : "", -1);
	g_array_append_val(kept, annotation);
	if (kept->len <= sieve->most)
		return;
	for (guint i = 1; 2 * i < kept->len; i++)
		g_array_index(kept, struct annotation, i) =
			g_array_index(kept, struct annotation, 2 * i);
	g_array_set_size(kept, (kept->len + 1) / 2);
	sieve->stride *= 2;
}

static void sift_marks(struct sieve *sieve, struct store *store, int64_t id)
{
	struct query query = store_select(store, &table_marks, TABLE_SELECT_OWNED, id);
	struct mark mark;

	while (query_next(&query, &mark)) {
		if (!mark.label[0])
			g_snprintf(mark.label, sizeof(mark.label), "iteration %s",
				   units_count(mark.iteration).text);
		sieve_add(sieve, mark.time_s, "mark", mark.label);
	}
}

static void sift_events(struct sieve *sieve, struct store *store, int64_t id)
{
	static const char *const kinds[] = {
		[EVENT_WARNING] = "warning", [EVENT_EXEC] = "exec", [EVENT_VERDICT] = "verdict"
	};
	struct query query = store_select(store, &table_events, TABLE_SELECT_OWNED, id);
	struct event_row event;

	while (query_next(&query, &event)) {
		sieve_add(sieve, event.time_s, kinds[event.kind], event.text);
		g_free(event.text);
	}
}

static void sift_mismatches(struct sieve *sieve, struct store *store, int64_t id)
{
	struct query query = store_select(store, &table_audits, TABLE_SELECT_OWNED, id);
	struct audit_row row;

	for (int64_t before = 0; query_next(&query, &row); before = row.audit.mismatched_windows) {
		if (row.audit.mismatched_windows > before)
			sieve_add(sieve, row.time_s, "mismatch", row.audit.detail);
	}
}

static void add_end(GArray *annotations, const struct process *process)
{
	struct annotation end = { process->now.time_s,
				  process->state == PROCESS_KILLED ? "kill" : "exit", "ended" };
	const char *signal = sigabbrev_np(process->end_code);

	if (process->state == PROCESS_EXITED)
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
	static void (*const sifts[])(struct sieve *, struct store *,
				     int64_t) = { sift_marks, sift_events, sift_mismatches };
	GArray *annotations = g_array_new(FALSE, FALSE, sizeof(struct annotation));

	for (size_t i = 0; i < G_N_ELEMENTS(sifts); i++) {
		g_autoptr(GArray) kept = g_array_new(FALSE, FALSE, sizeof(struct annotation));
		struct sieve sieve = { .kept = kept, .most = most, .stride = 1 };

		sifts[i](&sieve, recording->store, (int64_t)process->id);
		g_array_append_vals(annotations, kept->data, kept->len);
		*omitted += sieve.seen - kept->len;
	}
	add_end(annotations, process);
	g_array_sort(annotations, by_time);
	return annotations;
}
