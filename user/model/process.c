#include "model/process.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

enum { HISTORY_POINTS = 128, HISTORY_SPAN_S = 3600 };

static void warning_clear(void *element)
{
	struct warning *warning = element;

	g_free(warning->key);
	g_free(warning->text);
}

struct process *process_new(pid_t pid, enum process_role role)
{
	struct process *process = g_rc_box_new0(struct process);

	process->pid = pid;
	process->role = role;
	process->first_seen_s = clock_now_s();
	process->pools = g_array_new(FALSE, TRUE, sizeof(struct pool));
	process->shares = g_array_new(FALSE, TRUE, sizeof(struct share));
	process->new_marks = g_array_new(FALSE, TRUE, sizeof(struct mark));
	process->allocators = g_array_new(FALSE, TRUE, sizeof(struct allocator));
	process->heaps = g_array_new(FALSE, TRUE, sizeof(struct heap));
	process->findings = findings_new();
	process->descriptors = g_array_new(FALSE, TRUE, sizeof(struct descriptor_group));
	process->contents = g_array_new(FALSE, TRUE, sizeof(struct content));
	process->warnings = g_array_new(FALSE, TRUE, sizeof(struct warning));
	g_array_set_clear_func(process->warnings, warning_clear);
	series_init(&process->balance_history, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&process->rss_history, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&process->unreserved_history, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&process->swap_history, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&process->page_table_history, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&process->open_file_history, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&process->socket_history, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&process->side_effects.objects, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&process->side_effects.written, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&process->side_effects.tmpfs, HISTORY_POINTS, HISTORY_SPAN_S);
	process_begin_image(process);
	return process;
}

void process_forget_findings(struct process *process)
{
	process->source = SOURCE_PROC;
	figures_clear(&process->now, reading_fields);
	process->mode = NULL;
	process->estimate = (struct estimate){ 0 };
	process->peak_balance_error_bytes = FIGURE_ABSENT;
	process->peak_lag_bytes = FIGURE_ABSENT;
	process->locked_bytes = FIGURE_ABSENT;
	process->inherited_bytes = 0;
	process->has_second_libc = false;
	g_array_set_size(process->pools, 0);
	g_array_set_size(process->shares, 0);
	g_array_set_size(process->new_marks, 0);
	g_array_set_size(process->allocators, 0);
	g_array_set_size(process->heaps, 0);
	g_array_set_size(process->descriptors, 0);
	g_array_set_size(process->contents, 0);
	process->runtime = (struct runtime){ 0 };
	process->room = (struct room){ FIGURE_ABSENT, FIGURE_ABSENT };
	g_array_set_size(process->warnings, 0);
	g_array_set_size(process->findings, 0);
	process->audit =
		(struct audit){ .shim_calls = FIGURE_ABSENT, .probe_calls = FIGURE_ABSENT };
	g_clear_pointer(&process->ledger, ledger_free);
	g_clear_pointer(&process->sites, sites_unref);
	g_clear_pointer(&process->peak_sites, sites_unref);
	process->verdict = (struct verdict){ 0 };
}

void process_forget(struct process *process)
{
	process_forget_findings(process);
	process->marks_seen = 0;
	process->lost_marks = 0;
	series_clear(&process->balance_history);
	series_clear(&process->rss_history);
	series_clear(&process->unreserved_history);
	series_clear(&process->swap_history);
	series_clear(&process->page_table_history);
	series_clear(&process->open_file_history);
	series_clear(&process->socket_history);
	series_clear(&process->side_effects.objects);
	series_clear(&process->side_effects.written);
	series_clear(&process->side_effects.tmpfs);
	ledger_history_clear(&process->ledger_history);
	process->unreserved_growth_bytes_per_s = FIGURE_ABSENT;
	process->peak_unreserved_bytes = FIGURE_ABSENT;
}

void process_set_ledger(struct process *process, struct ledger *ledger)
{
	ledger_history_add(&process->ledger_history, ledger);
	ledger_name_libraries(ledger, process->sites ? process->sites->ranges : NULL);
	ledger->threads = process->now.threads;
	ledger_free(process->ledger);
	process->ledger = ledger;
	process->runtime = ledger->runtime;
	if (process->runtime.reason[0])
		process_warn(process, "runtime", WARNING_NOTE, "%s", process->runtime.reason);
	else
		process_unwarn(process, "runtime");
}

void process_begin_image(struct process *process)
{
	process->image++;
	g_clear_pointer(&process->cmdline, g_free);
	process_forget(process);
}

struct process *process_ref(struct process *process)
{
	return g_rc_box_acquire(process);
}

static void process_clear(void *box)
{
	struct process *process = box;

	process_forget(process);
	g_array_unref(process->pools);
	g_array_unref(process->shares);
	g_array_unref(process->new_marks);
	g_array_unref(process->allocators);
	g_array_unref(process->heaps);
	g_array_unref(process->descriptors);
	g_array_unref(process->contents);
	g_array_unref(process->warnings);
	g_array_unref(process->findings);
	g_free(process->cmdline);
	g_free(process->cgroup);
	g_free(process->oom_kill);
}

void process_unref(struct process *process)
{
	if (process)
		g_rc_box_release_full(process, process_clear);
}

static int warning_index(const struct process *process, const char *key)
{
	for (guint i = 0; i < process->warnings->len; i++) {
		if (strcmp(g_array_index(process->warnings, struct warning, i).key, key) == 0)
			return (int)i;
	}
	return -1;
}

void process_warn(struct process *process, const char *key, enum warning_effect effect,
		  const char *format, ...)
{
	int index = warning_index(process, key);
	va_list args;

	if (index < 0) {
		struct warning fresh = { .key = g_strdup(key), .time_s = clock_now_s() };

		index = (int)process->warnings->len;
		g_array_append_val(process->warnings, fresh);
	}
	va_start(args, format);
	g_autofree char *raw = g_strdup_vprintf(format, args);
	va_end(args);

	struct warning *warning = &g_array_index(process->warnings, struct warning, index);

	g_free(warning->text);
	warning->text = text_clean(raw, -1);
	warning->effect = effect;
}

void process_unwarn(struct process *process, const char *key)
{
	int index = warning_index(process, key);

	if (index >= 0)
		g_array_remove_index(process->warnings, index);
}

bool process_has_external_pool(const struct process *process)
{
	for (guint i = 0; i < process->pools->len; i++) {
		if (g_array_index(process->pools, struct pool, i).external)
			return true;
	}
	return false;
}

bool process_balance_is_partial(const struct process *process)
{
	for (guint i = 0; i < process->warnings->len; i++) {
		if (g_array_index(process->warnings, struct warning, i).effect ==
		    WARNING_BALANCE_PARTIAL)
			return true;
	}
	return false;
}

bool process_is_covered(const struct process *process)
{
	for (guint i = 0; i < process->allocators->len; i++) {
		const struct allocator *allocator =
			&g_array_index(process->allocators, struct allocator, i);

		if (!allocator->covered && allocator->use != ALLOCATOR_IDLE)
			return false;
	}
	return process->allocators->len > 0;
}

const struct allocator *process_allocator_of(const struct process *process, const struct heap *heap)
{
	const struct allocator *found = NULL;

	for (guint i = 0; i < process->allocators->len && !(found && found->covered); i++) {
		const struct allocator *allocator =
			&g_array_index(process->allocators, struct allocator, i);

		if (g_str_equal(allocator->name, heap->name) &&
		    g_str_equal(allocator->path, heap->path))
			found = allocator;
	}
	return found;
}

figure process_growth_bytes_per_s(const struct process *process)
{
	figure fastest = process->verdict.kind == VERDICT_UNKNOWN ? FIGURE_ABSENT : 0;

	for (guint i = 0; i < process->findings->len; i++)
		fastest =
			MAX(fastest,
			    g_array_index(process->findings, struct finding, i).growth_bytes_per_s);
	return fastest <= 0 && figure_known(process->now.growth_bytes_per_s)
		       ? process->now.growth_bytes_per_s
		       : fastest;
}

int process_compare_ids(const void *a, const void *b)
{
	const struct process *first = *(struct process *const *)a,
			     *second = *(struct process *const *)b;

	return (first->id > second->id) - (first->id < second->id);
}

const char *const source_names[] = { "proc", "heap", "probes", "injected", "shim", NULL };
const char *const state_names[] = { "running", "exited", "killed", "gone", "left", NULL };
const char *const descriptor_kinds[] = { "memfd", "tmpfs", "deleted", "unix", "tcp", "udp", NULL };
const char *const allocator_use_names[] = { "unknown", "serving", "idle", NULL };
const char *const verdict_names[] = { "unknown",   "steady",	    "heap-growth",
				      "retention", "fragmentation", "non-heap-growth",
				      NULL };

int64_t process_peak_error_bytes(const struct process *process)
{
	const struct reading *now = &process->now;

	if (process_is_estimated(process))
		return process->peak_balance_error_bytes;
	/* A balance that never fell is its own peak. */
	if (!figure_known(now->peak_balance_bytes) || !now->frees ||
	    process->peak_lag_bytes <= now->peak_balance_bytes / 20)
		return 0;
	return process->peak_lag_bytes;
}
