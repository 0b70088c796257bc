/* source_heap: decides when to walk a process's heaps from outside, and runs each walk as a job. */
#include "model/source.h"

#include <errno.h>

#include "allocators/unread.h"
#include "base/clock.h"
#include "base/periodic.h"
#include "model/ledger_urgency.h"
#include "shm/segment.h"
#include "sources/heap/publish.h"
#include "sources/heap/walk.h"
#include "target/proc_stat.h"

/* A launched process is left alone until it is this old, so that short ones cost nothing. */
#define FIRST_AGE_S 0.25
/* The least time between walks. The queue's pace stretches it for a large heap. */
#define PERIOD_S 0.25
#define PERIOD_BESIDE_SHIM_S 0.5
#define PERIOD_AFTER_ERROR_S 5.0
/*
 * The queue rests long after a census. A process that the user asked for waits only this many times
 * the cost of its own last walk.
 */
#define PATIENCE 100
#define LEAST_PATIENCE_S 1.0
/* The collector waits at its end for an up-to-date figure if the last one cost less than this. */
#define CHEAP_S 1.0

struct heap_job {
	struct target *target;
	struct segment *segment; /* or NULL */
	const struct backend *unread;
	bool wants_ledger;
	bool supplies_ledger;
	bool wants_contents;

	int error;
	GArray *heaps;	       /* struct heap */
	struct ledger *ledger; /* or NULL */
	struct balance_span balance;
	struct heap_contents contents;
};

struct heap_source {
	struct periodic periodic;
	unsigned contradictions;
	figure walked_anon_bytes; /* RSS when the last walk was started */
	struct contents_history contents;

	/* From the last walk that found the process alive. */
	GArray *heaps; /* NULL before the first */
	int error;
	struct ledger *ledger; /* until the process takes it; or NULL */
};

static void widen_balance(const struct segment *segment, struct balance_span *span)
{
	struct segment_totals totals;
	figure blocks;

	if (!segment || segment_read_totals(segment, &totals))
		return;
	blocks = figure_minus(totals.allocs, totals.frees);
	*(figure_known(span->low_bytes) ? &span->light.after : &span->light.before) =
		totals.samples;
	span->low_bytes = figure_known(span->low_bytes) ? MIN(span->low_bytes, totals.balance_bytes)
							: totals.balance_bytes;
	span->high_bytes = MAX(span->high_bytes, totals.balance_bytes);
	span->blocks = MAX(span->blocks, blocks);
	span->threads = totals.peak_threads;
}

/* Light mode gives a thread no slot, so only the kernel knows how many there are. */
static int64_t count_threads(const struct target *target)
{
	g_autofree char *status = NULL;
	const char *at = target_read_proc(target, "status", &status) ? "" : status;
	figure threads = proc_next_number(&at, "\nThreads:");

	return MAX(threads, 1);
}

static void work(void *data, const struct job *job)
{
	struct heap_job *walk = data;

	widen_balance(walk->segment, &walk->balance);
	walk->error = heap_walk(walk->target, walk->segment, job, walk->unread, walk->heaps,
				walk->wants_ledger ? &walk->ledger : NULL,
				walk->wants_contents ? &walk->contents : NULL);
	widen_balance(walk->segment, &walk->balance);
	if (walk->balance.light.after.mean_bytes)
		walk->balance.light.threads = count_threads(walk->target);
	if (walk->supplies_ledger && !walk->ledger && walk->error != -ESRCH &&
	    walk->error != -ECANCELED)
		walk->ledger = unread_make_ledger(walk->target, walk->segment, job);
}

static void destroy(void *data)
{
	struct heap_job *walk = data;

	target_unref(walk->target);
	segment_unref(walk->segment);
	g_array_unref(walk->heaps);
	ledger_free(walk->ledger);
	g_clear_pointer(&walk->contents.list, g_array_unref);
	g_free(walk);
}

static void start_walk(struct heap_source *state, const struct process *process, enum job_pace pace)
{
	static const struct periodic_kind kind = { QUEUE_SCAN, sizeof(struct heap_job), work,
						   destroy };
	struct heap_job walk = {
		.target = target_ref(process->target),
		.segment = segment_ref(process->segment),
		.unread = unread_backend(process),
		.supplies_ledger = process->plan.ledger == SOURCE_HEAP,
		/* What this very walk finds may make the plan turn to the heap reader. */
		.wants_ledger = process->plan.ledger == SOURCE_HEAP || !process_is_covered(process),
		.wants_contents = state->periodic.finishing || contents_are_due(&state->contents),
		.heaps = g_array_new(FALSE, FALSE, sizeof(struct heap)),
		.balance.low_bytes = FIGURE_ABSENT,
	};

	state->walked_anon_bytes = process->now.rss_anon_bytes;
	periodic_start(&state->periodic, &kind, pace, &walk);
}

static void keep_result(struct heap_source *state, const struct process *process,
			struct heap_job *walk)
{
	double period_s = process->plan.ledger == SOURCE_SHIM ? PERIOD_BESIDE_SHIM_S : PERIOD_S;

	if (state->heaps && state->periodic.pace == JOB_NOW)
		ledger_urgency_spend(state->periodic.cpu_s);
	g_clear_pointer(&state->heaps, g_array_unref);
	state->heaps = g_array_ref(walk->heaps);
	state->error = walk->error;
	ledger_free(state->ledger);
	state->ledger = g_steal_pointer(&walk->ledger);
	if (state->ledger)
		state->ledger->cpu_s = state->periodic.cpu_s;
	periodic_rest(&state->periodic,
		      walk->error && !state->ledger ? PERIOD_AFTER_ERROR_S : period_s);
}

static void collect(struct heap_source *state, struct process *process)
{
	struct heap_job *walk = periodic_collect(&state->periodic);
	/* If the process ended or called exec, the figures from before stand. */
	bool has_news = walk && walk->error != -ESRCH;

	if (has_news)
		keep_result(state, process, walk);
	/* Also between walks, because discovery may learn of another allocator at any time. */
	if (state->heaps)
		heap_publish(process, state->heaps, state->error);
	if (has_news) {
		heap_check_balance(process, &walk->balance, &state->contradictions);
		process->estimate.walk = walk->balance.light;
		if (walk->contents.list && !walk->error)
			contents_publish(&state->contents, &walk->contents, process->contents);
	}

	if (!state->ledger || process->plan.ledger != SOURCE_HEAP)
		return;
	/* Without a total, part of the heap would pass for memory outside it. */
	if (!figure_known(process->now.allocator_bytes) && figure_known(state->ledger->live_bytes))
		ledger_fold_heap(state->ledger);
	process_set_ledger(process, g_steal_pointer(&state->ledger));
}

static void *heap_open(struct process *process, const struct settings *settings)
{
	(void)settings;
	if (process->plan.attention == ATTENTION_GLANCE)
		return NULL;

	struct heap_source *state = g_new0(struct heap_source, 1);

	if (process->plan.from_birth)
		periodic_rest(&state->periodic, FIRST_AGE_S);
	return state;
}

static bool is_overdue(const struct periodic *periodic, const struct process *process)
{
	return periodic->running && periodic->pace == JOB_PACED &&
	       process->plan.attention == ATTENTION_PRINCIPAL &&
	       clock_now_s() - periodic->due_s > MAX(periodic->cpu_s * PATIENCE, LEAST_PATIENCE_S);
}

static bool is_ledger_left_behind(const struct periodic *periodic, const struct process *process)
{
	return periodic->running && periodic->pace == JOB_PACED &&
	       process->plan.ledger == SOURCE_HEAP && ledger_is_urgent(process, false);
}

static void heap_read(void *opaque, struct process *process)
{
	struct heap_source *state = opaque;

	collect(state, process);

	bool urgent = !state->heaps && process->plan.attention >= ATTENTION_CHOSEN;
	bool changed = process->plan.attention == ATTENTION_PRINCIPAL ||
		       process->now.rss_anon_bytes != state->walked_anon_bytes;

	/* Whether it has a shim decides who makes the ledger. */
	if (periodic_is_due_in_turn(&state->periodic, changed) && !process->searching)
		start_walk(state, process, urgent ? JOB_NOW : JOB_PACED);
	else if ((urgent && state->periodic.running && !periodic_is_hurrying(&state->periodic)) ||
		 is_overdue(&state->periodic, process) ||
		 is_ledger_left_behind(&state->periodic, process))
		start_walk(state, process, JOB_NOW);
}

static bool wants_last_walk(const struct heap_source *state, const struct process *process)
{
	enum attention attention = process->plan.attention;

	if (process_is_dead(process))
		return false;
	if (!state->heaps)
		return attention >= ATTENTION_CHOSEN;
	return attention == ATTENTION_PRINCIPAL && !state->error && state->periodic.cpu_s < CHEAP_S;
}

static bool heap_finish(void *opaque, struct process *process)
{
	struct heap_source *state = opaque;

	collect(state, process);
	if (periodic_needs_last_run(&state->periodic, wants_last_walk(state, process)) &&
	    !periodic_is_hurrying(&state->periodic))
		start_walk(state, process, JOB_NOW);
	return !state->periodic.running;
}

static void heap_close(void *opaque)
{
	struct heap_source *state = opaque;

	periodic_clear(&state->periodic);
	g_clear_pointer(&state->heaps, g_array_unref);
	ledger_free(state->ledger);
	contents_history_clear(&state->contents);
	g_free(state);
}

const struct source source_heap = {
	.open = heap_open,
	.read = heap_read,
	.finish = heap_finish,
	.close = heap_close,
};
