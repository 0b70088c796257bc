#include "sources/pool_commands.h"

#include <string.h>

#include "base/clock.h"
#include "base/shell.h"
#include "base/text.h"
#include "base/units.h"
#include "model/source.h"
#include "shm/segment.h"

static const double MIN_PERIOD_S = 0.25;
static const double TIMEOUT_S = 10;
static const double STALE_AFTER_S = 2; /* past its period, a figure is dropped */
static const double LAST_WAIT_S = 0.5; /* at the end, for a command that has yet to answer */

struct query {
	struct pool pool;
	const char *command;
	struct shell *shell; /* while it runs */
	double started_s;
	double answered_s;
	struct segment *segment; /* or NULL */
	figure started_bytes;	 /* the balance, when the last run began */
	char failure[160];	 /* of the last run, or empty */
};

struct queries {
	double period_s;
	size_t count;
	struct query list[];
};

bool pool_parse_output(const char *output, int64_t *bytes)
{
	g_autofree char *line = g_strstrip(g_strdup(output));
	const char *separator = strpbrk(line, ":=");

	return !strchr(line, '\n') &&
	       units_parse_size(separator ? separator + 1 : line, bytes) == 0;
}

static figure read_balance(const struct segment *segment)
{
	struct segment_totals totals;

	return segment && segment_read_totals(segment, &totals) == 0 ? totals.balance_bytes
								     : FIGURE_ABSENT;
}

/* The command read its figure at some moment of its run, so the lower balance is the safe one. */
static void set_moment(struct query *query)
{
	query->pool.time_s = query->started_s;
	query->pool.balance_bytes = MIN(query->started_bytes, read_balance(query->segment));
	query->pool.lags = figure_known(query->pool.balance_bytes);
}

static void query_done(void *context, const struct shell_result *result)
{
	struct query *query = context;
	g_autofree char *said =
		g_strstrip(g_strdup(result->status ? result->errors : result->output));
	int64_t bytes;

	query->shell = NULL;
	query->failure[0] = '\0';
	if (result->timed_out) {
		g_snprintf(query->failure, sizeof(query->failure), "took over %.0f s", TIMEOUT_S);
	} else if (result->status) {
		g_snprintf(query->failure, sizeof(query->failure), "failed with status %d%s%.100s",
			   result->status, *said ? ": " : "", said);
	} else if (!pool_parse_output(said, &bytes)) {
		g_snprintf(query->failure, sizeof(query->failure),
			   "printed '%.60s', which is not one size", said);
	} else {
		query->pool.reserved_bytes = bytes;
		query->pool.peak_bytes = MAX(query->pool.peak_bytes, bytes);
		query->answered_s = clock_now_s();
		set_moment(query);
	}
}

static void *queries_open(struct process *process, const struct settings *settings)
{
	if (!settings->pools || !process_is_principal(process))
		return NULL;

	size_t count = settings->pools->len;
	struct queries *queries = g_malloc0(sizeof(*queries) + count * sizeof(struct query));

	queries->count = count;
	queries->period_s = MAX(settings->interval_s, MIN_PERIOD_S);
	for (size_t i = 0; i < count; i++) {
		const char *text = settings->pools->pdata[i];
		size_t name_length = strcspn(text, "=");
		struct query *query = &queries->list[i];

		query->pool = (struct pool){ .reserved_bytes = FIGURE_ABSENT,
					     .peak_bytes = FIGURE_ABSENT,
					     .limit_bytes = FIGURE_ABSENT,
					     .external = true };
		text_copy(query->pool.name, sizeof(query->pool.name), text, (ssize_t)name_length);
		g_strstrip(query->pool.name);
		query->command = text + name_length + 1;
		query->started_s = -queries->period_s;
		query->answered_s = process->now.time_s;
	}
	return queries;
}

/* The pools of commands follow the shim's own in the list. */
static void publish(struct queries *queries, struct process *process)
{
	GArray *pools = process->pools;

	while (pools->len && g_array_index(pools, struct pool, pools->len - 1).external)
		g_array_set_size(pools, pools->len - 1);
	for (size_t i = 0; i < queries->count; i++) {
		struct query *query = &queries->list[i];
		g_autofree char *key = g_strconcat("pool-command:", query->pool.name, NULL);
		bool stale =
			process->now.time_s > query->answered_s + queries->period_s + STALE_AFTER_S;

		if (stale)
			query->pool.reserved_bytes = FIGURE_ABSENT;
		if (figure_known(query->pool.reserved_bytes))
			process_unwarn(process, key);
		else if (stale || query->failure[0] || process->state != PROCESS_RUNNING)
			process_warn(process, key, WARNING_NOTE,
				     "Pool '%s' has no figure: its command %s.", query->pool.name,
				     query->failure[0] ? query->failure
						       : "has not answered in time");
		g_array_append_val(pools, query->pool);
	}
}

static void queries_read(void *state, struct process *process)
{
	struct queries *queries = state;

	for (size_t i = 0; i < queries->count; i++) {
		struct query *query = &queries->list[i];

		/* The margin keeps a reading that comes a little early from skipping a turn. */
		if (query->shell ||
		    process->now.time_s < query->started_s + 0.75 * queries->period_s)
			continue;
		query->started_s = process->now.time_s;
		segment_unref(query->segment);
		query->segment = segment_ref(process->segment);
		query->started_bytes = read_balance(query->segment);
		query->shell =
			shell_start(query->command, process->pid, TIMEOUT_S, query_done, query);
	}
	publish(queries, process);
}

static bool queries_finish(void *state, struct process *process)
{
	struct queries *queries = state;

	for (size_t i = 0; i < queries->count; i++) {
		const struct query *query = &queries->list[i];

		if (query->shell && !figure_known(query->pool.peak_bytes) &&
		    clock_now_s() < query->started_s + LAST_WAIT_S)
			return false;
	}
	publish(queries, process);
	return true;
}

static void queries_close(void *state)
{
	struct queries *queries = state;

	for (size_t i = 0; i < queries->count; i++) {
		shell_cancel(queries->list[i].shell);
		segment_unref(queries->list[i].segment);
	}
	g_free(queries);
}

const struct source source_pool_commands = {
	.open = queries_open,
	.read = queries_read,
	.finish = queries_finish,
	.close = queries_close,
};
