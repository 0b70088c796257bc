/* Decides when a process's call sites are profiled. Each profile is taken by a job. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/periodic.h"
#include "base/units.h"
#include "model/source.h"
#include "sources/sites/listing.h"

#define MOVE_FRACTION 0.1
#define MIN_PERIOD_S 1.0
#define MAX_PERIOD_S 300.0
#define REST_PER_WALK 20   /* times what the walk of the samples cost */
#define HISTORY_RATIO 1.25 /* between the ages at which two kept checkpoints were taken */
/* A balance that swings for days must not fill a recording: after a burst, profiles are spaced. */
#define BURST_PROFILES 200
#define SPACING_S 5.0

struct sites_job {
	struct listing listing;
	struct sites *sites;
	struct profile_checkpoint *checkpoint;
	double walk_cpu_s;
	int err;
};

struct sites_source {
	struct symbols *symbols;
	struct periodic periodic;
	double opened_s;
	bool from_birth; /* nothing was live when it was opened */
	GQueue history;	 /* struct profile_checkpoint, oldest first, for growth */

	/* As of the start of the last job. */
	figure balance_bytes;
	figure allocs, frees;
	double started_s;
	double booked_s; /* when the jobs so far would have ended, had they been SPACING_S apart */
};

static void work(void *data, const struct job *job)
{
	struct sites_job *run = data;
	struct profile *profile;
	double start_s = clock_thread_cpu_s();

	run->err = segment_read_profile(run->listing.segment, INFINITY, job, &profile);
	run->walk_cpu_s = clock_thread_cpu_s() - start_s;
	if (run->err)
		return;
	symbols_update(run->listing.symbols, segment_list_modules(run->listing.segment));
	run->err = listing_make(&run->listing, profile, job, &run->sites);
	run->checkpoint = profile_checkpoint_new(profile);
	profile_free(profile);
}

static void destroy(void *data)
{
	struct sites_job *run = data;

	segment_unref(run->listing.segment);
	symbols_unref(run->listing.symbols);
	g_array_unref(run->listing.wanted);
	g_clear_pointer(&run->listing.earlier, g_atomic_rc_box_release);
	g_clear_pointer(&run->checkpoint, g_atomic_rc_box_release);
	sites_unref(run->sites);
	g_free(run);
}

static const struct periodic_kind job_kind = { QUEUE_SYMBOLS, sizeof(struct sites_job), work,
					       destroy };

/* Growth is over about the latter half of the time watched, which leaves start-up out. */
static void choose_earlier(struct sites_source *source, struct listing *listing, double now_s)
{
	double halfway_s = (source->opened_s + now_s) / 2;
	const struct profile_checkpoint *next;

	while ((next = g_queue_peek_nth(&source->history, 1)) && next->time_s <= halfway_s)
		g_atomic_rc_box_release(g_queue_pop_head(&source->history));

	struct profile_checkpoint *oldest = g_queue_peek_head(&source->history);

	listing->growth_from_s = source->from_birth ? source->opened_s : NAN;
	if (oldest && (oldest->time_s <= halfway_s || !source->from_birth)) {
		listing->earlier = g_atomic_rc_box_acquire(oldest);
		listing->growth_from_s = oldest->time_s;
	}
}

static void start(struct sites_source *source, const struct process *process, enum job_pace pace)
{
	const GArray *pins = process->ledger ? process->ledger->pins : NULL;
	double now_s = clock_now_s();
	struct listing listing = { .segment = segment_ref(process->segment),
				   .symbols = symbols_ref(source->symbols),
				   .wanted = g_array_new(FALSE, FALSE, sizeof(uint32_t)) };

	for (unsigned i = 0; pins && i < pins->len; i++)
		g_array_append_val(listing.wanted,
				   g_array_index(pins, struct ledger_pin, i).stack_id);
	choose_earlier(source, &listing, now_s);
	periodic_start(&source->periodic, &job_kind, pace,
		       &(struct sites_job){ .listing = listing });
	source->balance_bytes = process->now.balance_bytes;
	source->allocs = process->now.allocs;
	source->frees = process->now.frees;
	source->started_s = now_s;
	source->booked_s = fmax(source->booked_s, now_s) + SPACING_S;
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

static void collect(struct sites_source *source, struct process *process)
{
	struct sites_job *run = periodic_collect(&source->periodic);
	const struct profile_checkpoint *last = g_queue_peek_tail(&source->history);

	if (!run)
		return;
	periodic_rest(&source->periodic, REST_PER_WALK * run->walk_cpu_s);
	if (run->err) {
		process_warn(process, "sites", WARNING_SITES_PARTIAL,
			     "The call sites could not be read from the shim's shared memory: %s.",
			     strerror(-run->err));
		return;
	}
	warn_of_loss(process, run->sites->lost_samples);
	sites_unref(process->sites);
	process->sites = g_steal_pointer(&run->sites);
	if (!last || run->checkpoint->time_s - source->opened_s >=
			     HISTORY_RATIO * (last->time_s - source->opened_s))
		g_queue_push_tail(&source->history, g_steal_pointer(&run->checkpoint));
}

static bool has_moved(const struct sites_source *source, const struct process *process)
{
	figure moved = figure_minus(process->now.balance_bytes, source->balance_bytes);

	if (!figure_known(moved))
		return !figure_known(source->balance_bytes) &&
		       figure_known(process->now.balance_bytes);
	return moved && fabs((double)moved) >= MOVE_FRACTION * (double)source->balance_bytes;
}

static bool is_stale(const struct sites_source *source, const struct process *process)
{
	double period_s =
		CLAMP((source->started_s - source->opened_s) / 10, MIN_PERIOD_S, MAX_PERIOD_S);
	bool called = process->now.allocs != source->allocs || process->now.frees != source->frees;

	/* Even with no calls, a second profile is what says that nothing grows. */
	return process->now.time_s >= source->started_s + period_s &&
	       (called || source->history.length < 2);
}

static void read_sites(void *data, struct process *process)
{
	struct sites_source *source = data;
	double now_s = process->now.time_s;

	collect(source, process);
	if (now_s < source->periodic.due_s || source->booked_s > now_s + BURST_PROFILES * SPACING_S)
		return;
	if (!periodic_is_hurrying(&source->periodic) && has_moved(source, process))
		start(source, process, JOB_NOW);
	else if (!source->periodic.running && is_stale(source, process))
		start(source, process,
		      process->plan.attention == ATTENTION_CHOSEN && source->history.length < 2
			      ? JOB_NOW
			      : JOB_PACED);
}

static bool finish_sites(void *data, struct process *process)
{
	struct sites_source *source = data;

	collect(source, process);
	/* Wait for a job that began while the process ran: it may be the only one to see its heap.
	 */
	if (!periodic_is_hurrying(&source->periodic) &&
	    periodic_needs_last_run(&source->periodic, true))
		start(source, process, JOB_NOW);
	return !source->periodic.running;
}

static void *open_sites(struct process *process, const struct settings *settings)
{
	if (process->plan.sites != SOURCE_SHIM)
		return NULL;

	struct sites_source *source = g_new0(struct sites_source, 1);
	/* With no file to write, the closing summary is all that shows these sites. */
	bool titles_only =
		process->plan.attention != ATTENTION_CHOSEN && !settings_store_sites(settings);

	source->symbols = symbols_new(process->target, titles_only ? NAMING_TITLES : NAMING_ALL);
	source->opened_s = source->started_s = clock_now_s();
	source->from_birth = process->plan.from_birth;
	source->balance_bytes = FIGURE_ABSENT;
	return source;
}

static void close_sites(void *data)
{
	struct sites_source *source = data;

	periodic_clear(&source->periodic);
	g_queue_clear_full(&source->history, g_atomic_rc_box_release);
	symbols_unref(source->symbols);
	g_free(source);
}

const struct source source_sites = {
	.open = open_sites,
	.read = read_sites,
	.finish = finish_sites,
	.close = close_sites,
};
