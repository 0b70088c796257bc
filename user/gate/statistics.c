#include "gate/statistics.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "gate/identity.h"
#include "gate/suppressions.h"

#define UPDATE_PERIOD_S 0.25
#define MIN_INVENTORY_PERIOD_S 0.05
#define REST_PER_INVENTORY 10 /* times what it cost */
#define HISTORY_RATIO 1.4     /* between the ages at which two kept inventories were taken */
#define DEFAULT_WARMUP 0.25

enum { HISTORY_LENGTH = 6, MAX_SAMPLES = 16384 };

struct inventory_job {
	struct inventory *inventory;
	bool taken;
};

struct statistics *statistics_new(const struct checks *checks)
{
	struct statistics *stats = g_rc_box_new0(struct statistics);
	struct series empty;

	series_init(&empty, MAX_SAMPLES, INFINITY);
	for (size_t i = 0; i < SAMPLES_COUNT; i++)
		stats->samples[i] = (struct samples){ empty, empty, empty };
	stats->checks = checks;
	stats->peak = stats->peak_rss = stats->peak_unreserved = BOUNDS_ABSENT;
	stats->image_peak = stats->image_unreserved = BOUNDS_ABSENT;
	return stats;
}

struct statistics *statistics_ref(struct statistics *stats)
{
	return g_rc_box_acquire(stats);
}

void statistics_restart(struct statistics *stats)
{
	for (size_t i = 0; i < SAMPLES_COUNT; i++) {
		series_clear(&stats->samples[i].balance);
		series_clear(&stats->samples[i].iteration);
		series_clear(&stats->samples[i].suppressed);
	}
	periodic_clear(&stats->inventories);
	periodic_rest(&stats->inventories, MIN_INVENTORY_PERIOD_S);
	g_queue_clear_full(&stats->history, g_atomic_rc_box_release);
	g_clear_pointer(&stats->late, inventory_free);
	stats->hoard = (struct hoard){ 0 };
	stats->begun_s = clock_now_s();
}

static void clear_statistics(void *data)
{
	struct statistics *stats = data;

	statistics_restart(stats);
	inventory_free(stats->last);
	tally_clear(stats->tallies);
	unreserved_clear(&stats->unreserved);
	symbols_unref(stats->symbols);
}

void statistics_unref(struct statistics *stats)
{
	if (stats)
		g_rc_box_release_full(stats, clear_statistics);
}

const struct samples *statistics_marks(const struct statistics *stats)
{
	bool own = !stats->checks->has_rounds && stats->samples[SAMPLES_OWN_MARKS].balance.count;

	return &stats->samples[own ? SAMPLES_OWN_MARKS : SAMPLES_EXTERNAL_MARKS];
}

static bool is_warm(const struct statistics *stats, const struct samples *samples, size_t index)
{
	const struct warmup *warmup = &stats->checks->warmup;
	const struct series_point *point = &samples->iteration.points[index];
	const struct series_point *last = &samples->iteration.points[samples->balance.count - 1];

	if (warmup->axis == AXIS_TIME)
		return point->time_s >= stats->begun_s + warmup->length;
	if (warmup->axis == AXIS_ITERATIONS)
		return (double)point->low >= warmup->length;
	if (samples == &stats->samples[SAMPLES_READINGS])
		return point->time_s - stats->begun_s >=
		       DEFAULT_WARMUP * (last->time_s - stats->begun_s);
	return (double)point->low >= DEFAULT_WARMUP * (double)last->high;
}

const struct samples *statistics_judged(const struct statistics *stats, size_t *first)
{
	const struct samples *samples = statistics_marks(stats);

	if (stats->checks->growth.axis == AXIS_TIME || !samples->balance.count)
		samples = &stats->samples[SAMPLES_READINGS];
	for (*first = 0; *first < samples->balance.count && !is_warm(stats, samples, *first);)
		++*first;
	return samples;
}

static int by_time(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static struct inventory *prepare_inventory(const struct statistics *stats,
					   const struct process *process)
{
	GArray *suppressions = stats->checks->suppressions;
	size_t first;
	const struct samples *judged = statistics_judged(stats, &first);
	bool by_marks = judged != &stats->samples[SAMPLES_READINGS] && !stats->checks->has_rounds;
	struct inventory inventory = {
		.segment = segment_ref(process->segment),
		.symbols = symbols_ref(stats->symbols),
		.suppressions = suppressions ? g_array_ref(suppressions) : NULL,
		.since_s = first < judged->balance.count ? judged->balance.points[first].time_s
							 : INFINITY,
		.until_s = by_marks && judged->balance.count
				   ? judged->balance.points[judged->balance.count - 1].time_s
				   : INFINITY,
		.times = g_array_new(FALSE, FALSE, sizeof(double)),
	};

	for (size_t t = 0; suppressions && t < SAMPLES_COUNT; t++) {
		const struct samples *samples = &stats->samples[t];

		for (size_t i = samples->balance.count;
		     i-- > 0 && samples->balance.points[i].time_s > stats->settled_s;)
			g_array_append_val(inventory.times, samples->balance.points[i].time_s);
	}
	g_array_sort(inventory.times, by_time);
	return g_memdup2(&inventory, sizeof(inventory));
}

static void take_inventory(void *data, const struct job *job)
{
	struct inventory_job *run = data;

	run->taken = inventory_take(run->inventory, job);
}

static void free_job(void *data)
{
	inventory_free(((struct inventory_job *)data)->inventory);
	g_free(data);
}

static const struct periodic_kind job_kind = { QUEUE_SYMBOLS, sizeof(struct inventory_job),
					       take_inventory, free_job };

/* Each point takes its suppressed bytes from the first inventory after it. */
static void settle_points(struct statistics *stats, const struct inventory *inventory)
{
	const GArray *times = inventory->times;

	for (size_t t = 0; times->len && t < SAMPLES_COUNT; t++) {
		struct series_point *points = stats->samples[t].suppressed.points;

		for (size_t i = stats->samples[t].balance.count;
		     i-- > 0 && points[i].time_s > stats->settled_s;)
			points[i].low = inventory_suppressed_at(inventory, points[i].time_s);
	}
	if (times->len)
		stats->settled_s = g_array_index(times, double, times->len - 1);
}

/* Takes over the inventory, which is large, and so is kept whole only if it will be needed. */
static void remember(struct statistics *stats, struct inventory *inventory, bool is_closing)
{
	const struct profile *profile = inventory->profile;
	const struct profile_checkpoint *kept = g_queue_peek_tail(&stats->history);
	double age_s = profile->time_s - stats->begun_s;
	unsigned length =
		profile->stacks->len > PROFILE_MANY_STACKS ? HISTORY_LENGTH / 2 : HISTORY_LENGTH;

	settle_points(stats, inventory);
	if (!kept || age_s >= profile_checkpoint_spacing(kept, HISTORY_RATIO) *
				      (kept->time_s - stats->begun_s))
		g_queue_push_tail(&stats->history, profile_checkpoint_new(profile));
	while (stats->history.length > length)
		g_atomic_rc_box_release(g_queue_pop_head(&stats->history));
	g_clear_pointer(&stats->late, inventory_free);
	if (is_closing || stats->checks->suppressions)
		stats->late = inventory;
	else
		inventory_free(inventory);
}

/* Suppressions need frequent inventories. Without them, a few are enough to say what grew. */
static void repeat_inventories(struct statistics *stats, const struct process *process)
{
	struct inventory_job *done = periodic_collect(&stats->inventories);

	if (done) {
		double rest_s =
			stats->checks->suppressions
				? REST_PER_INVENTORY * stats->inventories.cpu_s
				: (HISTORY_RATIO - 1) * (process->now.time_s - stats->begun_s);

		if (done->taken)
			remember(stats, g_steal_pointer(&done->inventory), false);
		/* The first one's cost includes reading the symbols, and says little of the next's.
		 */
		if (stats->history.length < 2)
			rest_s = 0;
		periodic_rest(&stats->inventories, fmax(rest_s, MIN_INVENTORY_PERIOD_S));
	}
	if (periodic_is_due(&stats->inventories))
		periodic_start(
			&stats->inventories, &job_kind, JOB_NOW,
			&(struct inventory_job){ .inventory = prepare_inventory(stats, process) });
}

static void add_point(struct samples *samples, double time_s, int64_t iteration,
		      figure balance_bytes)
{
	if (!figure_known(balance_bytes))
		return;
	series_add(&samples->balance, time_s, balance_bytes);
	series_add(&samples->iteration, time_s, iteration);
	series_add(&samples->suppressed, time_s, 0);
}

static void add_samples(struct statistics *stats, const struct process *process, int64_t iteration)
{
	for (unsigned i = 0; i < process->new_marks->len; i++) {
		const struct mark *mark = &g_array_index(process->new_marks, struct mark, i);

		add_point(&stats->samples[mark->external ? SAMPLES_EXTERNAL_MARKS
							 : SAMPLES_OWN_MARKS],
			  mark->time_s, mark->iteration, mark->balance_bytes);
	}
	if (process->state != PROCESS_RUNNING)
		return;

	const struct samples *marks = statistics_marks(stats);

	add_point(&stats->samples[SAMPLES_READINGS], process->now.time_s,
		  marks->balance.count ? marks->iteration.points[marks->iteration.count - 1].high
				       : iteration,
		  process->now.balance_bytes);
	repeat_inventories(stats, process);
}

/* An exact balance's error is only the blur of one reading, and does not count. */
static int64_t estimation_error(const struct process *process)
{
	return process_is_estimated(process) ? MAX(process->now.balance_error_bytes, 0) : 0;
}

/*
 * The shim raises its peak only when a thread settles, and by then every other thread may be up to
 * PEAK_LAG_BYTES off, either way. So 200 threads that each hold 60,000 B can leave a peak of 0,
 * with bounds of 0 and 12.5 MiB.
 */
static struct bounds bound_peak(const struct statistics *stats, const struct process *process)
{
	const struct reading *now = &process->now;
	struct bounds peak = bounds_around(now->peak_balance_bytes,
					   figure_or_zero(process->peak_balance_error_bytes));

	if (!figure_known(peak.best))
		return peak;
	peak.low = CLAMP(stats->proven_bytes, peak.low - (stats->threads - 1) * PEAK_LAG_BYTES,
			 peak.best);
	peak.high += stats->threads * PEAK_LAG_BYTES;
	if (figure_known(now->allocated_bytes))
		peak.high = CLAMP(now->allocated_bytes + figure_or_zero(process->inherited_bytes),
				  peak.best, peak.high);
	return peak;
}

/*
 * Where every block has a stack, each stack's own peak is exact. The process's peak is then at
 * least the highest of them, and at most their sum.
 */
static void narrow_peak(struct bounds *peak, const struct profile *profile,
			const struct process *process)
{
	struct profile_stack all = { 0 };
	int64_t highest_bytes = 0, sum_bytes = 0;

	for (unsigned i = 0; profile->exact && i < profile->stacks->len; i++) {
		const struct profile_stack *stack = profile_at(profile, i);

		highest_bytes = MAX(highest_bytes, stack->peak_bytes);
		sum_bytes = MIN(sum_bytes + stack->peak_bytes, peak->high);
		profile_stack_add(&all, stack);
	}
	peak->low = CLAMP(highest_bytes, peak->low, peak->high);
	/* Bytes that a program only counts through the API have no stack, and so are not in the
	 * sum. */
	if (profile->exact && all.allocated_bytes >= process->now.allocated_bytes)
		peak->high = MAX(sum_bytes, peak->low);
	peak->best = CLAMP(peak->best, peak->low, peak->high);
}

/*
 * At the balance's peak the pools held no more than their own peaks, so the rest was unreserved,
 * even if no reading saw it.
 */
static struct bounds bound_unreserved(const struct statistics *stats, const struct process *process)
{
	struct bounds rest = process->pools->len ? stats->image_peak : BOUNDS_ABSENT;

	for (unsigned i = 0; i < process->pools->len; i++) {
		const struct pool *pool = &g_array_index(process->pools, struct pool, i);

		rest = bounds_minus(rest, pool->external ? FIGURE_ABSENT : pool->peak_bytes);
	}
	return bounds_max(
		rest, bounds_around(process->peak_unreserved_bytes, stats->balance_error_bytes));
}

static void read_peaks(struct statistics *stats, const struct process *process)
{
	const struct reading *now = &process->now;

	stats->threads = MAX(stats->threads, process->peak_lag_bytes / PEAK_LAG_BYTES);
	/* Of many estimates, some lie beyond their bounds, so the highest proves nothing. */
	if (!process_is_estimated(process))
		stats->proven_bytes =
			MAX(stats->proven_bytes,
			    figure_minus(now->balance_bytes, now->balance_error_bytes));
	stats->balance_error_bytes = MAX(stats->balance_error_bytes, estimation_error(process));
	/* A program's own marks have the samples alone, and may lie far above any reading. */
	stats->mark_error_bytes =
		MAX(MAX(stats->mark_error_bytes, process_balance_noise_bytes(process)),
		    process->peak_balance_error_bytes);
	if (figure_known(now->peak_balance_bytes))
		stats->image_peak = bound_peak(stats, process);
	/* A pool that was closed is no longer listed, so earlier readings still count. */
	stats->image_unreserved =
		bounds_max(stats->image_unreserved, bound_unreserved(stats, process));
	stats->peak_rss = bounds_max(stats->peak_rss, bounds_around(now->peak_rss_bytes, 0));
}

static void end_image(struct statistics *stats)
{
	stats->peak = bounds_max(stats->peak, stats->image_peak);
	stats->peak_unreserved = bounds_max(stats->peak_unreserved, stats->image_unreserved);
}

void statistics_read(struct statistics *stats, const struct process *process, int64_t iteration)
{
	/* An exec discards what was live, so growth starts afresh. The peaks still count. */
	if (stats->image != process->image) {
		end_image(stats);
		stats->image = process->image;
		stats->image_peak = stats->image_unreserved = BOUNDS_ABSENT;
		stats->threads = 1;
		stats->proven_bytes = stats->balance_error_bytes = stats->mark_error_bytes = 0;
		statistics_restart(stats);
		unreserved_clear(&stats->unreserved);
		symbols_unref(stats->symbols);
		stats->symbols = symbols_new(process->target, NAMING_ALL);
		stats->next_update_s = 0;
	}
	read_peaks(stats, process);
	if (process->segment && figure_known(stats->checks->max_unreserved_bytes))
		unreserved_read(&stats->unreserved, process, stats->checks->max_unreserved_bytes);
	if (stats->held)
		return;
	stats->ruling = fail_on_process(stats->checks->fail_on, process);
	if (!process->segment)
		return;
	if (process->now.time_s >= stats->next_update_s) {
		symbols_update(stats->symbols, segment_list_modules(process->segment));
		stats->next_update_s = process->now.time_s + UPDATE_PERIOD_S;
	}
	if (stats->checks->growth.axis != AXIS_NONE)
		add_samples(stats, process, iteration);
}

static struct inventory *take_now(struct statistics *stats, const struct process *process)
{
	struct inventory *inventory = prepare_inventory(stats, process);

	g_clear_pointer(&stats->inventories.running, job_close);
	if (!inventory_take(inventory, NULL))
		g_clear_pointer(&inventory, inventory_free);
	if (inventory && !stats->held) {
		size_t first;
		const struct samples *judged = statistics_judged(stats, &first);

		stats->hoard = hoard_of(inventory, &judged->balance, first);
	}
	return inventory;
}

void statistics_pause(struct statistics *stats, const struct process *process, bool hold)
{
	bool wanted = process->segment && stats->checks->growth.axis != AXIS_NONE &&
		      stats->image == process->image;
	struct inventory *inventory = wanted ? take_now(stats, process) : NULL;

	if (inventory)
		remember(stats, inventory, hold);
	stats->held = hold;
}

static void sum_live(struct statistics *stats, const struct process *process)
{
	const struct inventory *last = stats->last;
	int64_t own_bytes = 0;
	double own_variance = 0;
	/* Light mode sees too few frees to rule it out. */
	bool freed_inherited = process->now.balance_bytes < process->inherited_bytes ||
			       (process_is_estimated(process) && process->inherited_bytes);

	for (unsigned i = 0; i < last->profile->stacks->len; i++) {
		const struct profile_stack *stack = profile_at(last->profile, i);

		freed_inherited |=
			stack->kind == SITE_INHERITED && stack->live_bytes < stack->peak_bytes;
		if (inventory_counts(last, stack)) {
			own_bytes += stack->live_bytes;
			own_variance += stack->variance;
		} else if (inventory_rule(last, stack) != SUPPRESSION_NONE) {
			stats->suppressed_bytes += stack->live_bytes;
		}
	}

	figure net_bytes = figure_minus(process->now.balance_bytes, process->inherited_bytes);

	net_bytes = figure_minus(net_bytes, stats->suppressed_bytes);
	/* What a child inherited is known from the samples alone. */
	int64_t error_bytes = estimation_error(process) +
			      (process->inherited_bytes ? process_balance_noise_bytes(process) : 0);

	stats->live = bounds_max(bounds_around(net_bytes, error_bytes), bounds_around(0, 0));
	stats->live_is_estimate = freed_inherited && !last->profile->exact;
	if (!freed_inherited)
		return;

	/*
	 * Freeing what it inherited lowers a child's balance, but not the sum of its own blocks. If
	 * those are sampled, the bounds are two standard errors, and three intervals more for what
	 * sampling may have missed altogether. Blocks that are never sampled could be any amount.
	 */
	const struct segment_info *info = segment_info(process->segment);
	int64_t most_bytes = MAX(process->now.balance_bytes + estimation_error(process), 0);
	struct bounds own = bounds_around(own_bytes, (int64_t)fmin(2 * sqrt(own_variance), 0x1p60));

	if (figure_known(process->now.allocated_bytes))
		most_bytes = MIN(most_bytes, process->now.allocated_bytes);
	if (stats->live_is_estimate && info->sample_bytes && info->min_size_bytes <= 1)
		own.high += 3 * MIN(info->sample_bytes, most_bytes);
	else if (stats->live_is_estimate)
		own.high = most_bytes;
	own = (struct bounds){ MIN(own.low, most_bytes), MIN(own.best, most_bytes),
			       MIN(own.high, most_bytes) };
	stats->live = bounds_max(stats->live, own);
}

void statistics_name(struct statistics *stats, const struct process *process)
{
	g_autofree char *whole = identity_of_process(process);
	g_autofree char *program = identity_without_hash(whole);

	g_strlcpy(stats->comm, process->comm, sizeof(stats->comm));
	g_strlcpy(stats->program, program, sizeof(stats->program));
	snprintf(stats->name, sizeof(stats->name), "%s (pid %d)", stats->program, process->pid);
}

bool statistics_end(struct statistics *stats, const struct process *process)
{
	struct segment_totals totals;

	stats->last = take_now(stats, process);
	if (!stats->last || segment_read_totals(process->segment, &totals) < 0)
		return false;
	settle_points(stats, stats->last);
	stats->forked = segment_info(process->segment)->forked;
	narrow_peak(&stats->image_peak, stats->last->profile, process);
	stats->image_unreserved =
		bounds_max(stats->image_unreserved, bound_unreserved(stats, process));
	end_image(stats);
	stats->rss_is_final = stats->held || figure_known(totals.exit_peak_rss_bytes);
	sum_live(stats, process);
	if (stats->checks->sizes)
		tally_take(stats->tallies, stats->last, process);
	return true;
}
