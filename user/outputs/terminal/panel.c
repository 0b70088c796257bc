#include "outputs/terminal/panel.h"

#include "base/text.h"
#include "base/units.h"
#include "outputs/terminal/answer.h"
#include "outputs/terminal/sparkline.h"

enum { FIGURE_COLUMNS = 33, DETAIL_COLUMNS = 34, MAX_SPARK_COLUMNS = 60 };
enum { NOTABLE_BYTES = 1 << 20, LISTED_DESCRIPTORS = 5 };

static const int WIDTHS[] = { -19, 11, 0 };

struct panel {
	struct text_table table;
	GString *detail; /* of the next row */
	int spark_columns;
};

void panel_append_title(GString *out, const struct process *process)
{
	struct units_text span = units_seconds(MAX(process->now.time_s - process->first_seen_s, 0));
	const char *signal = sigabbrev_np(process->end_code);

	g_string_append_printf(out, "%s (pid %d)", process->comm, process->pid);
	if (process->oom_killed == OOM_KILLED)
		g_string_append(out, " was OOM-killed after");
	else if (process->state == PROCESS_EXITED)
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

/* Appends a size between two texts, as one more item of a list, unless it was not measured. */
static void add_item(GString *list, const char *before, figure bytes, const char *after)
{
	if (figure_known(bytes))
		g_string_append_printf(list, "%s%s%s%s", list->len ? ", " : "", before,
				       units_bytes(bytes).text, after);
}

/* Writes the row, unless it has no value, and empties the panel's detail for the next. */
static void put_row(struct panel panel, const char *label, const char *value,
		    const struct series *history)
{
	g_autoptr(GString) spark = g_string_new(NULL);

	if (history && panel.spark_columns) {
		sparkline_append(spark, history, panel.spark_columns);
		g_string_append(spark, "  ");
		panel.table.columns = 0; /* a live view clips the line */
	}
	if (value)
		text_row(panel.table, "  %s\t%s\t%s%s", label, value, spark->str,
			 panel.detail->str);
	g_string_truncate(panel.detail, 0);
}

static void put_size(struct panel panel, const char *label, figure bytes,
		     const struct series *history)
{
	put_row(panel, label, figure_known(bytes) ? units_bytes(bytes).text : NULL, history);
}

static void put_balance(struct panel panel, const struct process *process)
{
	const struct reading *now = &process->now;
	bool is_net = source_is_since_attach(process->source);

	if (process_is_estimated(process))
		g_string_append(panel.detail, "estimate");
	if (now->balance_error_bytes > 0)
		add_item(panel.detail, "+/- ", now->balance_error_bytes, "");
	add_item(panel.detail, "peak ", now->peak_balance_bytes, "");
	if (process_is_estimated(process) || process_peak_error_bytes(process))
		g_string_append_printf(panel.detail, " +/- %s",
				       units_bytes(process_peak_error_bytes(process)).text);
	if (now->growth_bytes_per_s && !is_net)
		add_item(panel.detail, now->growth_bytes_per_s > 0 ? "+" : "",
			 now->growth_bytes_per_s, "/s");
	if (!panel.spark_columns)
		g_string_append(panel.detail,
				panel.detail->len ? "; bytes asked for and not freed" : "");
	put_size(panel, is_net ? "net since attach" : "balance", now->balance_bytes,
		 plan_judges_balance(&process->plan) ? &process->balance_history : NULL);
	for (guint i = 0; process->shares->len > 1 && i < process->shares->len; i++) {
		const struct share *share = &g_array_index(process->shares, struct share, i);

		g_string_printf(panel.detail, "from %s", share->name);
		put_size(panel, i ? "" : "  of which", share->balance_bytes, NULL);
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
	if (age_s >= 1)
		g_string_printf(panel.detail, "%s ago; ", units_seconds(age_s).text);
	g_string_append(panel.detail, "rounded sizes, with thread caches");
	put_size(panel, "allocator in use", now->allocator_bytes,
		 plan_judges_balance(&process->plan) ? NULL : &process->balance_history);
	for (guint i = 0; process->heaps->len > 1 && i < process->heaps->len; i++) {
		const struct heap *heap = &g_array_index(process->heaps, struct heap, i);

		g_string_printf(panel.detail, "in %s", heap->name);
		put_size(panel, i ? "" : "  of which", heap->allocator_bytes, NULL);
	}
}

static void put_rss(struct panel panel, const struct process *process)
{
	const struct reading *now = &process->now;

	if (!figure_known(now->rss_bytes)) {
		put_size(panel, "peak RSS", now->peak_rss_bytes, NULL);
		return;
	}
	add_item(panel.detail, "peak ", now->peak_rss_bytes, "");
	add_item(panel.detail, "cgroup charge ", now->cgroup_charged_bytes, "");
	add_item(panel.detail, "cgroup limit ", now->cgroup_limit_bytes, "");
	put_size(panel, process_is_dead(process) ? "RSS, last seen" : "RSS", now->rss_bytes,
		 &process->rss_history);
	add_item(panel.detail, "file ", now->rss_file_bytes, "");
	if (now->rss_shmem_bytes)
		add_item(panel.detail, "shared ", now->rss_shmem_bytes, "");
	put_size(panel, "  anonymous", now->rss_anon_bytes, NULL);
	if (process_is_estimated(process))
		add_item(panel.detail, "estimate, +/- ", now->balance_error_bytes, "");
	put_size(panel, "RSS - balance", now->gap_bytes, NULL);
}

static void describe_descriptors(GString *out, const struct descriptor_group *group)
{
	static const char *const kinds[] = {
		[DESCRIPTOR_MEMFD] = "memfd",	       [DESCRIPTOR_TMPFS] = "tmpfs file",
		[DESCRIPTOR_DELETED] = "deleted file", [DESCRIPTOR_UNIX] = "Unix socket",
		[DESCRIPTOR_TCP] = "TCP socket",       [DESCRIPTOR_UDP] = "UDP socket",

	};
	const char *plural = group->count == 1 ? "" : "s";

	if (descriptor_is_file(group->kind))
		g_string_printf(out, "%s %s, in %s descriptor%s", kinds[group->kind], group->name,
				units_count(group->count).text, plural);
	else
		g_string_printf(out, "%s, in %s %s%s", group->name, units_count(group->count).text,
				kinds[group->kind], plural);
}

static void put_descriptors(struct panel panel, const struct process *process, bool files)
{
	int shown = 0;

	for (guint i = 0; i < process->descriptors->len && shown < LISTED_DESCRIPTORS; i++) {
		const struct descriptor_group *group =
			&g_array_index(process->descriptors, struct descriptor_group, i);

		if (descriptor_is_file(group->kind) != files ||
		    (shown && group->bytes < NOTABLE_BYTES))
			continue;
		describe_descriptors(panel.detail, group);
		put_size(panel, shown++ ? "" : "  of which", group->bytes, NULL);
	}
}

/* Returns whether it was large enough to be shown. */
static bool put_outside(struct panel panel, const char *label, figure bytes, const char *meaning)
{
	if (bytes < NOTABLE_BYTES)
		return false;
	g_string_printf(panel.detail, "not in RSS: %s", meaning);
	put_size(panel, label, bytes, NULL);
	return true;
}

static void put_outside_rss(struct panel panel, const struct process *process)
{
	const struct reading *now = &process->now;

	put_outside(panel, "swap", now->swap_bytes, "paged out");
	put_outside(panel, "page tables", now->page_table_bytes, "the kernel's map of its memory");
	if (put_outside(panel, "open files", now->open_file_bytes, "files that live in memory"))
		put_descriptors(panel, process, true);
	if (put_outside(panel, "socket buffers", now->socket_bytes, "queued in sockets and pipes"))
		put_descriptors(panel, process, false);
}

static void put_pools(struct panel panel, const struct process *process)
{
	const struct reading *now = &process->now;

	if (process->pools->len > 1) {
		g_string_printf(panel.detail, "in %u pools", process->pools->len);
		put_size(panel, "reserved", now->reserved_bytes, NULL);
	}
	for (guint i = 0; i < process->pools->len; i++) {
		const struct pool *pool = &g_array_index(process->pools, struct pool, i);

		add_item(panel.detail, "peak ", pool->peak_bytes, "");
		if (pool->limit_bytes > 0)
			add_item(panel.detail, "limit ", pool->limit_bytes, "");
		g_string_prepend(g_string_prepend(panel.detail, panel.detail->len ? ": " : ""),
				 pool->name);
		put_row(panel, process->pools->len > 1 ? "" : "reserved",
			figure_known(pool->reserved_bytes) ? units_bytes(pool->reserved_bytes).text
							   : "unknown",
			NULL);
	}
	if (figure_known(process->peak_unreserved_bytes)) {
		g_string_printf(panel.detail, "peak %s at %s",
				units_bytes(process->peak_unreserved_bytes).text,
				units_seconds(process->peak_unreserved_time_s).text);
		if (process_is_estimated(process))
			add_item(panel.detail, "estimate, +/- ", now->balance_error_bytes, "");
		put_row(panel, "balance - reserved",
			figure_known(now->unreserved_bytes)
				? units_bytes(now->unreserved_bytes).text
				: "unknown",
			&process->unreserved_history);
	}
}

static void put_calls(struct panel panel, const struct process *process)
{
	const struct reading *now = &process->now;

	if (process->state == PROCESS_RUNNING && figure_known(now->allocs_per_s)) {
		add_item(panel.detail, "", now->allocated_bytes_per_s, "/s; ");
		g_string_append_printf(panel.detail, "%s in all", units_count(now->allocs).text);
		put_row(panel, "allocations/s", units_count(now->allocs_per_s).text, NULL);
	} else if (figure_known(now->allocs)) {
		add_item(panel.detail, "", now->allocated_bytes, " in all; ");
		if (figure_known(now->frees))
			g_string_append_printf(panel.detail, "%s frees",
					       units_count(now->frees).text);
		put_row(panel, "allocations", units_count(now->allocs).text, NULL);
	}
}

static bool audit_ran(const struct audit *audit)
{
	return audit->status == AUDIT_MATCH || audit->status == AUDIT_MISMATCH;
}

/* That the shim's figures were not cross-checked is said once, at the end. */
static void put_audit(struct panel panel, const struct process *process)
{
	const struct audit *audit = &process->audit;

	g_string_assign(panel.detail, audit->detail);
	if (audit->windows && !audit->detail[0])
		g_string_printf(panel.detail, "%s calls probed in %s window%s",
				units_count(audit->probe_calls).text,
				units_count(audit->windows).text, audit->windows == 1 ? "" : "s");
	if (audit_ran(audit))
		put_row(panel, "audit", audit_status_names[audit->status], NULL);
	else if (audit->status == AUDIT_UNAVAILABLE && process->source >= SOURCE_INJECTED &&
		 !panel.spark_columns)
		put_row(panel, "audit", "not run", NULL);
}

void panel_append_figures(GString *out, const struct process *process, int columns, bool sparklines)
{
	int spare = columns - FIGURE_COLUMNS - DETAIL_COLUMNS - 2;
	g_autoptr(GString) detail = g_string_new(NULL);
	struct panel panel = { { out, columns, WIDTHS },
			       detail,
			       sparklines ? CLAMP(spare, 8, MAX_SPARK_COLUMNS) : 0 };

	put_balance(panel, process);
	put_heaps(panel, process);
	put_rss(panel, process);
	put_outside_rss(panel, process);
	put_pools(panel, process);
	put_calls(panel, process);
	put_audit(panel, process);
}

static void add_field(GString *line, const char *name, figure bytes)
{
	if (figure_known(bytes))
		g_string_append_printf(line, "  %s %s", name, units_bytes(bytes).text);
}

static void add_notable(GString *line, const char *name, figure bytes)
{
	if (bytes >= NOTABLE_BYTES)
		add_field(line, name, bytes);
}

void panel_append_line(GString *out, const struct process *process)
{
	const struct reading *now = &process->now;

	g_string_append_printf(out, "%7.1fs %s[%d]", now->time_s, process->comm, process->pid);
	if (answer_is_problem(process))
		g_string_append_printf(out, "  %s", answer_problem(process));
	add_field(out, source_is_since_attach(process->source) ? "net" : "balance",
		  now->balance_bytes);
	add_field(out, "peak", now->peak_balance_bytes);
	if (process_is_estimated(process))
		g_string_append_printf(out, " (estimates, +/- %s and %s)",
				       units_bytes(now->balance_error_bytes).text,
				       units_bytes(process->peak_balance_error_bytes).text);
	else if (process_peak_error_bytes(process))
		g_string_append_printf(out, " +/- %s",
				       units_bytes(process_peak_error_bytes(process)).text);
	add_field(out, "allocator", now->allocator_bytes);
	add_field(out, "rss", now->rss_bytes);
	if (figure_known(now->rss_anon_bytes))
		g_string_append_printf(out, " (anon %s, file %s, shared %s)",
				       units_bytes(now->rss_anon_bytes).text,
				       units_bytes(now->rss_file_bytes).text,
				       units_bytes(now->rss_shmem_bytes).text);
	add_notable(out, "swap", now->swap_bytes);
	add_notable(out, "page tables", now->page_table_bytes);
	add_notable(out, "open files", now->open_file_bytes);
	add_notable(out, "sockets", now->socket_bytes);
	if (process->pools->len) {
		add_field(out, "reserved", now->reserved_bytes);
		add_field(out, "unreserved", now->unreserved_bytes);
	}
	add_field(out, "gap", now->gap_bytes);
	if (figure_known(now->allocs_per_s))
		g_string_append_printf(out, "  allocs/s %s", units_count(now->allocs_per_s).text);
	if (audit_ran(&process->audit))
		g_string_append_printf(out, "  audit %s",
				       audit_status_names[process->audit.status]);
	g_string_append_c(out, '\n');
}
