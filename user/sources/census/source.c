/* source_census: decides when to take a census, and runs each as a job. */
#include "model/source.h"

#include <errno.h>

#include "allocators/unread.h"
#include "base/clock.h"
#include "base/periodic.h"
#include "model/ledger_urgency.h"
#include "sources/census/census.h"

#define FAILED_WARNING "census"
#define UNSEEN_WARNING "census-unseen"

enum { MIB = 1 << 20, NOTABLE_FREE_BYTES = 16 * MIB };

/* A descendant is left alone until it is this old, so that short ones cost nothing. */
static const double FIRST_AGE_S = 0.25;
/* The least time between censuses. The queue's pace stretches it for a large heap. */
static const double PERIOD_S = 0.5, PERIOD_AT_REST_S = 5;
/* The collector waits at its end for a fresh census if the last one cost less than this. */
static const double CHEAP_S = 1;

struct census_job {
	struct target *target;
	struct segment *segment;
	const struct backend *unread;
	int error;
	struct ledger *ledger;
};

struct census_source {
	struct periodic periodic;
	bool doubted;	     /* the latest census was set aside */
	bool marked;	     /* since the last was asked for */
	struct reading then; /* when the last was asked for */
};

static void census_work(void *data, const struct job *job)
{
	struct census_job *census = data;

	census->error =
		census_take(census->target, census->segment, job, census->unread, &census->ledger);
	if (census->error && census->error != -ESRCH && census->error != -ECANCELED)
		census->ledger = unread_make_ledger(census->target, census->segment, job);
}

static void census_destroy(void *data)
{
	struct census_job *census = data;

	target_unref(census->target);
	segment_unref(census->segment);
	ledger_free(census->ledger);
	g_free(census);
}

static void start_census(struct census_source *state, const struct process *process,
			 enum job_pace pace)
{
	static const struct periodic_kind kind = { QUEUE_SCAN, sizeof(struct census_job),
						   census_work, census_destroy };
	struct census_job census = { .target = target_ref(process->target),
				     .segment = segment_ref(process->segment),
				     .unread = unread_backend(process) };

	periodic_start(&state->periodic, &kind, pace, &census);
	state->marked = false;
	state->then = process->now;
}

static const char *failure_text(int error)
{
	switch (error) {
	case -EPERM:
	case -EACCES:
		return "reading its memory needs root or CAP_SYS_PTRACE";
	case -ENODATA:
		return "much of the shim's side table is in swap";
	case -EPROTO:
		return "the shim's side table makes no sense";
	case -ETIME:
		return "its census took far longer than its size allows";
	case -E2BIG:
		return "its small blocks are spread over more than 1 TiB";
	case -EPROTONOSUPPORT:
		return "its shim is of another version than this collector";
	default:
		return g_strerror(-error);
	}
}

/* Some allocators say what they handed out. In the others only the side table tells used from free.
 */
static void warn_of_unseen_blocks(struct process *process)
{
	const struct ledger *ledger = process->ledger;

	if (process_balance_is_partial(process) && backend_can_walk(ledger->allocator) &&
	    !backend_named(ledger->allocator)->tells_used_bytes &&
	    figure_known(ledger->retained_bytes) &&
	    ledger->retained_bytes + ledger->pinned_bytes >= NOTABLE_FREE_BYTES)
		process_warn(process, UNSEEN_WARNING, WARNING_NOTE,
			     "The shim may not see every malloc block, and the ledger counts any "
			     "that it misses as retained or pinned.");
	else
		process_unwarn(process, UNSEEN_WARNING);
}

/*
 * A heap that grows or is trimmed during a census has blocks outside its mappings, as another
 * allocator's would be. So a heap that could be read is only given up when two censuses agree.
 */
static bool is_doubtful(const struct process *process, const struct ledger *ledger)
{
	return ledger && process->ledger && backend_can_walk(process->ledger->allocator) &&
	       !backend_can_walk(ledger->allocator);
}

static void collect(struct census_source *state, struct process *process)
{
	struct census_job *census = periodic_collect(&state->periodic);

	if (!census || process->plan.ledger != SOURCE_SHIM)
		return;
	if (state->periodic.pace == JOB_NOW)
		ledger_urgency_spend(state->periodic.cpu_s);
	state->doubted = !state->doubted && !census->error && is_doubtful(process, census->ledger);
	if (state->doubted)
		return;
	periodic_rest(&state->periodic, census->ledger ? PERIOD_S : PERIOD_AT_REST_S);
	if (census->error && census->error != -ESRCH)
		process_warn(process, FAILED_WARNING, WARNING_NOTE, "%s: %s.",
			     census->ledger    ? "The ledger does not split the heap"
			     : process->ledger ? "The ledger is out of date"
					       : "There is no ledger",
			     failure_text(census->error));
	else if (!census->error)
		process_unwarn(process, FAILED_WARNING);
	if (census->ledger) {
		census->ledger->cpu_s = state->periodic.cpu_s;
		process_set_ledger(process, g_steal_pointer(&census->ledger));
		warn_of_unseen_blocks(process);
	}
}

static bool has_changed(const struct census_source *state, const struct process *process)
{
	return process->now.allocs != state->then.allocs ||
	       process->now.frees != state->then.frees ||
	       process->now.rss_bytes != state->then.rss_bytes;
}

static void *census_open(struct process *process, const struct settings *settings)
{
	struct census_source *state;

	(void)settings;
	if (process->plan.balance != SOURCE_SHIM || process->plan.attention == ATTENTION_GLANCE)
		return NULL;
	state = g_new0(struct census_source, 1);
	if (process->plan.attention == ATTENTION_BACKGROUND)
		periodic_rest(&state->periodic, FIRST_AGE_S);
	return state;
}

static void census_read(void *opaque, struct process *process)
{
	struct census_source *state = opaque;
	double late_s;

	collect(state, process);
	if (process->plan.ledger != SOURCE_SHIM) {
		process_unwarn(process, FAILED_WARNING);
		process_unwarn(process, UNSEEN_WARNING);
		return;
	}
	for (size_t i = 0; i < process->new_marks->len; i++)
		state->marked |= g_array_index(process->new_marks, struct mark, i).external;
	late_s = clock_now_s() - state->periodic.due_s;
	if (late_s < 0 || periodic_is_hurrying(&state->periodic))
		return;
	if (!state->periodic.starts || ledger_is_urgent(process, state->marked))
		start_census(state, process, JOB_NOW);
	else if (!state->periodic.running &&
		 (state->doubted || has_changed(state, process) || late_s >= PERIOD_AT_REST_S))
		start_census(state, process, JOB_PACED);
}

static bool wants_last_census(const struct census_source *state, const struct process *process)
{
	if (process->plan.ledger != SOURCE_SHIM || process->plan.attention != ATTENTION_PRINCIPAL ||
	    process_is_dead(process))
		return false;
	return !process->ledger || (process->ledger->cpu_s < CHEAP_S &&
				    (state->periodic.running || has_changed(state, process)));
}

static bool census_finish(void *opaque, struct process *process)
{
	struct census_source *state = opaque;

	collect(state, process);
	if (periodic_needs_last_run(&state->periodic, wants_last_census(state, process)) &&
	    !periodic_is_hurrying(&state->periodic))
		start_census(state, process, JOB_NOW);
	return !state->periodic.running;
}

static void census_close(void *opaque)
{
	struct census_source *state = opaque;

	periodic_clear(&state->periodic);
	g_free(state);
}

const struct source source_census = {
	.open = census_open,
	.read = census_read,
	.finish = census_finish,
	.close = census_close,
};
