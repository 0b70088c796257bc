#include "sources/probes/auditor.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/diag.h"
#include "sources/probes/outcome.h"
#include "sources/probes/tracer.h"

static const double DEFAULT_BUDGET = 0.01;

/* Attaching briefly locks the memory of every process that maps the file, so it must be rare. */
static const double MIN_REST_S = 0.25;

struct auditee {
	struct target *target;
	struct segment *segment;
	bool always;
	double budget;

	/* Under the auditor's lock. */
	struct discovery *discovery;
	double due_s;
	figure allocs_per_s;
	bool stopped;
	bool in_window; /* whose counts are still to be added */
	struct outcome outcome;
	struct coverage *called; /* the allocators that windows saw called since the last reading */
};

static struct {
	GMutex lock;
	GCond changed;
	GThread *thread;
	GQueue waiting; /* struct auditee, in turn; each is a reference */
	unsigned turns;
	double rest_until_s;
} auditor;

static void clear_auditee(void *data)
{
	struct auditee *auditee = data;

	target_unref(auditee->target);
	segment_unref(auditee->segment);
	discovery_unref(auditee->discovery);
	outcome_clear(&auditee->outcome);
	coverage_free(auditee->called);
}

static void auditee_unref(struct auditee *auditee)
{
	g_atomic_rc_box_release_full(auditee, clear_auditee);
}

/* Perf links stay in for a second or so, which only a process that seldom calls can afford. */
static bool is_affordable(const struct auditee *auditee, const struct probe_set *probe_set,
			  figure allocs_per_s)
{
	if (probe_set->links == LINKS_MULTI || auditee->always || isinf(auditee->budget))
		return true;
	for (int i = 0; i < WIRE_MAX_ALLOCATORS; i++) {
		const struct allocator_instance *instance = probe_set->allocators[i].instance;

		if (instance && !instance->behind_shim)
			return false; /* nothing says how often it is called */
	}
	return figure_known(allocs_per_s) &&
	       2 * allocs_per_s * kernel_get()->costs.emulated_s <= auditee->budget;
}

/* Takes over the obstacle, which is why there was no window, or NULL. */
static void add_result(struct auditee *auditee, struct discovery *discovery, char *obstacle,
		       const struct window_result *result)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&auditor.lock);

	if (obstacle) {
		outcome_set_obstacle(&auditee->outcome, obstacle);
		auditee->due_s = clock_now_s() + MIN_REST_S;
	} else {
		outcome_add(&auditee->outcome, &result->comparison);
		coverage_add_calls(auditee->called, discovery, result->calls);
	}
	g_free(obstacle);
}

/* Returns what the window cost the process and the collector together. */
static double run_window(struct auditee *auditee, struct discovery *discovery,
			 const struct probe_set *probe_set, double start_cpu_s)
{
	struct window_result result = { 0 };
	int error = window_run(probe_set, auditee->segment, &result);
	double own_s = clock_thread_cpu_s() - start_cpu_s;

	add_result(auditee, discovery, error ? probe_set_explain(probe_set, error) : NULL, &result);
	g_mutex_lock(&auditor.lock);
	outcome_name_callers(&auditee->outcome, auditee->target, &auditor.lock);
	auditee->in_window = false;
	g_mutex_unlock(&auditor.lock);
	window_finish(&result);
	own_s += result.keeper_cpu_s;

	double target_s = result.cost_s + result.transit_cost_s;

	if (!error)
		diag_verbose(
			"pid %d: a window of %.1f ms cost it %.1f ms, and the collector %.1f ms",
			target_pid(auditee->target), result.open_s * 1e3, target_s * 1e3,
			own_s * 1e3);
	return target_s + own_s;
}

/* Called with the lock, which it drops while it works. Returns the cost. */
static double audit(struct auditee *auditee)
{
	struct discovery *discovery = discovery_ref(auditee->discovery);
	figure allocs_per_s = auditee->allocs_per_s;
	double start_cpu_s = clock_thread_cpu_s(), cost_s = 0;
	const struct kernel *kernel = kernel_get();
	struct probe_set probe_set;
	char *obstacle = NULL;

	auditee->in_window = true;
	g_mutex_unlock(&auditor.lock);

	int error = probe_set_open(&probe_set, auditee->target, discovery, kernel->links);

	if (kernel->error)
		obstacle = kernel_explain(kernel->error);
	else if (error)
		obstacle = probe_set_explain(&probe_set, error);
	else if (!is_affordable(auditee, &probe_set, allocs_per_s))
		obstacle = g_strdup_printf(
			"%s, so a window would slow this process for about a "
			"second: --audit always or --max-overhead none accepts that",
			probe_set_why_slow(&probe_set));
	else
		cost_s = run_window(auditee, discovery, &probe_set, start_cpu_s);
	if (obstacle)
		add_result(auditee, discovery, obstacle, NULL);
	probe_set_close(&probe_set);
	discovery_unref(discovery);
	g_mutex_lock(&auditor.lock);
	auditee->in_window = false;
	return cost_s;
}

/*
 * Takes an auditee that is due out of the queue, or says when to look again. Every second turn
 * prefers a process that allocates, so that the idle shells of a tree do not keep it waiting.
 */
static struct auditee *take_turn(double *wait_s)
{
	double now_s = clock_now_s();
	struct auditee *chosen = NULL;

	*wait_s = 3600;
	for (GList *item = auditor.waiting.head; item; item = item->next) {
		struct auditee *auditee = item->data;
		double due_s = MAX(auditee->due_s, auditee->always ? 0 : auditor.rest_until_s);

		if (due_s > now_s)
			*wait_s = MIN(*wait_s, due_s - now_s);
		else if (!chosen || (auditor.turns % 2 == 0 && chosen->allocs_per_s <= 0 &&
				     auditee->allocs_per_s > 0))
			chosen = auditee;
	}
	auditor.turns += g_queue_remove(&auditor.waiting, chosen);
	return chosen;
}

static void *serve(void *unused)
{
	(void)unused;
	g_mutex_lock(&auditor.lock);
	for (;;) {
		double wait_s;
		struct auditee *auditee = take_turn(&wait_s);

		if (!auditee) {
			g_cond_wait_until(&auditor.changed, &auditor.lock,
					  g_get_monotonic_time() + lround(wait_s * 1e6) + 1);
			continue;
		}

		/* The first call is slow, and the end of the process must not wait for it. */
		g_mutex_unlock(&auditor.lock);
		kernel_get();
		g_mutex_lock(&auditor.lock);

		double cost_s = auditee->stopped ? 0 : audit(auditee);

		auditor.rest_until_s = clock_now_s() + MAX(cost_s / auditee->budget, MIN_REST_S);
		if (auditee->stopped)
			auditee_unref(auditee);
		else
			g_queue_push_tail(&auditor.waiting, auditee);
	}
	return NULL;
}

struct auditee *auditee_open(const struct process *process, const struct settings *settings)
{
	struct auditee *auditee = g_atomic_rc_box_new0(struct auditee);

	auditee->target = target_ref(process->target);
	auditee->segment = segment_ref(process->segment);
	auditee->always = settings->audit == AUDIT_MODE_ALWAYS;
	auditee->budget = settings->max_overhead == OVERHEAD_DEFAULT ? DEFAULT_BUDGET
								     : settings->max_overhead;
	if (settings->max_overhead != OVERHEAD_DEFAULT && process->plan.mappings == SOURCE_PROBES)
		auditee->budget *= 1 - TRACER_MAPPINGS_SHARE;
	auditee->allocs_per_s = FIGURE_ABSENT;
	auditee->called = coverage_new();
	outcome_init(&auditee->outcome);
	outcome_set_obstacle(
		&auditee->outcome,
		auditee->always ? "there was no time for a window yet"
				: "there was no window yet: --audit always starts them at once");
	/* The first window waits until its cost is within the budget for the process's lifetime. */
	if (process->plan.from_birth && !auditee->always)
		auditee->due_s = clock_now_s() + WINDOW_COST_S / auditee->budget;

	if (!kernel_permits_probes()) {
		g_autofree char *reason = kernel_explain(-EPERM);

		outcome_set_obstacle(&auditee->outcome, reason);
		auditee->stopped = true;
	}
	return auditee;
}

void auditee_set_discovery(struct auditee *auditee, struct discovery *discovery)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&auditor.lock);

	if (auditee->stopped)
		return;
	if (!auditee->discovery) {
		g_queue_push_tail(&auditor.waiting, g_atomic_rc_box_acquire(auditee));
		g_cond_signal(&auditor.changed);
	}
	discovery_unref(auditee->discovery);
	auditee->discovery = discovery_ref(discovery);
	if (!auditor.thread)
		auditor.thread = g_thread_new("audit", serve, NULL);
}

void auditee_read(struct auditee *auditee, struct process *process, struct coverage *coverage)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&auditor.lock);

	auditee->allocs_per_s = process->plan.light && !figure_known(process->now.allocs)
					? (figure)process->estimate.allocs_per_s
					: process->now.allocs_per_s;
	outcome_publish(&auditee->outcome, process);
	coverage_move_calls(coverage, auditee->called);
}

bool auditee_stop(struct auditee *auditee)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&auditor.lock);

	if (!auditee->stopped && g_queue_remove(&auditor.waiting, auditee))
		auditee_unref(auditee);
	auditee->stopped = true;
	return !auditee->in_window;
}

void auditee_close(struct auditee *auditee)
{
	if (!auditee)
		return;
	auditee_stop(auditee);
	auditee_unref(auditee);
}
