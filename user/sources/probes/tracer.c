#include "sources/probes/tracer.h"

#include <errno.h>
#include <string.h>

#include "base/diag.h"
#include "base/units.h"
#include "sources/probes/probe_set.h"
#include "sources/probes/validity.h"
#include "tracer.skel.h"

enum { MAX_TALLIES = 16, DEFAULT_BLOCKS = 1 << 20, MAX_BLOCKS = 1 << 26 };

/* A burst may spend at once the budget of this long: 12 ms of the target's time, by default. */
static const double BURST_S = 0.25;

static const double ROUND_S = 0.1;

struct tally {
	struct target *target;
	struct survey *survey;
	double budget;
	bool budget_is_default;

	/* The guarding thread's own. */
	struct probe_set probe_set;
	struct tracer_bpf *skeleton;
	unsigned max_blocks;

	GMutex lock;
	struct guard *guard;
	const struct wire_tally *counts; /* NULL unless the probes are attached */
	unsigned allocator_bits;
	uint64_t calls[WIRE_MAX_ALLOCATORS]; /* as the probes were detached */
	char *failure;			     /* why they were, or never went in */
	bool closed;
};

static int running_tallies;

static void clear_tally(void *data)
{
	struct tally *tally = data;

	target_unref(tally->target);
	survey_unref(tally->survey);
	g_mutex_clear(&tally->lock);
	g_free(tally->failure);
}

static int load(struct tally *tally)
{
	const char *wanted = g_getenv("ACCOUNTD_PROBE_BLOCKS");
	guint64 blocks = DEFAULT_BLOCKS;

	if (wanted && !g_ascii_string_to_unsigned(wanted, 10, 1, MAX_BLOCKS, &blocks, NULL))
		diag_warning("ACCOUNTD_PROBE_BLOCKS is ignored: it is not a number from 1 to %d",
			     MAX_BLOCKS);
	tally->max_blocks = blocks;
	tally->skeleton = tracer_bpf__open();
	if (!tally->skeleton)
		return -errno;
	bpf_map__set_max_entries(tally->skeleton->maps.blocks, tally->max_blocks);

	int error = links_load(tally->probe_set.links, tally->skeleton->skeleton);
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tally->lock);

	return error ? error
		     : guard_open(&tally->skeleton->bss->tally.meter, tally->skeleton->maps.alarms,
				  &tally->guard);
}

static int attach(const struct tally *tally, struct links *links)
{
	int error =
		probe_set_attach(&tally->probe_set, links, tally->skeleton->progs.on_instruction,
				 LINK_AT_POINT, PROBE_INSTRUCTIONS);

	if (error)
		return error;
	return probe_set_attach(&tally->probe_set, links, tally->skeleton->progs.on_return,
				LINK_AT_RETURN, PROBE_PLAIN_RESULTS);
}

/*
 * A forked child is not probed, but inherits the breakpoints and would trap at each. Whenever a
 * link is closed, the kernel takes them out of every process that no other link wants them in. The
 * second round catches a fork that had not yet copied the memory.
 */
static void sweep(void *data, void *unused)
{
	const struct tally *tally = data;

	(void)unused;
	for (int round = 0; round < 2; round++) {
		struct links *links = links_new(tally->probe_set.links, tally->probe_set.thread);

		probe_set_attach(&tally->probe_set, links, tally->skeleton->progs.on_sweep,
				 LINK_AT_POINT, PROBE_INSTRUCTIONS);
		links_close(links);
	}
}

/* The kernel ties probes to one thread. Once that ends it may drop them, and cannot sweep. */
static bool has_lost_probes(const struct probe_set *probe_set, bool must_sweep)
{
	if (probe_set_thread_lives(probe_set))
		return false;
	if (probe_set->links == LINKS_MULTI && kernel_get()->links_outlive_first_thread &&
	    !must_sweep && probe_set_breakpoints_remain(probe_set))
		return false;
	/* The whole process may be ending, and then the counts are complete. */
	g_usleep(ROUND_S * 1e6);
	return probe_set_process_lives(probe_set);
}

static char *find_failure(const struct tally *tally, const struct wire_tally *counts)
{
	if (counts->meter.overdrawn)
		return g_strdup_printf("it calls its allocator too often for probes to stay within "
				       "%g%% overhead, so they were detached: " DOUBT_USE_THE_SHIM
				       ", or accept the cost with --max-overhead none",
				       tally->budget * 100);
	return doubt_fault(&counts->totals, tally->max_blocks);
}

static bool is_closed(struct tally *tally)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tally->lock);

	return tally->closed;
}

/* Returns why the probes must go, or NULL if the tally was closed. */
static char *stand_guard(struct tally *tally, GThreadPool *sweeper)
{
	const struct wire_tally *counts = &tally->skeleton->bss->tally;
	uint64_t swept_forks = 0;
	char *failure = NULL;

	guard_arm(tally->guard);
	g_mutex_lock(&tally->lock);
	tally->counts = counts;
	tally->allocator_bits = tally->probe_set.allocator_bits;
	g_mutex_unlock(&tally->lock);

	while (!failure && !is_closed(tally)) {
		guard_wait(tally->guard, -1, ROUND_S);

		uint64_t forks = counts->totals.forks;
		/* Perf links take their breakpoints out of a child by themselves. */
		bool must_sweep = forks != swept_forks && tally->probe_set.links == LINKS_MULTI;

		failure = find_failure(tally, counts);
		if (!failure && has_lost_probes(&tally->probe_set, must_sweep))
			failure = g_strdup(
				"the thread that the probes were attached through has ended, and "
				"the kernel dropped them: attach again, or " DOUBT_USE_THE_SHIM);
		if (must_sweep && !g_thread_pool_unprocessed(sweeper)) {
			swept_forks = forks;
			g_thread_pool_push(sweeper, tally, NULL);
		}
	}
	return failure;
}

/* Takes over the text. */
static void give_up(struct tally *tally, char *failure)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tally->lock);

	if (tally->counts)
		memcpy(tally->calls, tally->counts->meter.calls, sizeof(tally->calls));
	tally->counts = NULL;
	tally->failure = failure;
}

static void keep(struct tally *tally)
{
	GThreadPool *sweeper = g_thread_pool_new(sweep, NULL, 1, true, NULL);
	struct links *links = links_new(tally->probe_set.links, tally->probe_set.thread);

	guard_prepare(tally->guard, target_pid(tally->target), kernel_get()->costs,
		      (struct allowance){ tally->budget, tally->budget * BURST_S });
	guard_set_urgent(true);

	int error = attach(tally, links);

	give_up(tally, error ? probe_set_explain(error) : stand_guard(tally, sweeper));
	guard_disarm(tally->guard);
	links_close(links);
	guard_set_urgent(false);
	g_thread_pool_free(sweeper, true, true);
}

static void probe_set_and_keep(struct tally *tally)
{
	int error = probe_set_open(&tally->probe_set, tally->target, tally->survey,
				   kernel_get()->links);

	if (!error && tally->probe_set.links == LINKS_PERF && tally->budget_is_default)
		give_up(tally, g_strdup("without uprobe_multi (Linux 6.10, and a first thread that "
					"still runs) probes take seconds to detach from a process "
					"that turns busy: accept that by giving --max-overhead, "
					"or " DOUBT_USE_THE_SHIM));
	else if (error || (error = load(tally)))
		give_up(tally, probe_set_explain(error));
	else
		keep(tally);

	g_mutex_lock(&tally->lock);
	g_clear_pointer(&tally->guard, guard_close);
	g_mutex_unlock(&tally->lock);
	tracer_bpf__destroy(tally->skeleton);
	probe_set_close(&tally->probe_set);
}

static void *run(void *data)
{
	struct tally *tally = data;

	if (kernel_get()->error)
		give_up(tally, kernel_explain(kernel_get()->error));
	else if (!kernel_get()->return_probes_are_safe)
		give_up(tally,
			g_strdup("on this kernel a return probe can kill a process under seccomp: "
				 "use Linux 6.12.14, 6.13.3 or later, or " DOUBT_USE_THE_SHIM));
	else
		probe_set_and_keep(tally);
	/* Atomic only because the loop's thread reads it; it orders nothing. */
	g_atomic_int_add(&running_tallies, -1);
	g_atomic_rc_box_release_full(tally, clear_tally);
	return NULL;
}

/* A balance of all but the program's own allocator would mislead more than it tells. */
static bool hides_its_allocator(const struct survey *survey)
{
	for (guint i = 0; i < survey->sightings->len; i++) {
		const struct sighting *sighting = survey_sighting(survey, i);

		if (sighting_is_in_program(sighting) && !sighting_has_entries(sighting))
			return true;
	}
	return false;
}

struct tally *tally_open(struct target *target, struct survey *survey,
			 const struct settings *settings)
{
	struct tally *tally = g_atomic_rc_box_new0(struct tally);

	tally->target = target_ref(target);
	tally->survey = survey_ref(survey);
	tally->budget_is_default = settings->max_overhead == OVERHEAD_DEFAULT;
	tally->budget = tally->budget_is_default ? TALLY_DEFAULT_BUDGET : settings->max_overhead;
	g_mutex_init(&tally->lock);
	if (hides_its_allocator(survey)) {
		tally->failure =
			g_strdup("the allocator in its executable has no symbols to probe");
	} else if (g_atomic_int_get(&running_tallies) >= MAX_TALLIES) {
		tally->failure =
			g_strdup_printf("probes are already attached to %d processes, which is the "
					"most: choose fewer, or " DOUBT_USE_THE_SHIM,
					MAX_TALLIES);
	} else {
		g_atomic_int_inc(&running_tallies);
		g_thread_unref(g_thread_new("tally", run, g_atomic_rc_box_acquire(tally)));
	}
	return tally;
}

static void publish_balance(struct process *process, const struct wire_totals *totals)
{
	process->source = SOURCE_PROBES;
	process->now.balance_bytes = totals->balance_bytes;
	process->now.peak_balance_bytes = MAX(totals->peak_bytes, totals->balance_bytes);
	process->now.allocs = totals->allocs;
	process->now.frees = totals->frees;
	process->now.allocated_bytes = totals->allocated_bytes;
	process_unwarn(process, "probes");
	if (totals->unknown_frees)
		process_warn(process, "probes-frees", WARNING_NOTE,
			     "The balance is of blocks allocated since the probes were attached, "
			     "and leaves out %s frees of unknown, older blocks.",
			     units_count(totals->unknown_frees).text);
	if (totals->failed_calls)
		process_warn(process, "probes-failures", WARNING_NOTE,
			     "The allocator failed %s calls, which left the balance as it was.",
			     units_count(totals->failed_calls).text);
}

static void clear_balance(struct process *process)
{
	if (process->source != SOURCE_PROBES)
		return;
	process->source = SOURCE_PROC;
	process->now.balance_bytes = FIGURE_ABSENT;
	process->now.peak_balance_bytes = FIGURE_ABSENT;
	process->now.allocs = FIGURE_ABSENT;
	process->now.frees = FIGURE_ABSENT;
	process->now.allocated_bytes = FIGURE_ABSENT;
	process_unwarn(process, "probes-frees");
	process_unwarn(process, "probes-failures");
}

static void withdraw_balance(struct process *process, const char *reason)
{
	clear_balance(process);
	process_warn(process, "probes", WARNING_BALANCE_PARTIAL,
		     "There is no balance, as there is no shim to read and %s.", reason);
}

bool tally_read(struct tally *tally, struct process *process, struct coverage *coverage)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tally->lock);

	if (tally->failure) {
		withdraw_balance(process, tally->failure);
		coverage_add_calls(coverage, tally->survey, tally->calls);
		coverage_set_probed(coverage, tally->survey, 0);
	}
	if (!tally->counts)
		return tally->failure;

	/* The guard may not have woken yet, so the counts are judged here too. */
	struct wire_tally counts = *tally->counts;
	g_autofree char *doubt = find_failure(tally, &counts);

	if (doubt || (doubt = doubt_suspicion(&counts.totals)))
		withdraw_balance(process, doubt);
	else
		publish_balance(process, &counts.totals);
	memcpy(tally->calls, counts.meter.calls, sizeof(tally->calls));
	coverage_add_calls(coverage, tally->survey, tally->calls);
	coverage_set_probed(coverage, tally->survey, doubt ? 0 : tally->allocator_bits);
	return true;
}

void tally_close(struct tally *tally, struct process *process)
{
	if (!tally)
		return;
	if (process->state == PROCESS_RUNNING)
		clear_balance(process);
	g_mutex_lock(&tally->lock);
	tally->closed = true;
	if (tally->guard)
		guard_wake(tally->guard);
	g_mutex_unlock(&tally->lock);
	g_atomic_rc_box_release_full(tally, clear_tally);
}
