#include "gate/statistics.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "gate/suppressions.h"

#define UPDATE_PERIOD_S 0.25
#define MIN_INVENTORY_PERIOD_S 0.05
#define REST_PER_INVENTORY 10 /* times what it cost */
#define HISTORY_RATIO 1.4     /* between the ages at which two kept inventories were taken */
#define DEFAULT_WARMUP 0.25

enum { HISTORY_LENGTH = 6 };

struct errand {
	struct inventory_request request;
	struct inventory *inventory;
	double cpu_s;
};

struct subject *subject_new(const struct checks *checks)
{
	struct subject *subject = g_rc_box_new0(struct subject);

	subject->checks = checks;
	subject->peak_bytes = subject->peak_rss_bytes = FIGURE_ABSENT;
	subject->peak_unreserved_bytes = FIGURE_ABSENT;
	return subject;
}

struct subject *subject_ref(struct subject *subject)
{
	return g_rc_box_acquire(subject);
}

void subject_restart(struct subject *subject)
{
	for (size_t i = 0; i < TRACK_COUNT; i++)
		track_clear(&subject->tracks[i]);
	job_close(g_steal_pointer(&subject->job));
	g_queue_clear_full(&subject->history, (GDestroyNotify)inventory_unref);
	g_clear_pointer(&subject->late, inventory_unref);
	subject->begun_s = clock_now_s();
	subject->next_inventory_s = subject->begun_s + MIN_INVENTORY_PERIOD_S;
}

static void clear_subject(void *data)
{
	struct subject *subject = data;

	subject_restart(subject);
	inventory_unref(subject->last);
	symbols_unref(subject->symbols);
}

void subject_unref(struct subject *subject)
{
	if (subject)
		g_rc_box_release_full(subject, clear_subject);
}

const struct track *subject_marks(const struct subject *subject)
{
	bool own = !subject->checks->has_rounds && subject->tracks[TRACK_OWN_MARKS].count;

	return &subject->tracks[own ? TRACK_OWN_MARKS : TRACK_EXTERNAL_MARKS];
}

static bool is_warm(const struct subject *subject, const struct track *track, size_t index)
{
	const struct warmup *warmup = &subject->checks->warmup;
	const struct track_point *point = &track->points[index];
	const struct track_point *last = &track->points[track->count - 1];

	if (warmup->axis == AXIS_TIME)
		return point->time_s >= subject->begun_s + warmup->length;
	if (warmup->axis == AXIS_ITERATIONS)
		return (double)point->iteration >= warmup->length;
	if (track == &subject->tracks[TRACK_READINGS])
		return point->time_s - subject->begun_s >=
		       DEFAULT_WARMUP * (last->time_s - subject->begun_s);
	return (double)point->iteration >= DEFAULT_WARMUP * (double)last->iteration;
}

const struct track *subject_growth_track(const struct subject *subject, size_t *first)
{
	const struct track *track = subject_marks(subject);

	if (subject->checks->growth.axis == AXIS_TIME || !track->count)
		track = &subject->tracks[TRACK_READINGS];
	for (*first = 0; *first < track->count && !is_warm(subject, track, *first);)
		++*first;
	return track;
}

static int by_time(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static struct errand *errand_new(const struct subject *subject, const struct process *process)
{
	struct errand *errand = g_new0(struct errand, 1);
	GArray *suppressions = subject->checks->suppressions;
	size_t first;
	const struct track *judged = subject_growth_track(subject, &first);

	errand->request = (struct inventory_request){
		.segment = segment_ref(process->segment),
		.symbols = symbols_ref(subject->symbols),
		.suppressions = suppressions ? g_array_ref(suppressions) : NULL,
		.since_s = first < judged->count ? judged->points[first].time_s : INFINITY,
		.times = g_array_new(FALSE, FALSE, sizeof(double)),
	};
	for (size_t t = 0; suppressions && t < TRACK_COUNT; t++) {
		const struct track *track = &subject->tracks[t];

		for (size_t i = track->count;
		     i-- > 0 && track->points[i].time_s > subject->settled_s;)
			g_array_append_val(errand->request.times, track->points[i].time_s);
	}
	g_array_sort(errand->request.times, by_time);
	return errand;
}

static void errand_run(void *data, const struct job *job)
{
	struct errand *errand = data;
	double start_s = clock_thread_cpu_s();

	errand->inventory = inventory_take(&errand->request, job);
	errand->cpu_s = clock_thread_cpu_s() - start_s;
}

static void errand_free(void *data)
{
	struct errand *errand = data;

	segment_unref(errand->request.segment);
	symbols_unref(errand->request.symbols);
	g_clear_pointer(&errand->request.suppressions, g_array_unref);
	g_array_unref(errand->request.times);
	inventory_unref(errand->inventory);
	g_free(errand);
}

/* Each point takes its suppressed bytes from the first inventory after it. */
static void settle_points(struct subject *subject, const struct inventory *inventory)
{
	const GArray *times = inventory->times;

	for (size_t t = 0; times->len && t < TRACK_COUNT; t++) {
		struct track_point *points = subject->tracks[t].points;

		for (size_t i = subject->tracks[t].count;
		     i-- > 0 && points[i].time_s > subject->settled_s;)
			points[i].suppressed_bytes =
				inventory_suppressed_at(inventory, points[i].time_s);
	}
	if (times->len)
		subject->settled_s = g_array_index(times, double, times->len - 1);
}

static void remember(struct subject *subject, struct inventory *inventory)
{
	const struct inventory *kept = g_queue_peek_tail(&subject->history);
	double age_s = inventory->tally->time_s - subject->begun_s;

	settle_points(subject, inventory);
	inventory_unref(subject->late);
	subject->late = inventory_ref(inventory);
	if (!kept || age_s >= HISTORY_RATIO * (kept->tally->time_s - subject->begun_s))
		g_queue_push_tail(&subject->history, inventory_ref(inventory));
	if (subject->history.length > HISTORY_LENGTH)
		inventory_unref(g_queue_pop_head(&subject->history));
}

/* Suppressions want inventories often. Without them, a few are enough to say what grew. */
static void keep_inventories_coming(struct subject *subject, const struct process *process)
{
	const struct errand *done = subject->job ? job_result(subject->job) : NULL;
	double now_s = process->now.time_s;

	if (done) {
		double rest_s = subject->checks->suppressions
					? REST_PER_INVENTORY * done->cpu_s
					: (HISTORY_RATIO - 1) * (now_s - subject->begun_s);

		if (done->inventory)
			remember(subject, done->inventory);
		/* The first also paid for reading the symbols. */
		if (subject->history.length < 2)
			rest_s = 0;
		subject->next_inventory_s = now_s + fmax(rest_s, MIN_INVENTORY_PERIOD_S);
		job_close(g_steal_pointer(&subject->job));
	}
	if (!subject->job && now_s >= subject->next_inventory_s)
		subject->job = job_start(QUEUE_SYMBOLS, JOB_NOW, errand_run,
					 errand_new(subject, process), errand_free);
}

static void add_point(struct track *track, double time_s, int64_t iteration, figure balance_bytes)
{
	if (figure_known(balance_bytes))
		track_add(track, (struct track_point){ time_s, iteration, balance_bytes, 0 });
}

static void extend_tracks(struct subject *subject, const struct process *process, int64_t iteration)
{
	for (unsigned i = 0; i < process->new_marks->len; i++) {
		const struct mark *mark = &g_array_index(process->new_marks, struct mark, i);

		add_point(&subject->tracks[mark->external ? TRACK_EXTERNAL_MARKS : TRACK_OWN_MARKS],
			  mark->time_s, mark->iteration, mark->balance_bytes);
	}
	if (process->state != PROCESS_RUNNING)
		return;

	const struct track *marks = subject_marks(subject);

	add_point(&subject->tracks[TRACK_READINGS], process->now.time_s,
		  marks->count ? marks->points[marks->count - 1].iteration : iteration,
		  process->now.balance_bytes);
	keep_inventories_coming(subject, process);
}

/* Between readings too, the balance's peak less the peaks of all the pools was unreserved. */
static figure peak_unreserved(const struct process *process)
{
	figure least = process->pools->len ? process->now.peak_balance_bytes : FIGURE_ABSENT;

	for (unsigned i = 0; i < process->pools->len; i++) {
		const struct pool *pool = &g_array_index(process->pools, struct pool, i);

		least = figure_minus(least, pool->external ? FIGURE_ABSENT : pool->peak_bytes);
	}
	return MAX(least, process->peak_unreserved_bytes);
}

void subject_read(struct subject *subject, const struct process *process, int64_t iteration)
{
	/* What was live at an exec is no leak, but it did take up room. */
	if (subject->image != process->image) {
		subject->image = process->image;
		subject_restart(subject);
		symbols_unref(subject->symbols);
		subject->symbols = symbols_new(process->target, NAMING_ALL);
		subject->next_update_s = 0;
	}
	subject->peak_bytes = MAX(subject->peak_bytes, process->now.peak_balance_bytes);
	subject->peak_rss_bytes = MAX(subject->peak_rss_bytes, process->now.peak_rss_bytes);
	subject->peak_unreserved_bytes =
		MAX(subject->peak_unreserved_bytes, peak_unreserved(process));
	if (subject->held)
		return;
	subject->verdict = process->verdict;
	if (!process->segment)
		return;
	if (process->now.time_s >= subject->next_update_s) {
		symbols_update(subject->symbols, process->segment);
		subject->next_update_s = process->now.time_s + UPDATE_PERIOD_S;
	}
	if (subject->checks->growth.axis != AXIS_NONE)
		extend_tracks(subject, process, iteration);
}

static struct inventory *take_now(struct subject *subject, const struct process *process)
{
	struct errand *errand = errand_new(subject, process);

	job_close(g_steal_pointer(&subject->job));
	errand_run(errand, NULL);

	struct inventory *inventory = g_steal_pointer(&errand->inventory);

	errand_free(errand);
	return inventory;
}

void subject_pause(struct subject *subject, const struct process *process, bool hold)
{
	bool wanted = process->segment && subject->checks->growth.axis != AXIS_NONE &&
		      subject->image == process->image;
	struct inventory *inventory = wanted ? take_now(subject, process) : NULL;

	if (inventory)
		remember(subject, inventory);
	inventory_unref(inventory);
	subject->held = hold;
}

static void sum_live(struct subject *subject, const struct process *process)
{
	const struct inventory *last = subject->last;
	int64_t own_bytes = 0;
	bool freed_inherited = process->now.balance_bytes < process->inherited_bytes;

	for (unsigned i = 0; i < last->tally->stacks->len; i++) {
		const struct tally_stack *stack =
			&g_array_index(last->tally->stacks, struct tally_stack, i);

		freed_inherited |=
			stack->kind == SITE_INHERITED && stack->live_bytes < stack->peak_bytes;
		if (inventory_counts(last, stack))
			own_bytes += stack->live_bytes;
		else if (inventory_rule(last, stack) != SUPPRESSION_NONE)
			subject->suppressed_bytes += stack->live_bytes;
	}

	figure net_bytes = figure_minus(process->now.balance_bytes, process->inherited_bytes);

	net_bytes = figure_minus(net_bytes, subject->suppressed_bytes);
	/* Freeing what it inherited lowers a child's balance, but not the sum of its own blocks. */
	own_bytes = CLAMP(process->now.allocated_bytes, 0, own_bytes);
	subject->live_bytes = MAX(net_bytes, freed_inherited ? own_bytes : 0);
	subject->live_is_estimate = freed_inherited && !last->tally->exact;
}

bool subject_end(struct subject *subject, const struct process *process)
{
	struct segment_totals totals;

	snprintf(subject->name, sizeof(subject->name), "%s (pid %d)", process->comm, process->pid);
	subject->last = take_now(subject, process);
	if (!subject->last || segment_read_totals(process->segment, &totals) < 0)
		return false;
	settle_points(subject, subject->last);
	subject->forked = segment_info(process->segment)->forked;
	subject->threads = CLAMP(totals.peak_threads, 1, G_MAXINT);
	subject->rss_is_final = subject->held || figure_known(totals.exit_peak_rss_bytes);
	sum_live(subject, process);
	return true;
}
