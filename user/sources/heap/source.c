/* The source `heap`: decides when to survey a process, and runs each survey as a job. */
#include "model/source.h"

#include <errno.h>

#include "base/clock.h"
#include "shm/segment.h"
#include "sources/heap/publish.h"
#include "sources/heap/walk.h"
#include "sources/scan_slot.h"

/* A launched process is left alone until it is this old, so that short ones cost nothing. */
#define FIRST_AGE_S 0.25
/* The least time between surveys. The lane's pace stretches it for a large heap. */
#define PERIOD_S 0.25
#define PERIOD_BESIDE_SHIM_S 0.5
#define PERIOD_AFTER_ERROR_S 5.0
/*
 * The lane rests long after a census. A process that the user asked for waits only this many times
 * the cost of its own last survey.
 */
#define PATIENCE 100
#define LEAST_PATIENCE_S 1.0
/* The collector waits at its end for an up-to-date figure if the last one cost less than this. */
#define CHEAP_S 1.0

struct survey_job {
	struct target *target;
	struct segment *segment; /* or NULL */

	int error;
	double cpu_s;
	GArray *heaps;	       /* struct heap */
	struct ledger *ledger; /* or NULL */
	struct balance_span balance;
};

struct state {
	struct scan_slot slot;
	struct job *last; /* the latest that has a result to show, or NULL */
	double next_s;
	unsigned contradictions;
};

static void widen_balance(const struct segment *segment, struct balance_span *span)
{
	struct segment_totals totals;
	figure blocks;

	if (!segment || segment_read_totals(segment, &totals))
		return;
	blocks = figure_minus(totals.allocs, totals.frees);
	span->low_bytes = figure_known(span->low_bytes) ? MIN(span->low_bytes, totals.balance_bytes)
							: totals.balance_bytes;
	span->high_bytes = MAX(span->high_bytes, totals.balance_bytes);
	span->blocks = MAX(span->blocks, blocks);
	span->threads = totals.peak_threads;
}

static void survey_work(void *data, const struct job *job)
{
	struct survey_job *survey = data;
	double start_s = clock_thread_cpu_s();

	widen_balance(survey->segment, &survey->balance);
	survey->error = heap_walk(survey->target, job, survey->heaps,
				  survey->segment ? NULL : &survey->ledger);
	widen_balance(survey->segment, &survey->balance);
	survey->cpu_s = clock_thread_cpu_s() - start_s;
	if (survey->ledger)
		survey->ledger->cpu_s = survey->cpu_s;
}

static void survey_destroy(void *data)
{
	struct survey_job *survey = data;

	target_unref(survey->target);
	segment_unref(survey->segment);
	g_array_unref(survey->heaps);
	ledger_free(survey->ledger);
	g_free(survey);
}

static void start_survey(struct state *state, const struct process *process, enum job_pace pace)
{
	struct survey_job *survey = g_new0(struct survey_job, 1);

	survey->target = target_ref(process->target);
	survey->segment = process->segment ? segment_ref(process->segment) : NULL;
	survey->heaps = g_array_new(FALSE, FALSE, sizeof(struct heap));
	survey->balance.low_bytes = FIGURE_ABSENT;
	scan_slot_start(&state->slot, pace, survey_work, survey, survey_destroy);
}

static const struct survey_job *last_survey(const struct state *state)
{
	return state->last ? job_result(state->last) : NULL;
}

/* Also between surveys, because discovery may learn of another allocator at any time. */
static void publish(const struct state *state, struct process *process)
{
	const struct survey_job *survey = last_survey(state);

	if (survey)
		findings_publish(process, survey->heaps, survey->error);
}

static void collect(struct state *state, struct process *process)
{
	struct survey_job *survey = state->slot.job ? job_result(state->slot.job) : NULL;
	double period_s = process->segment ? PERIOD_BESIDE_SHIM_S : PERIOD_S;

	if (!survey || survey->error == -ESRCH) {
		/* If it ended or called exec, the figures from before stand. */
		if (survey)
			g_clear_pointer(&state->slot.job, job_close);
		publish(state, process);
		return;
	}
	job_close(state->last);
	state->last = g_steal_pointer(&state->slot.job);
	state->next_s = clock_now_s() + (survey->error ? PERIOD_AFTER_ERROR_S : period_s);
	publish(state, process);
	findings_check_balance(process, &survey->balance, &state->contradictions);

	/* Without a total, part of the heap would pass for memory outside it. */
	if (survey->ledger && figure_known(process->now.allocator_bytes)) {
		ledger_free(process->ledger);
		process->ledger = g_steal_pointer(&survey->ledger);
	}
}

static void *heap_open(struct process *process, const struct settings *settings)
{
	bool launched = process->role == ROLE_LAUNCHED || process->role == ROLE_DESCENDANT;
	struct state *state;

	(void)settings;
	if (!launched && process->role != ROLE_NAMED && process->role != ROLE_CHOSEN)
		return NULL;
	state = g_new0(struct state, 1);
	state->next_s = launched ? clock_now_s() + FIRST_AGE_S : 0;
	return state;
}

static bool is_asked_for(const struct process *process)
{
	return process->role == ROLE_NAMED || process->role == ROLE_LAUNCHED;
}

static bool is_overdue(const struct state *state, const struct process *process)
{
	const struct survey_job *survey = last_survey(state);

	return survey && is_asked_for(process) && state->slot.pace == JOB_PACED &&
	       clock_now_s() - state->next_s > MAX(survey->cpu_s * PATIENCE, LEAST_PATIENCE_S);
}

static void heap_read(void *opaque, struct process *process)
{
	struct state *state = opaque;
	bool urgent = !state->last && process->role != ROLE_DESCENDANT;

	collect(state, process);
	/* Whether it has a shim decides who makes the ledger. */
	if (!state->slot.job && !process->searching && clock_now_s() >= state->next_s)
		start_survey(state, process, urgent ? JOB_NOW : JOB_PACED);
	else if (state->slot.job && is_overdue(state, process))
		start_survey(state, process, JOB_NOW);
}

static bool wants_last_survey(const struct state *state, const struct process *process)
{
	const struct survey_job *survey = last_survey(state);

	if (!is_asked_for(process))
		return !survey && process->role == ROLE_CHOSEN;
	return !survey || (!survey->error && survey->cpu_s < CHEAP_S);
}

static bool heap_finish(void *opaque, struct process *process)
{
	struct state *state = opaque;

	collect(state, process);
	if (scan_slot_needs_last(&state->slot, process, wants_last_survey(state, process)))
		start_survey(state, process, JOB_NOW);
	return scan_slot_is_finished(&state->slot);
}

static void heap_close(void *opaque)
{
	struct state *state = opaque;

	job_close(state->slot.job);
	job_close(state->last);
	g_free(state);
}

const struct source source_heap = { heap_open, heap_read, heap_finish, heap_close };
