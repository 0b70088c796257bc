#include "outputs/metrics/snapshot.h"

#include <string.h>

#include "base/clock.h"
#include "collector/host_trees.h"

static int rank(const struct process *process)
{
	return 2 * (process->role == ROLE_CHOSEN) + (process->source != SOURCE_PROC);
}

static int most_wanted_first(const void *left, const void *right)
{
	const struct process *a = *(struct process *const *)left;
	const struct process *b = *(struct process *const *)right;

	if (rank(a) != rank(b))
		return rank(b) - rank(a);
	return (a->now.rss_bytes < b->now.rss_bytes) - (a->now.rss_bytes > b->now.rss_bytes);
}

/* Two series may not have the same labels. The peaks need not have coincided, so there is none. */
static void merge_pool(struct pool *into, const struct pool *pool)
{
	into->reserved_bytes =
		figure_minus(into->reserved_bytes, figure_minus(0, pool->reserved_bytes));
	into->limit_bytes = figure_minus(into->limit_bytes, figure_minus(0, pool->limit_bytes));
	into->peak_bytes = FIGURE_ABSENT;
}

/* Returns how many pools there was no room for. */
static unsigned copy_pools(struct snapshot_process *copy, const GArray *pools)
{
	unsigned omitted = 0;

	copy->pools = g_new(struct pool, MIN(pools->len, SNAPSHOT_MAX_POOLS));
	for (guint i = 0; i < pools->len; i++) {
		const struct pool *pool = &g_array_index(pools, struct pool, i);
		size_t at = 0;

		while (at < copy->pool_count && strcmp(copy->pools[at].name, pool->name) != 0)
			at++;
		if (at < copy->pool_count)
			merge_pool(&copy->pools[at], pool);
		else if (at < SNAPSHOT_MAX_POOLS)
			copy->pools[copy->pool_count++] = *pool;
		else
			omitted++;
	}
	return omitted;
}

static void copy_process(struct snapshot *snapshot, struct snapshot_process *copy,
			 const struct process *process)
{
	bool audited = process->audit.status != AUDIT_OFF;

	*copy = (struct snapshot_process){
		.pid = process->pid,
		.comm = g_string_chunk_insert(snapshot->strings, process->comm),
		.cgroup = process->cgroup
				  ? g_string_chunk_insert_const(snapshot->strings, process->cgroup)
				  : "",
		.source = process->source,
		.mode = process->mode,
		.peak_balance_error_bytes = process->peak_balance_error_bytes,
		.verdict = process->verdict.kind,
		.audit = process->audit.status,
		.chosen = process->role == ROLE_CHOSEN,
		.audit_windows = audited ? process->audit.windows : FIGURE_ABSENT,
		.audit_mismatched_windows =
			audited ? process->audit.mismatched_windows : FIGURE_ABSENT,
		.balance_partial = figure_known(process->now.balance_bytes)
					   ? process_balance_is_partial(process)
					   : FIGURE_ABSENT,
		.memory_growth_bytes_per_s = process_growth_bytes_per_s(process),
		.warnings = process->warnings->len,
		.unreserved_growth_bytes_per_s = process->unreserved_growth_bytes_per_s,
		.lost_readings = process->lost_readings,
		.ledger_age_s =
			process->ledger ? (figure)process_ledger_age_s(process) : FIGURE_ABSENT,
		.now = process->now,
		.entries = entries_take(process, snapshot->strings),
	};
	if (process->ledger) {
		copy->ledger = g_memdup2(process->ledger, sizeof(struct ledger));
		copy->ledger->classes = copy->ledger->mappings = copy->ledger->pins = NULL;
		copy->ledger->regions = copy->ledger->files = NULL;
	}
	snapshot->omitted_pools += copy_pools(copy, process->pools);
}

struct snapshot *snapshot_take(const GPtrArray *processes, size_t max_processes,
			       const struct host_health *health)
{
	struct snapshot *snapshot = g_atomic_rc_box_new0(struct snapshot);
	g_autoptr(GHashTable) roots = host_tree_roots(processes);
	g_autoptr(GPtrArray) order = g_ptr_array_sized_new(processes->len);

	for (guint i = 0; i < processes->len; i++) {
		struct process *process = processes->pdata[i];

		snapshot->watched[process->source]++;
		g_ptr_array_add(order, process);
	}
	if (order->len > max_processes)
		g_ptr_array_sort(order, most_wanted_first);

	snapshot->count = MIN(order->len, max_processes);
	snapshot->omitted_processes = order->len - snapshot->count;
	snapshot->processes = g_new(struct snapshot_process, snapshot->count);
	snapshot->strings = g_string_chunk_new(4096);
	for (size_t i = 0; i < snapshot->count; i++) {
		const struct process *root = g_hash_table_lookup(roots, order->pdata[i]);

		copy_process(snapshot, &snapshot->processes[i], order->pdata[i]);
		snapshot->processes[i].tree_pid = root->pid;
	}
	snapshot->health = *health;
	snapshot->time_s = clock_now_s();
	return snapshot;
}

struct snapshot *snapshot_ref(struct snapshot *snapshot)
{
	return g_atomic_rc_box_acquire(snapshot);
}

static void clear(void *data)
{
	struct snapshot *snapshot = data;

	for (size_t i = 0; i < snapshot->count; i++) {
		g_free(snapshot->processes[i].ledger);
		g_free(snapshot->processes[i].pools);
		g_array_unref(snapshot->processes[i].entries);
	}
	g_free(snapshot->processes);
	g_clear_pointer(&snapshot->cgroups, g_array_unref);
	g_string_chunk_free(snapshot->strings);
}

void snapshot_unref(struct snapshot *snapshot)
{
	if (snapshot)
		g_atomic_rc_box_release_full(snapshot, clear);
}
