/* Decides when a process's call sites are surveyed. Each survey is a job. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "model/source.h"
#include "sources/sites/listing.h"

#define MOVE_FRACTION 0.1
#define MIN_PERIOD_S 1.0
#define MAX_PERIOD_S 300.0
#define REST_PER_WALK 20 /* times what the walk of the samples cost */
/* A balance that swings for days must not fill a recording: after a burst, surveys are spaced. */
#define BURST_SURVEYS 200
#define SPACING_S 5.0

struct survey {
	struct segment *segment;
	struct listing listing;
	struct sites *sites;
	double walk_cpu_s;
	int err;
};

struct state {
	struct symbols *symbols;
	struct job *job;
	bool job_is_paced;
	bool job_is_final;
	double opened_s;
	bool from_birth; /* nothing was live when it was opened */
	GQueue history;	 /* struct tally, oldest first, for growth */

	/* As of the last survey. */
	figure balance_bytes;
	figure allocs, frees;
	double surveyed_s;
	double rested_s; /* when the next may start */
	double booked_s; /* how far the surveys so far would reach if they were spaced */
};

static void work(void *data, const struct job *job)
{
	struct survey *survey = data;
	double start_s = clock_thread_cpu_s();

	survey->err = tally_take(survey->segment, INFINITY, job, &survey->listing.tally);
	survey->walk_cpu_s = clock_thread_cpu_s() - start_s;
	if (survey->err)
		return;
	symbols_update(survey->listing.symbols, segment_list_modules(survey->segment));
	survey->sites = listing_make(&survey->listing, job);
}

static void destroy(void *data)
{
	struct survey *survey = data;

	segment_unref(survey->segment);
	tally_unref(survey->listing.tally);
	tally_unref(survey->listing.earlier);
	symbols_unref(survey->listing.symbols);
	g_array_unref(survey->listing.wanted);
	sites_unref(survey->sites);
	g_free(survey);
}

/* Growth is over about the latter half of the time watched, which leaves start-up out. */
static void choose_earlier(struct state *state, struct listing *listing, double now_s)
{
	double halfway_s = (state->opened_s + now_s) / 2;
	const struct tally *next;

	while ((next = g_queue_peek_nth(&state->history, 1)) && next->time_s <= halfway_s)
		tally_unref(g_queue_pop_head(&state->history));

	struct tally *oldest = g_queue_peek_head(&state->history);

	listing->growth_from_s = state->from_birth ? state->opened_s : NAN;
	if (oldest && (oldest->time_s <= halfway_s || !state->from_birth)) {
		listing->earlier = tally_ref(oldest);
		listing->growth_from_s = oldest->time_s;
	}
}

/* Tallies are kept at rising distances, so that only a few are ever held. */
static void remember(struct state *state, struct tally *tally)
{
	const struct tally *last = g_queue_peek_tail(&state->history);

	if (!last || tally->time_s - state->opened_s >= 1.25 * (last->time_s - state->opened_s))
		g_queue_push_tail(&state->history, tally_ref(tally));
}

static void start(struct state *state, const struct process *process, enum job_pace pace)
{
	struct survey *survey = g_new0(struct survey, 1);
	const GArray *pins = process->ledger ? process->ledger->pins : NULL;
	double now_s = clock_now_s();

	survey->segment = segment_ref(process->segment);
	survey->listing.symbols = symbols_ref(state->symbols);
	survey->listing.wanted = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	for (unsigned i = 0; pins && i < pins->len; i++)
		g_array_append_val(survey->listing.wanted,
				   g_array_index(pins, struct ledger_pin, i).stack_id);
	choose_earlier(state, &survey->listing, now_s);

	job_close(state->job);
	state->job = job_start(QUEUE_SYMBOLS, pace, work, survey, destroy);
	state->job_is_paced = pace == JOB_PACED;
	state->balance_bytes = process->now.balance_bytes;
	state->allocs = process->now.allocs;
	state->frees = process->now.frees;
	state->surveyed_s = now_s;
	state->booked_s = fmax(state->booked_s, now_s) + SPACING_S;
}

static void warn_of_loss(struct process *process, int64_t lost_samples)
{
	if (lost_samples)
		process_warn(
			process, "sites", WARNING_SITES_PARTIAL,
			"The shim had no room for %s sampled blocks, so the call sites are too "
			"low. "
			"Raise --sample, or the process's limits on file size and address space.",
			units_count(lost_samples).text);
	else
		process_unwarn(process, "sites");
}

/* Returns false while a survey is under way. */
static bool collect(struct state *state, struct process *process)
{
	struct survey *survey = state->job ? job_result(state->job) : NULL;

	if (!survey)
		return !state->job;
	if (survey->err) {
		process_warn(process, "sites", WARNING_SITES_PARTIAL,
			     "The call sites could not be read from the shim's page: %s.",
			     strerror(-survey->err));
	} else {
		warn_of_loss(process, survey->sites->lost_samples);
		sites_unref(process->sites);
		process->sites = g_steal_pointer(&survey->sites);
		remember(state, survey->listing.tally);
	}
	state->rested_s = clock_now_s() + REST_PER_WALK * survey->walk_cpu_s;
	job_close(g_steal_pointer(&state->job));
	return true;
}

static bool has_moved(const struct state *state, const struct process *process)
{
	figure moved = figure_minus(process->now.balance_bytes, state->balance_bytes);

	if (!figure_known(moved))
		return !figure_known(state->balance_bytes) &&
		       figure_known(process->now.balance_bytes);
	return moved && fabs((double)moved) >= MOVE_FRACTION * (double)state->balance_bytes;
}

static bool is_stale(const struct state *state, const struct process *process)
{
	double period_s =
		CLAMP((state->surveyed_s - state->opened_s) / 10, MIN_PERIOD_S, MAX_PERIOD_S);
	bool called = process->now.allocs != state->allocs || process->now.frees != state->frees;

	/* Even with no calls, a second survey is what says that nothing grows. */
	return process->now.time_s >= state->surveyed_s + period_s &&
	       (called || state->history.length < 2);
}

static void read_sites(void *data, struct process *process)
{
	struct state *state = data;
	double now_s = process->now.time_s;
	bool idle = collect(state, process);

	if (now_s < state->rested_s || state->booked_s > now_s + BURST_SURVEYS * SPACING_S)
		return;
	if ((idle || state->job_is_paced) && has_moved(state, process))
		start(state, process, JOB_NOW);
	else if (idle && is_stale(state, process))
		start(state, process, process->role == ROLE_OPENED ? JOB_NOW : JOB_PACED);
}

static bool finish_sites(void *data, struct process *process)
{
	struct state *state = data;

	if (!state->job_is_final) {
		/* A survey that began while it ran may be the only one to have seen its heap. */
		if (!collect(state, process) && !state->job_is_paced)
			return false;
		state->job_is_final = true;
		start(state, process, JOB_NOW);
		return false;
	}
	return collect(state, process);
}

static void *open_sites(struct process *process, const struct settings *settings)
{
	bool launched = process->role == ROLE_LAUNCHED || process->role == ROLE_DESCENDANT;
	bool asked_for = launched || process->role == ROLE_NAMED;
	bool written = settings->summary_path || settings->record_path || settings->html_path ||
		       settings->svg_path;

	/* Naming stacks costs time and memory, so it is done only for someone to see. */
	if (!process->segment || process->role == ROLE_HOST ||
	    (asked_for ? settings->quiet && !written : settings->sample_bytes == 0))
		return NULL;

	struct state *state = g_new0(struct state, 1);

	/* With no file to write, the closing summary is all that shows these sites. */
	state->symbols =
		symbols_new(process->target, asked_for && !written ? NAMING_TITLES : NAMING_ALL);
	state->opened_s = state->surveyed_s = clock_now_s();
	state->from_birth = launched;
	state->balance_bytes = FIGURE_ABSENT;
	return state;
}

static void close_sites(void *data)
{
	struct state *state = data;

	job_close(state->job);
	g_queue_clear_full(&state->history, (GDestroyNotify)tally_unref);
	symbols_unref(state->symbols);
	g_free(state);
}

const struct source source_sites = {
	.open = open_sites,
	.read = read_sites,
	.finish = finish_sites,
	.close = close_sites,
};
