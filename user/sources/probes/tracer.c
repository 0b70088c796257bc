#include "sources/probes/tracer.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/diag.h"
#include "sources/probes/registers.h"
#include "sources/probes/returns.h"
#include "sources/probes/tracer_state.h"
#include "sources/probes/validity.h"
#include "tracer.skel.h"

enum { MAX_TRACERS = 16, DEFAULT_BLOCKS = 1 << 20, MAX_BLOCKS = 1 << 26 };

/* Blocks are sampled less as the ring fills. Every mapping is wanted, so theirs is larger. */
enum { HEAP_RING_BYTES = 4 << 20, MAPPINGS_RING_BYTES = 8 << 20, UNUSED_RING_BYTES = 64 << 10 };

/* A burst may use this many seconds' budget at once: 10 ms of the target's time, by default. */
static const double BURST_S = 0.25;

/* Attaching visits every process that maps the C library, so it is not done more often. */
static const double LEAST_REST_S = 1;

static const double ROUND_S = 0.1;

static int running_tracers[2]; /* by is_on_mappings() */

static void clear_tracer(void *data)
{
	struct tracer *tracer = data;

	target_unref(tracer->target);
	discovery_unref(tracer->discovery);
	site_log_unref(tracer->log);
	g_mutex_clear(&tracer->lock);
	g_free(tracer->failure);
}

static unsigned choose_max_blocks(void)
{
	const char *wanted = g_getenv("ACCOUNTD_PROBE_BLOCKS");
	guint64 blocks = DEFAULT_BLOCKS;

	if (wanted && !g_ascii_string_to_unsigned(wanted, 10, 1, MAX_BLOCKS, &blocks, NULL))
		diag_warning("ACCOUNTD_PROBE_BLOCKS is ignored: it is not a number from 1 to %d",
			     MAX_BLOCKS);
	return blocks;
}

static void fit_to_subject(struct tracer *tracer)
{
	struct tracer_bpf *skeleton = tracer->skeleton;
	bool on_mappings = is_on_mappings(tracer);

	tracer->max_blocks = on_mappings ? 1 : choose_max_blocks();
	bpf_map__set_max_entries(skeleton->maps.blocks, tracer->max_blocks);
	bpf_map__set_max_entries(
		on_mappings ? skeleton->maps.threads : skeleton->maps.pending_mappings, 1);
	bpf_map__set_max_entries(skeleton->maps.events, on_mappings   ? MAPPINGS_RING_BYTES
							: tracer->log ? HEAP_RING_BYTES
								      : UNUSED_RING_BYTES);
	bpf_program__set_autoload(skeleton->progs.on_instruction, !on_mappings);
	bpf_program__set_autoload(skeleton->progs.on_return, !on_mappings);
	bpf_program__set_autoload(skeleton->progs.on_mapping, on_mappings);
	skeleton->bss->tracer.stacks.register_bytes = tracer->log ? registers_bytes : 0;
	skeleton->bss->tracer.stacks.libc_code = tracer->probe_set.libc_code;
}

static int load(struct tracer *tracer)
{
	tracer->skeleton = tracer_bpf__open();
	if (!tracer->skeleton)
		return -errno;
	fit_to_subject(tracer);

	int error = links_load(tracer->probe_set.links, tracer->skeleton->skeleton);
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tracer->lock);

	if (!error && tracer->log)
		error = event_reader_open(tracer->target, tracer->skeleton->maps.events,
					  tracer->log, !is_on_mappings(tracer), &tracer->reader);
	return error ? error
		     : limiter_open(&tracer->skeleton->bss->tracer.meter,
				    tracer->skeleton->maps.alarms, &tracer->limiter);
}

static int attach(const struct tracer *tracer, struct links *links)
{
	if (is_on_mappings(tracer))
		return probe_set_attach(&tracer->probe_set, links,
					tracer->skeleton->progs.on_mapping, LINK_AT_POINT,
					PROBE_INSTRUCTIONS);

	int error =
		probe_set_attach(&tracer->probe_set, links, tracer->skeleton->progs.on_instruction,
				 LINK_AT_POINT, PROBE_INSTRUCTIONS);

	if (error)
		return error;
	return probe_set_attach(&tracer->probe_set, links, tracer->skeleton->progs.on_return,
				LINK_AT_RETURN, PROBE_PLAIN_RESULTS);
}

/*
 * A forked child is not probed, but inherits the breakpoints and would trap at each. Whenever a
 * link is closed, the kernel takes them out of every process that no other link wants them in. The
 * second round catches a fork that had not yet copied the memory.
 */
static void clear_breakpoints(void *data, void *unused)
{
	const struct tracer *tracer = data;
	struct wire_meter *meter = &tracer->skeleton->bss->tracer.meter;
	uint64_t forks = meter->forks;

	(void)unused;
	for (int round = 0; round < 2;) {
		struct links *links =
			links_new(tracer->probe_set.links, tracer->probe_set.thread, NULL, 0);

		round += probe_set_attach(&tracer->probe_set, links,
					  tracer->skeleton->progs.on_clear, LINK_AT_POINT,
					  PROBE_INSTRUCTIONS) != -EINTR;
		links_close(links);
	}
	meter->cleared_forks = forks;
}

/*
 * The kernel ties probes to one thread. Once that ends it may drop them, and the breakpoints can
 * no longer be cleared from a child.
 */
static bool has_lost_probes(const struct probe_set *probe_set, bool must_clear)
{
	if (probe_set_thread_lives(probe_set))
		return false;
	if (probe_set->links == LINKS_MULTI && kernel_get()->links_outlive_first_thread &&
	    !must_clear && probe_set_breakpoints_remain(probe_set))
		return false;
	/* The whole process may be ending, and then the counts are complete. */
	g_usleep(ROUND_S * 1e6);
	return probe_set_process_lives(probe_set);
}

static const char UNSAFE_RETURNS[] = "it has a seccomp filter, under which a return probe on this "
				     "kernel could kill it: use Linux "
				     "6.12.14, 6.13.3 or later, or " REMEDY_USE_THE_SHIM;

char *tracer_find_failure(const struct tracer *tracer, const struct wire_tracer *counts)
{
	if (counts->meter.overdrawn)
		return g_strdup_printf("it calls its allocator too often for probes to stay within "
				       "%g%% overhead, so they were detached: " REMEDY_USE_THE_SHIM
				       ", or accept the cost with --max-overhead none",
				       tracer->budget * 100);
	if (counts->meter.abandoned)
		return probe_set_explain(&tracer->probe_set, -EINTR);
	if (!returns_are_safe(tracer->target))
		return g_strdup(UNSAFE_RETURNS);
	return validity_fault(&counts->totals, tracer->max_blocks);
}

static bool is_closed(struct tracer *tracer)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tracer->lock);

	return tracer->closed;
}

/* Returns why the probes must go, or NULL if the tracer was closed. */
static char *enforce_budget(struct tracer *tracer, struct links *links, GThreadPool *clearer)
{
	const struct wire_tracer *counts = &tracer->skeleton->bss->tracer;
	uint64_t queued_forks = 0;
	char *failure = NULL;

	limiter_arm(tracer->limiter);
	g_mutex_lock(&tracer->lock);
	tracer->counts = counts;
	g_mutex_unlock(&tracer->lock);

	while (!failure && !is_closed(tracer)) {
		limiter_wait(tracer->limiter, -1, ROUND_S);

		uint64_t forks = counts->meter.forks;
		/* Perf links take their breakpoints out of a child by themselves. */
		bool must_clear = forks != queued_forks && tracer->probe_set.links == LINKS_MULTI;

		failure = tracer_find_failure(tracer, counts);
		if (!failure && links_check(links))
			failure = probe_set_explain(&tracer->probe_set, links_check(links));
		if (!failure && has_lost_probes(&tracer->probe_set, must_clear))
			failure = g_strdup(
				"the thread that the probes were attached through has ended, and "
				"the kernel dropped them: attach again, or " REMEDY_USE_THE_SHIM);
		if (must_clear && !g_thread_pool_unprocessed(clearer)) {
			queued_forks = forks;
			g_thread_pool_push(clearer, tracer, NULL);
		}
	}
	return failure;
}

/* Takes over the text. */
static void give_up(struct tracer *tracer, char *failure)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tracer->lock);

	if (tracer->counts)
		memcpy(tracer->calls, tracer->counts->meter.calls, sizeof(tracer->calls));
	/* Probes on mappings that are only over budget come back. */
	if (is_on_mappings(tracer) && tracer->counts && tracer->counts->meter.overdrawn)
		g_clear_pointer(&failure, g_free);
	tracer->counts = NULL;
	tracer->failure = failure;
}

/* Attaches, and returns once the probes are detached again, with how long they were armed. */
static double trace(struct tracer *tracer)
{
	double budget = tracer->share * tracer->budget;
	/* A pool of threads is often started at once, so the small share gets a longer burst. */
	double burst_s = is_on_mappings(tracer) ? LEAST_REST_S : BURST_S;
	GThreadPool *clearer = g_thread_pool_new(clear_breakpoints, NULL, 1, true, NULL);
	const struct tracer_bpf__bss *globals = tracer->skeleton->bss;
	struct links *links = links_new(
		tracer->probe_set.links, tracer->probe_set.thread, tracer->skeleton->maps.bss,
		(const char *)&globals->tracer.meter - (const char *)globals);
	struct hit_costs costs = kernel_get()->costs;

	costs.emulated_s *= TRACER_COST_MARGIN;
	limiter_prepare(tracer->limiter, target_pid(tracer->target), costs,
			(struct allowance){ budget, budget * burst_s });
	limiter_set_urgent(true);

	int error = attach(tracer, links);
	double armed_s = clock_now_s();

	give_up(tracer, error ? probe_set_explain(&tracer->probe_set, error)
			      : enforce_budget(tracer, links, clearer));
	limiter_disarm(tracer->limiter);
	armed_s = clock_now_s() - armed_s;
	links_close(links);
	limiter_set_urgent(false);
	g_thread_pool_free(clearer, true, true);
	return armed_s;
}

static void wait_for_reader(struct tracer *tracer)
{
	int ticket = 0;

	while (!is_closed(tracer) && !event_reader_catch_up(tracer->reader, &ticket))
		limiter_wait(tracer->limiter, -1, ROUND_S / 10);
}

/* Rests after each spell that went over budget, for as long as it takes to pay for it. */
static void trace_mappings(struct tracer *tracer)
{
	const struct wire_meter *meter = &tracer->skeleton->bss->tracer.meter;
	struct mapping_table *table = site_log_mappings(tracer->log);
	double start_s = clock_now_s(), armed_s = trace(tracer);

	while (!tracer->failure && !is_closed(tracer)) {
		double owed_s = (double)(meter->debt_ns + meter->unarmed_ns) / 1e9;
		double until_s = clock_now_s() +
				 fmax(owed_s / (tracer->share * tracer->budget), LEAST_REST_S);
		double seen_share = armed_s / (until_s - start_s);

		wait_for_reader(tracer);
		mapping_table_note_gap(table, seen_share);
		mapping_table_set_caveat(
			table,
			"It maps memory or forks too often for probes to stay within their budget, "
			"so they see %.2g%% of the time, and the call sites of mappings are too "
			"low: raise --max-overhead, or start it under 'accountd run'.",
			100 * seen_share);
		while (!is_closed(tracer) && clock_now_s() < until_s)
			limiter_wait(tracer->limiter, -1,
				     fmin(until_s - clock_now_s(), LEAST_REST_S));
		if (is_closed(tracer))
			return;
		armed_s += trace(tracer);
	}
}

static void open_and_trace(struct tracer *tracer)
{
	enum link_kind links = kernel_get()->links;
	int error = is_on_mappings(tracer)
			    ? probe_set_open_mappings(&tracer->probe_set, tracer->target, links)
			    : probe_set_open(&tracer->probe_set, tracer->target, tracer->discovery,
					     links);

	if (!error && tracer->probe_set.links == LINKS_PERF && tracer->budget_is_default)
		give_up(tracer, g_strdup_printf("%s, so probes take seconds to detach from a "
						"process that turns busy: accept that by giving "
						"--max-overhead, or " REMEDY_USE_THE_SHIM,
						probe_set_why_slow(&tracer->probe_set)));
	else if (error || (error = load(tracer)))
		give_up(tracer, probe_set_explain(&tracer->probe_set, error));
	else if (is_on_mappings(tracer))
		trace_mappings(tracer);
	else
		trace(tracer);

	g_mutex_lock(&tracer->lock);
	struct event_reader *reader = g_steal_pointer(&tracer->reader);

	g_clear_pointer(&tracer->limiter, limiter_close);
	g_mutex_unlock(&tracer->lock);
	event_reader_close(reader);
	tracer_bpf__destroy(tracer->skeleton);
	probe_set_close(&tracer->probe_set);
}

static void *run(void *data)
{
	struct tracer *tracer = data;

	if (kernel_get()->error)
		give_up(tracer, kernel_explain(kernel_get()->error));
	else if (!is_on_mappings(tracer) && !returns_are_safe(tracer->target))
		give_up(tracer, g_strdup(UNSAFE_RETURNS));
	else
		open_and_trace(tracer);
	/* Atomic only because the loop's thread reads it; it orders nothing. */
	g_atomic_int_add(&running_tracers[is_on_mappings(tracer)], -1);
	g_atomic_rc_box_release_full(tracer, clear_tracer);
	return NULL;
}

const struct allocator_instance *tracer_hidden_allocator(const struct discovery *discovery)
{
	for (guint i = 0; i < discovery->instances->len; i++) {
		const struct allocator_instance *instance = discovery_instance(discovery, i);

		if (instance_is_in_program(instance) && !instance_has_entries(instance) &&
		    instance->use != ALLOCATOR_IDLE)
			return instance;
	}
	return NULL;
}

static struct tracer *tracer_new(const struct process *process, const struct settings *settings)
{
	struct tracer *tracer = g_atomic_rc_box_new0(struct tracer);

	tracer->target = target_ref(process->target);
	tracer->budget_is_default = settings->max_overhead == OVERHEAD_DEFAULT;
	tracer->budget = tracer->budget_is_default ? TRACER_DEFAULT_BUDGET : settings->max_overhead;
	g_mutex_init(&tracer->lock);
	return tracer;
}

static void start(struct tracer *tracer)
{
	int *running = &running_tracers[is_on_mappings(tracer)];

	if (g_atomic_int_get(running) >= MAX_TRACERS) {
		tracer->failure =
			g_strdup_printf("probes are already attached to %d processes, which is the "
					"most: choose fewer, or " REMEDY_USE_THE_SHIM,
					MAX_TRACERS);
		return;
	}
	g_atomic_int_inc(running);
	g_thread_unref(g_thread_new("tracer", run, g_atomic_rc_box_acquire(tracer)));
}

struct tracer *tracer_open(const struct process *process, struct discovery *discovery,
			   const struct settings *settings)
{
	struct tracer *tracer = tracer_new(process, settings);
	const struct allocator_instance *hidden = tracer_hidden_allocator(discovery);

	tracer->discovery = discovery_ref(discovery);
	tracer->share = process->plan.mappings == SOURCE_PROBES ? 1 - TRACER_MAPPINGS_SHARE : 1;
	if (process->plan.sites == SOURCE_PROBES)
		tracer->log = site_log_ref(process->site_log);
	if (hidden)
		tracer->failure = g_strdup_printf(
			"the %s allocator in its executable has no symbols that can be probed",
			instance_obstacle(hidden));
	else
		start(tracer);
	return tracer;
}

struct tracer *tracer_open_mappings(const struct process *process, const struct settings *settings)
{
	struct tracer *tracer = tracer_new(process, settings);

	tracer->share = TRACER_MAPPINGS_SHARE;
	tracer->log = site_log_ref(process->site_log);
	start(tracer);
	return tracer;
}

bool tracer_catch_up(struct tracer *tracer)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held =
		tracer ? g_mutex_locker_new(&tracer->lock) : NULL;

	return !tracer || !tracer->reader || event_reader_catch_up(tracer->reader, &tracer->ticket);
}

void tracer_close(struct tracer *tracer, struct process *process)
{
	if (!tracer)
		return;
	if (process->state == PROCESS_RUNNING && !is_on_mappings(tracer))
		tracer_clear_balance(process);
	g_mutex_lock(&tracer->lock);
	tracer->closed = true;
	if (tracer->limiter)
		limiter_wake(tracer->limiter);
	g_mutex_unlock(&tracer->lock);
	g_atomic_rc_box_release_full(tracer, clear_tracer);
}
