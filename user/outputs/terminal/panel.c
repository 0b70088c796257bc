#include "outputs/terminal/panel.h"

#include "base/text.h"
#include "base/units.h"
#include "outputs/terminal/sparkline.h"

enum { FIGURE_COLUMNS = 33, DETAIL_COLUMNS = 34, MAX_SPARK_COLUMNS = 60 };

static const int WIDTHS[] = { -19, 11, 0 };

struct panel {
	struct text_table table;
	int spark_columns;
};

void panel_append_title(GString *out, const struct process *process)
{
	struct units_text span = units_seconds(MAX(process->now.time_s - process->first_seen_s, 0));
	const char *signal = sigabbrev_np(process->end_code);

	g_string_append_printf(out, "%s (pid %d)", process->comm, process->pid);
	if (process->state == PROCESS_EXITED)
		g_string_append_printf(out, " exited with status %d after", process->end_code);
	else if (process->state == PROCESS_KILLED && signal)
		g_string_append_printf(out, " was killed by SIG%s after", signal);
	else if (process->state == PROCESS_KILLED)
		g_string_append_printf(out, " was killed by signal %d after", process->end_code);
	else
		g_string_append(out,
				process->state == PROCESS_GONE ? " ended after" : ", watched for");
	g_string_append_printf(out, " %s; source: %s", span.text, source_names[process->source]);
}

G_GNUC_PRINTF(5, 6)
static void put_row(struct panel panel, const char *label, const char *value,
		    const struct series *history, const char *format, ...)
{
	g_autoptr(GString) detail = g_string_new(NULL);
	va_list args;

	if (history && panel.spark_columns) {
		sparkline_append(detail, history, panel.spark_columns);
		g_string_append(detail, "  ");
		panel.table.columns = 0; /* a live view clips the line */
	}
	va_start(args, format);
	g_string_append_vprintf(detail, format, args);
	va_end(args);
	text_row(panel.table, "  %s\t%s\t%s", label, value, detail->str);
}

static void put_balance(struct panel panel, const struct process *process)
{
	const struct reading *now = &process->now;
	bool has_balance = figure_known(now->balance_bytes);
	g_autoptr(GString) detail = g_string_new(NULL);

	if (now->balance_error_bytes > 0)
		g_string_append_printf(detail, "+/- %s, ",
				       units_bytes(now->balance_error_bytes).text);
	g_string_append_printf(detail, "peak %s", units_bytes(now->peak_balance_bytes).text);
	if (process->source == SOURCE_SHIM && figure_known(now->growth_bytes_per_s) &&
	    now->growth_bytes_per_s)
		g_string_append_printf(detail, ", %s%s/s", now->growth_bytes_per_s > 0 ? "+" : "",
				       units_bytes(now->growth_bytes_per_s).text);
	if (has_balance)
		put_row(panel, process->source == SOURCE_PROBES ? "net since attach" : "balance",
			units_bytes(now->balance_bytes).text,
			process->source == SOURCE_SHIM ? &process->balance_history : NULL, "%s",
			detail->str);
	else
		put_row(panel, "balance", "-", NULL, "%s",
			process->source == SOURCE_SHIM ? "" : "requested bytes need the shim");
	for (guint i = 0; process->shares->len > 1 && i < process->shares->len; i++) {
		const struct share *share = &g_array_index(process->shares, struct share, i);

		put_row(panel, i ? "" : "  of which", units_bytes(share->balance_bytes).text, NULL,
			"from %s", share->name);
	}
}

static void put_heaps(struct panel panel, const struct process *process)
{
	const struct reading *now = &process->now;
	double age_s = 0;

	if (!figure_known(now->allocator_bytes))
		return;
	/* The heap is read at a pace, so its figure can be far older than those beside it. */
	for (guint i = 0; i < process->heaps->len; i++)
		age_s = MAX(age_s,
			    now->time_s - g_array_index(process->heaps, struct heap, i).time_s);

	g_autofree char *age = g_strdup_printf("%s ago; ", units_seconds(age_s).text);

	put_row(panel, "allocator in use", units_bytes(now->allocator_bytes).text,
		process->source == SOURCE_SHIM ? NULL : &process->balance_history,
		"%srounded sizes, with thread caches", age_s >= 1 ? age : "");
	for (guint i = 0; process->heaps->len > 1 && i < process->heaps->len; i++) {
		const struct heap *heap = &g_array_index(process->heaps, struct heap, i);

		put_row(panel, i ? "" : "  of which", units_bytes(heap->allocator_bytes).text, NULL,
			"in %s", heap->name);
	}
}

static void put_rss(struct panel panel, const struct process *process)
{
	const struct reading *now = &process->now;
	bool limited = figure_known(now->cgroup_limit_bytes);

	put_row(panel, process_is_dead(process) ? "RSS, last seen" : "RSS",
		units_bytes(now->rss_bytes).text, &process->rss_history, "peak %s%s%s",
		units_bytes(now->peak_rss_bytes).text, limited ? ", cgroup limit " : "",
		limited ? units_bytes(now->cgroup_limit_bytes).text : "");
	if (figure_known(now->rss_anon_bytes))
		put_row(panel, "  anonymous", units_bytes(now->rss_anon_bytes).text, NULL,
			"file %s, shared %s", units_bytes(now->rss_file_bytes).text,
			units_bytes(now->rss_shmem_bytes).text);
	if (figure_known(now->gap_bytes))
		put_row(panel, "RSS - balance", units_bytes(now->gap_bytes).text, NULL, "%s", "");
}

static void put_pools(struct panel panel, const struct process *process)
{
	const struct reading *now = &process->now;

	if (process->pools->len > 1)
		put_row(panel, "reserved", units_bytes(now->reserved_bytes).text, NULL,
			"in %u pools", process->pools->len);
	for (guint i = 0; i < process->pools->len; i++) {
		const struct pool *pool = &g_array_index(process->pools, struct pool, i);
		bool limited = pool->limit_bytes > 0;

		put_row(panel, process->pools->len > 1 ? "" : "reserved",
			units_bytes(pool->reserved_bytes).text, NULL, "%s: peak %s%s%s", pool->name,
			units_bytes(pool->peak_bytes).text, limited ? ", limit " : "",
			limited ? units_bytes(pool->limit_bytes).text : "");
	}
	if (figure_known(process->peak_unreserved_bytes))
		put_row(panel, "balance - reserved", units_bytes(now->unreserved_bytes).text,
			&process->unreserved_history, "peak %s at %s",
			units_bytes(process->peak_unreserved_bytes).text,
			units_seconds(process->peak_unreserved_time_s).text);
}

static void put_calls(struct panel panel, const struct process *process)
{
	const struct reading *now = &process->now;

	if (process->state == PROCESS_RUNNING && figure_known(now->allocs_per_s))
		put_row(panel, "allocations/s", units_count(now->allocs_per_s).text, NULL,
			"%s/s; %s in all", units_bytes(now->allocated_bytes_per_s).text,
			units_count(now->allocs).text);
	else if (figure_known(now->allocs))
		put_row(panel, "allocations", units_count(now->allocs).text, NULL,
			"%s in all; %s frees", units_bytes(now->allocated_bytes).text,
			units_count(now->frees).text);
}

static void put_audit(struct panel panel, const struct audit *audit)
{
	const char *status = audit_status_names[audit->status];

	if (audit->windows && !audit->detail[0])
		put_row(panel, "audit", status, NULL, "%s calls probed in %s window%s",
			units_count(audit->probe_calls).text, units_count(audit->windows).text,
			audit->windows == 1 ? "" : "s");
	else
		put_row(panel, "audit", status, NULL, "%s", audit->detail);
}

void panel_append_figures(GString *out, const struct process *process, int columns, bool sparklines)
{
	int spare = columns - FIGURE_COLUMNS - DETAIL_COLUMNS - 2;
	struct panel panel = { { out, columns, WIDTHS },
			       sparklines ? CLAMP(spare, 8, MAX_SPARK_COLUMNS) : 0 };

	put_balance(panel, process);
	put_heaps(panel, process);
	put_rss(panel, process);
	put_pools(panel, process);
	put_calls(panel, process);
	put_audit(panel, &process->audit);
}

void panel_append_warnings(GString *out, const struct process *process, int columns)
{
	for (guint i = 0; i < process->warnings->len; i++) {
		const struct warning *warning =
			&g_array_index(process->warnings, struct warning, i);

		text_wrap(out,
			  warning->effect == WARNING_NOTE ? "note: " : "warning: ", warning->text,
			  columns);
	}
}

void panel_append_line(GString *out, const struct process *process)
{
	const struct reading *now = &process->now;

	g_string_append_printf(out, "%7.1fs %s[%d]  %s %s  peak %s", now->time_s, process->comm,
			       process->pid, process->source == SOURCE_PROBES ? "net" : "balance",
			       units_bytes(now->balance_bytes).text,
			       units_bytes(now->peak_balance_bytes).text);
	if (figure_known(now->allocator_bytes))
		g_string_append_printf(out, "  allocator %s",
				       units_bytes(now->allocator_bytes).text);
	g_string_append_printf(
		out, "  rss %s (anon %s, file %s, shared %s)", units_bytes(now->rss_bytes).text,
		units_bytes(now->rss_anon_bytes).text, units_bytes(now->rss_file_bytes).text,
		units_bytes(now->rss_shmem_bytes).text);
	if (process->pools->len)
		g_string_append_printf(out, "  reserved %s  unreserved %s",
				       units_bytes(now->reserved_bytes).text,
				       units_bytes(now->unreserved_bytes).text);
	g_string_append_printf(
		out, "  gap %s  allocs/s %s  audit %s\n", units_bytes(now->gap_bytes).text,
		units_count(now->allocs_per_s).text, audit_status_names[process->audit.status]);
}
