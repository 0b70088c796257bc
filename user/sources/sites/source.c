/* Decides when a process's call sites are profiled. Each profile is taken by a job. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/periodic.h"
#include "base/units.h"
#include "model/source.h"
#include "sources/sites/jit_hint.h"
#include "sources/sites/listing.h"
#include "sources/sites/peak.h"

#define MOVE_FRACTION 0.1
#define PEAK_MARGIN 1.05 /* a profile stands for a peak that is up to this much higher */
#define MIN_MISSED_BYTES (64 * 1024) /* the shim's peak is no finer than this */
#define MIN_RSS_MOVE_BYTES (1024 * 1024)
#define MIN_PERIOD_S 1.0
#define MAX_PERIOD_S 300.0
#define REST_PER_WALK 20   /* times what the walk of the samples cost */
#define HISTORY_RATIO 1.25 /* between the ages at which two kept checkpoints were taken */
/* A balance that swings for days must not fill a recording: after a burst, profiles are spaced. */
#define BURST_PROFILES 200
#define SPACING_S 5.0

struct sites_job {
	struct listing listing;
	struct target *target;
	/* The balance that the peak's sites stand for, and their time. The work may raise it. */
	int64_t peak_bytes;
	double peak_s;

	struct sites *sites;
	struct sites *peak_sites; /* NULL unless they are new */
	struct profile_checkpoint *checkpoint;
	double walk_cpu_s;
	int err;
};

struct sites_source {
	struct symbols *symbols;
	struct periodic periodic;
	double opened_s;
	bool only_at_kill;
	bool from_birth;    /* nothing was live when it was opened */
	GQueue history;	    /* struct profile_checkpoint, oldest first, for growth */
	int64_t peak_bytes; /* the balance that the process's peak_sites stand for */

	/* As of the start of the last job. */
	figure balance_bytes, peak_balance_bytes, rss_bytes;
	figure allocs, frees;
	double started_s;
	double booked_s; /* when the jobs so far would have ended, had they been SPACING_S apart */
};

static bool is_well_above(figure peak_bytes, figure bytes)
{
	return (double)peak_bytes >
	       fmax(PEAK_MARGIN * (double)bytes, (double)bytes + MIN_MISSED_BYTES);
}

static int take_profile(struct sites_job *run, double since_s, const struct job *job,
			struct profile **profile)
{
	struct memory *memory = NULL;

	/* This fails once the process has ended, and the profile then has no resident bytes. */
	if (memory_open(run->target, job, &memory) < 0)
		memory = NULL;

	int err = segment_read_profile(run->listing.segment, since_s, memory, job, profile);

	memory_close(memory);
	return err;
}

static int list_missed_peak(struct sites_job *run, struct profile *profile, double time_s,
			    const struct job *job)
{
	struct listing listing = run->listing;

	if (!(listing.growth_from_s < time_s))
		listing.growth_from_s = NAN;
	peak_reconstruct(profile, time_s, run->peak_bytes);

	int err = listing_make(&listing, profile, job, &run->peak_sites);

	if (!err)
		run->peak_sites->inferred_peak_bytes = run->peak_bytes;
	return err;
}

static void work(void *data, const struct job *job)
{
	struct sites_job *run = data;
	struct segment *segment = run->listing.segment;
	struct segment_totals totals, after;
	struct profile *profile;
	double start_s = clock_thread_cpu_s(), missed_s = NAN;

	if ((run->err = segment_read_totals(segment, &totals)))
		return;
	if (is_well_above(totals.peak_balance_bytes, MAX(totals.balance_bytes, run->peak_bytes)))
		missed_s = peak_find_time(segment, run->peak_s);
	run->err = take_profile(run, isnan(missed_s) ? INFINITY : missed_s, job, &profile);
	run->walk_cpu_s = clock_thread_cpu_s() - start_s;
	if (run->err)
		return;

	/* The program may free much during the walk, so the lower of two balances counts. */
	int64_t held_bytes = segment_read_totals(segment, &after)
				     ? 0
				     : MIN(totals.balance_bytes, after.balance_bytes);

	symbols_update(run->listing.symbols, segment_list_modules(segment));
	symbols_use_scripts(run->listing.symbols, segment_script_frames(segment));
	run->err = listing_make(&run->listing, profile, job, &run->sites);
	run->checkpoint = profile_checkpoint_new(profile);
	if (!run->err && !isnan(missed_s)) {
		run->peak_bytes = totals.peak_balance_bytes;
		run->err = list_missed_peak(run, profile, missed_s, job);
	} else if (!run->err && held_bytes >= run->peak_bytes) {
		run->peak_bytes = held_bytes;
		run->peak_sites = sites_ref(run->sites);
	}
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
	sites_unref(run->peak_sites);
	target_unref(run->target);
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
		       &(struct sites_job){ .listing = listing,
					    .target = target_ref(process->target),
					    .peak_bytes = source->peak_bytes,
					    .peak_s = process->peak_sites
							      ? process->peak_sites->time_s
							      : -INFINITY });
	source->balance_bytes = process->now.balance_bytes;
	source->peak_balance_bytes = process->now.peak_balance_bytes;
	source->rss_bytes = process->now.rss_anon_bytes;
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

/*
 * A process that has ended has no pages to look at. A site that holds about what it did at the
 * profile before keeps the resident share that it had then.
 */
static void carry_residency(struct sites *sites, const struct sites *before)
{
	for (unsigned i = 0; before && i < sites->list->len; i++) {
		struct site *site = &g_array_index(sites->list, struct site, i);
		const struct site *then = figure_known(site->resident_bytes) || !site->live_bytes
						  ? NULL
						  : sites_find(before, site->stack_id);
		double ratio = then ? (double)site->live_bytes / (double)then->live_bytes : 0;

		if (!then || fabs(ratio - 1) > 2 * MOVE_FRACTION ||
		    !figure_known(then->resident_bytes))
			continue;
		site->resident_bytes =
			MIN(llround(ratio * (double)then->resident_bytes), site->live_bytes);
		sites->resident_age_ms = llround(1e3 * (sites->time_s - before->time_s)) +
					 figure_or_zero(before->resident_age_ms);
	}
}

static bool are_spaced(const struct sites_source *source, const struct profile_checkpoint *earlier,
		       const struct profile_checkpoint *later)
{
	return !earlier || later->time_s - source->opened_s >=
				   profile_checkpoint_spacing(earlier, HISTORY_RATIO) *
					   (earlier->time_s - source->opened_s);
}

/*
 * Takes over the checkpoint. One that is close to the one before is kept until the next, and for
 * good if that is long in coming: it is then the end of a burst, such as start-up, which would
 * otherwise count as growth.
 */
static void keep_checkpoint(struct sites_source *source, struct profile_checkpoint *checkpoint)
{
	GQueue *history = &source->history;
	const GList *last = history->tail;

	if (last && !are_spaced(source, last->data, checkpoint)) {
		if (checkpoint->count > PROFILE_MANY_STACKS) {
			g_atomic_rc_box_release(checkpoint);
			return;
		}
		if (last->prev && !are_spaced(source, last->prev->data, last->data))
			g_atomic_rc_box_release(g_queue_pop_tail(history));
	}
	g_queue_push_tail(history, checkpoint);
}

static void collect(struct sites_source *source, struct process *process)
{
	struct sites_job *run = periodic_collect(&source->periodic);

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
	if (run->sites->bypassed)
		process_warn(process, "sites-bypassed", WARNING_SITES_PARTIAL,
			     "These call sites are left out, because their blocks are freed past "
			     "the hooks and would look leaked: %s.",
			     run->sites->bypassed);
	carry_residency(run->sites, process->sites);
	if (run->peak_sites) {
		sites_unref(process->peak_sites);
		process->peak_sites = g_steal_pointer(&run->peak_sites);
		source->peak_bytes = run->peak_bytes;
	}
	sites_unref(process->sites);
	process->sites = g_steal_pointer(&run->sites);
	jit_hint_update(process);
	keep_checkpoint(source, g_steal_pointer(&run->checkpoint));
	/* The job is kept until the next one ends, and this may be large. */
	g_clear_pointer(&run->listing.earlier, g_atomic_rc_box_release);
}

static bool has_moved(const struct sites_source *source, const struct process *process)
{
	figure moved = figure_minus(process->now.balance_bytes, source->balance_bytes);

	if (!figure_known(moved))
		return !figure_known(source->balance_bytes) &&
		       figure_known(process->now.balance_bytes);
	/* A spike that fell between two readings. */
	if (is_well_above(process->now.peak_balance_bytes,
			  MAX(source->peak_balance_bytes, process->now.balance_bytes)))
		return true;
	return moved && fabs((double)moved) >= MOVE_FRACTION * (double)source->balance_bytes;
}

/* Touching a block calls no allocator, but changes its site's resident bytes. */
static bool rss_has_moved(const struct sites_source *source, const struct process *process)
{
	figure moved = figure_minus(process->now.rss_anon_bytes, source->rss_bytes);

	return figure_known(moved) &&
	       fabs((double)moved) >=
		       fmax(MOVE_FRACTION * (double)source->rss_bytes, MIN_RSS_MOVE_BYTES);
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

	if (source->only_at_kill)
		return;
	collect(source, process);
	if (now_s < source->periodic.due_s || source->booked_s > now_s + BURST_PROFILES * SPACING_S)
		return;
	if (!periodic_is_hurrying(&source->periodic) &&
	    (has_moved(source, process) || rss_has_moved(source, process)))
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

	if (source->only_at_kill && process->oom_killed != OOM_KILLED)
		return true;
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
	bool titles_only = process->plan.attention != ATTENTION_CHOSEN &&
			   !settings_store_sites(settings) && !settings->whole_stacks;

	source->symbols = symbols_new(process->target, titles_only ? NAMING_TITLES : NAMING_ALL);
	source->opened_s = source->started_s = clock_now_s();
	source->only_at_kill = settings->sites_at_kill;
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
