/* Decides when a process's call sites are profiled. Each profile is taken by a job. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "model/source.h"
#include "shm/mappings.h"
#include "sources/sites/script_hint.h"
#include "sources/sites/snapshot.h"

#define MOVE_FRACTION 0.1
#define MIN_RSS_MOVE_BYTES (1024 * 1024)
#define MIN_PERIOD_S 1.0
#define MAX_PERIOD_S 300.0
#define REST_PER_WALK 20   /* times what the walk of the samples cost */
#define HISTORY_RATIO 1.25 /* between the ages at which two kept checkpoints were taken */
/* A balance that swings for days must not fill a recording: after a burst, profiles are spaced. */
#define BURST_PROFILES 200
#define SPACING_S 5.0
#define RING_PERIOD_MS 100 /* the longest between two readings of a chosen shim's mappings */

struct sites_source {
	struct symbols *symbols;
	struct site_log *log;
	struct segment *mappings_segment; /* NULL unless the shim logs the mappings */
	struct mapping_cursor cursor;
	guint ring_timer;
	struct periodic periodic;
	double opened_s;
	bool only_at_kill;
	bool from_birth;    /* nothing was live when it was opened */
	GQueue history;	    /* struct profile_checkpoint, oldest first, for growth */
	int64_t peak_bytes; /* the balance that the process's peak_sites stand for */

	/* As of the start of the last job. */
	figure balance_bytes, peak_balance_bytes, rss_bytes;
	figure allocs, frees;
	uint64_t mapping_calls;
	bool had_heap;
	double started_s;
	double booked_s; /* when the jobs so far would have ended, had they been SPACING_S apart */
};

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
	struct listing listing = { .target = target_ref(process->target),
				   .segment = segment_ref(process->segment),
				   .log = site_log_ref(source->log),
				   .symbols = symbols_ref(source->symbols),
				   .wanted = g_array_new(FALSE, FALSE, sizeof(uint32_t)) };

	for (unsigned i = 0; pins && i < pins->len; i++)
		g_array_append_val(listing.wanted,
				   g_array_index(pins, struct ledger_pin, i).stack_id);
	choose_earlier(source, &listing, now_s);
	periodic_start(
		&source->periodic, &sites_job_kind, pace,
		&(struct sites_job){
			.listing = listing,
			.mappings_since_attach = !source->mappings_segment || source->cursor.before,
			.peak_bytes = source->peak_bytes,
			.peak_s = process->peak_sites ? process->peak_sites->time_s : -INFINITY });
	source->balance_bytes = process->now.balance_bytes;
	source->peak_balance_bytes = process->now.peak_balance_bytes;
	source->rss_bytes = process->now.rss_anon_bytes;
	source->allocs = process->now.allocs;
	source->frees = process->now.frees;
	source->mapping_calls = mapping_table_calls(site_log_mappings(source->log));
	source->had_heap = site_log_has_heap(source->log);
	source->started_s = now_s;
	source->booked_s = fmax(source->booked_s, now_s) + SPACING_S;
}

static void warn_of_loss(struct process *process, int64_t lost_samples)
{
	if (lost_samples && !process->segment)
		process_warn(process, "sites", WARNING_SITES_PARTIAL,
			     "The probes had no room for the stacks of %s sampled blocks, so the "
			     "call sites are too low.",
			     units_count(lost_samples).text);
	else if (lost_samples)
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

/* With no shim, there may be no sound figure for the heap, and no mapping to list either. */
static void drop_unsound(struct sites_source *source, struct process *process)
{
	if (process->segment || !process->sites || process->sites->sample_bytes)
		return;
	g_clear_pointer(&process->peak_sites, sites_unref);
	source->peak_bytes = 0;
	if (!process->sites->list->len)
		g_clear_pointer(&process->sites, sites_unref);
}

/* What the mappings' sites lack is worth saying only if mappings matter in this process. */
static void warn_of_mappings(const struct sites_source *source, struct process *process)
{
	static const enum finding_cause causes[] = { FINDING_MMAP_GROWTH, FINDING_THREAD_STACKS,
						     FINDING_MAPPED_FILES, FINDING_SHARED_MEMORY };
	g_autofree char *caveat = mapping_table_caveat(site_log_mappings(source->log));
	bool matter = process->sites && sites_have_mappings(process->sites);

	for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
		const struct finding *finding = findings_find(process->findings, causes[i]);

		matter |= finding && finding->verdict != VERDICT_STEADY;
	}
	if (caveat && matter)
		process_warn(process, "sites-mappings", WARNING_SITES_PARTIAL, "%s", caveat);
}

static gboolean read_ring(void *data)
{
	struct sites_source *source = data;
	struct mapping_table *table = site_log_mappings(source->log);
	struct mapping_cursor *cursor = &source->cursor;
	uint64_t lost = cursor->lost - cursor->before;

	/* A segment that cannot be read is reported by the job. */
	if (source->mappings_segment)
		segment_read_mappings(source->mappings_segment, cursor, table);
	if (cursor->lost - cursor->before > lost)
		mapping_table_set_caveat(
			table,
			"It maps memory faster than accountd reads the shim's log, so the call "
			"sites of mappings lack %s calls: lower --interval.",
			units_count((int64_t)MIN(cursor->lost - cursor->before, INT64_MAX)).text);
	return G_SOURCE_CONTINUE;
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
	if (run->has_old_mappings && process->sites && !figure_known(run->sites->resident_age_ms))
		run->sites->resident_age_ms =
			llround(1e3 * (run->sites->time_s - process->sites->time_s)) +
			figure_or_zero(process->sites->resident_age_ms);
	if (run->peak_sites) {
		sites_unref(process->peak_sites);
		process->peak_sites = g_steal_pointer(&run->peak_sites);
		source->peak_bytes = run->peak_bytes;
	}
	sites_unref(process->sites);
	process->sites = g_steal_pointer(&run->sites);
	script_hint_update(process);
	drop_unsound(source, process);
	keep_checkpoint(source, g_steal_pointer(&run->checkpoint));
	/* The job is kept until the next one ends, and this may be large. */
	g_clear_pointer(&run->listing.earlier, g_atomic_rc_box_release);
}

static bool has_moved(const struct sites_source *source, const struct process *process)
{
	figure moved = figure_minus(process->now.balance_bytes, source->balance_bytes);

	if (site_log_has_heap(source->log) != source->had_heap)
		return true;
	if (!figure_known(moved))
		return !figure_known(source->balance_bytes) &&
		       figure_known(process->now.balance_bytes);
	/* A spike that fell between two readings. */
	if (snapshot_is_well_above(process->now.peak_balance_bytes,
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
	/* Light mode counts no calls. */
	bool called = process->plan.light || process->now.allocs != source->allocs ||
		      process->now.frees != source->frees ||
		      mapping_table_calls(site_log_mappings(source->log)) != source->mapping_calls;

	/* Even with no calls, a second profile is what says that nothing grows. */
	return process->now.time_s >= source->started_s + period_s &&
	       (called || source->history.length < 2);
}

static void read_sites(void *data, struct process *process)
{
	struct sites_source *source = data;
	double now_s = process->now.time_s;

	read_ring(source);
	if (source->only_at_kill)
		return;
	collect(source, process);
	warn_of_mappings(source, process);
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
	if (site_log_is_behind(source->log))
		return false;
	read_ring(source);
	collect(source, process);
	warn_of_mappings(source, process);
	/* Wait for a job that began while the process ran: it may be the only one to see its heap.
	 */
	if (!periodic_is_hurrying(&source->periodic) &&
	    periodic_needs_last_run(&source->periodic, true))
		start(source, process, JOB_NOW);
	return !source->periodic.running;
}

static void *open_sites(struct process *process, const struct settings *settings)
{
	if (process->plan.sites == SOURCE_PROC && process->plan.mappings == SOURCE_PROC)
		return NULL;

	struct sites_source *source = g_new0(struct sites_source, 1);
	/* With no file to write, the closing summary is all that shows these sites. */
	bool titles_only = process->plan.attention != ATTENTION_CHOSEN &&
			   !settings_store_sites(settings) && !settings->whole_stacks;

	source->symbols = symbols_new(process->target, titles_only ? NAMING_TITLES : NAMING_ALL);
	source->log = site_log_ref(process->site_log) ?: site_log_new();
	if (process->plan.mappings == SOURCE_SHIM)
		source->mappings_segment = segment_ref(process->segment);
	if (source->mappings_segment && process->plan.attention >= ATTENTION_CHOSEN &&
	    settings->interval_s * 1e3 > RING_PERIOD_MS)
		source->ring_timer = g_timeout_add(RING_PERIOD_MS, read_ring, source);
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
	g_clear_handle_id(&source->ring_timer, g_source_remove);
	segment_unref(source->mappings_segment);
	site_log_unref(source->log);
	symbols_unref(source->symbols);
	g_free(source);
}

const struct source source_sites = {
	.open = open_sites,
	.read = read_sites,
	.finish = finish_sites,
	.close = close_sites,
};
