/*
 * Chrome's trace events. Comet's analyze_trace matches text before it parses: it needs one event a
 * line, `"ph": "C"` with its space, whole numbers that are not negative, and the pools' total after
 * the allocation counter on one tid.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "outputs/export/export.h"
#include "recording/comet.h"
#include "recording/recording.h"

struct trace {
	FILE *out;
	const struct process *only;
	bool started;
};

/* As a JSON string; free it with free(). */
static char *quote(const char *prefix, const char *text)
{
	json_auto_t *string = json_sprintf("%s%s", prefix, text);

	return json_dumps(string, JSON_ENCODE_ANY);
}

/* Leaves the event open for its arguments. */
static void open_event(struct trace *trace, const char *quoted_name, char phase,
		       const struct process *process, double time_s)
{
	fprintf(trace->out,
		"%s{ \"name\": %s, \"cat\": \"accountd\", \"ph\": \"%c\", \"pid\": %d, \"tid\": "
		"%d, "
		"\"ts\": %lld, ",
		trace->started ? ",\n" : "", quoted_name, phase, process->pid, process->pid,
		llround(MAX(time_s, 0) * 1e6));
	trace->started = true;
}

static void put_counter(struct trace *trace, const char *quoted_name, const struct process *process,
			double time_s, figure value)
{
	if (!figure_known(value))
		return;
	open_event(trace, quoted_name, 'C', process, time_s);
	fprintf(trace->out, "\"args\": { %s: %" PRId64 " } }", quoted_name, value);
}

static void put_reading(void *context, const struct process *process, const struct reading_row *row,
			const GArray *pools)
{
	const struct reading *reading = &row->reading;
	struct trace *trace = context;
	double time_s = reading->time_s;

	if (trace->only && process != trace->only)
		return;
	put_counter(trace,
		    source_is_since_attach(row->source) ? "\"net_since_attach\""
							: "\"" COMET_NATIVE "\"",
		    process, time_s, reading->balance_bytes);
	put_counter(trace, "\"" COMET_RESERVED "\"", process, time_s, reading->reserved_bytes);
	if (process_is_estimated(process))
		put_counter(trace, "\"balance_error_bytes\"", process, time_s,
			    reading->balance_error_bytes);
	put_counter(trace, "\"allocator_bytes\"", process, time_s, reading->allocator_bytes);
	put_counter(trace, "\"rss_bytes\"", process, time_s, reading->rss_bytes);
	put_counter(trace, "\"allocs_per_s\"", process, time_s, reading->allocs_per_s);
	for (guint i = 0; i < pools->len; i++) {
		const struct pool *pool = &g_array_index(pools, struct pool, i);
		char *name = quote("pool ", pool->name);

		put_counter(trace, name, process, time_s, pool->reserved_bytes);
		free(name);
	}
}

static void put_name_and_marks(struct trace *trace, struct store *store,
			       const struct process *process)
{
	struct store_query marks =
		store_select(store, &table_marks, TABLE_SELECT_OWNED, (int64_t)process->id);
	char *comm = quote("", process->comm);
	struct mark mark;

	open_event(trace, "\"process_name\"", 'M', process, 0);
	fprintf(trace->out, "\"args\": { \"name\": %s } }", comm);
	free(comm);
	while (query_next(&marks, &mark)) {
		char *name = quote(mark.label[0] ? "mark " : "mark", mark.label);

		open_event(trace, name, 'i', process, mark.time_s);
		fprintf(trace->out, "\"s\": \"p\", \"args\": { \"iteration\": %" PRId64 " } }",
			mark.iteration);
		free(name);
	}
}

int export_trace(FILE *out, struct recording *recording, const struct process *only)
{
	const GPtrArray *processes = recording->processes;
	struct trace trace = { .out = out, .only = only };

	fputs("[\n", out);
	for (guint i = 0; i < processes->len; i++) {
		if (!only || processes->pdata[i] == only)
			put_name_and_marks(&trace, recording->store, processes->pdata[i]);
	}

	int err = recording_scan(recording, &table_readings, put_reading, &trace);

	fputs("\n]\n", out);
	return err;
}
