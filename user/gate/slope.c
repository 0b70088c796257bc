#include "gate/slope.h"

#include <math.h>

#include "base/units.h"
#include "gate/compare.h"
#include "gate/python_tuples.h"

#define CHECK "--scale"

/* In rising order of weight. */
enum slope_outcome { SLOPE_NONE, SLOPE_OPEN, SLOPE_UNCLEAR, SLOPE_FOUND };

/* What one program held, at exit or at its peak, in every run. */
struct subject {
	const struct scale_runs *runs;
	enum holding holding;
	struct measure *measures[TREND_MAX_POINTS], *repeat;
	struct trend_points total;
	double allowed_rate;

	enum slope_outcome outcome;
	bool by_stacks;		    /* the outcome comes from the stacks, and not from the total */
	enum trend_kind least_kind; /* of the stacks that it comes from */
	double excused_rate; /* of the stacks that kept rising, but by less than others moved */
};

struct judging {
	struct gate_result *result;
	const struct checks *checks;
	const struct scale_runs *runs;
	GArray *subjects;    /* struct subject */
	const char *missing; /* a program that some run lacks, or NULL */
};

static const struct profile *stacks_of(const struct subject *subject, struct measure *measure)
{
	return measure_sites(measure, subject->holding, SITES_BY_WHOLE_STACK);
}

static struct profile_stack stack_in(const struct subject *subject, struct measure *measure,
				     uint32_t id)
{
	const struct profile_stack *stack = profile_find(stacks_of(subject, measure), id);

	return stack ? *stack : (struct profile_stack){ 0 };
}

static struct trend_points stack_points(const struct subject *subject, uint32_t id)
{
	struct trend_points points = subject->total;

	for (unsigned i = 0; i < points.count; i++) {
		struct profile_stack stack = stack_in(subject, subject->measures[i], id);

		points.bytes[i] = (double)stack.live_bytes;
		points.blocks[i] = stack.live_blocks;
	}
	points.noise_bytes =
		fabs((double)stack_in(subject, subject->repeat, id).live_bytes - points.bytes[1]);
	return points;
}

static double last_span(const struct subject *subject)
{
	return trend_span(&subject->total, subject->total.count - 1);
}

static double last_gain(const struct subject *subject)
{
	return trend_gain(&subject->total, subject->total.count - 1);
}

static struct trend stack_trend(const struct subject *subject, const struct trend_points *points)
{
	bool stands_out = trend_gain(points, points->count - 1) > 4 * subject->total.noise_bytes;

	/* A peak may be garbage that awaits its collection, so it is given longer to level off. */
	return trend_of(points, subject->holding == HOLDING_AT_END && stands_out);
}

static bool has_every_stack(const struct subject *subject)
{
	bool exact = subject->repeat->stats->last->profile->exact;

	for (unsigned i = 0; i < subject->total.count; i++)
		exact &= subject->measures[i]->stats->last->profile->exact;
	return exact;
}

/*
 * The arguments are sums of rates by kind, and the rate at which all else rose or fell. Among the
 * many stacks of a JIT compiler a few always rise several times running. So a rise must stand out
 * from that background, or else follow a straight line to the largest size.
 */
static enum slope_outcome weigh(struct subject *subject, const double rates[TREND_KINDS],
				double background, double allowed)
{
	double line = rates[TREND_LINE], slope = line + rates[TREND_SLOPE];
	double climbing = slope + rates[TREND_CLIMBS];

	subject->least_kind = TREND_SLOPE;
	if (slope > fmax(allowed, background))
		return SLOPE_FOUND;
	subject->least_kind = TREND_LINE;
	if (line > allowed && subject->total.count == TREND_MAX_POINTS)
		return SLOPE_FOUND;
	subject->least_kind = TREND_CLIMBS;
	if (climbing > fmax(allowed, background))
		return SLOPE_UNCLEAR;
	subject->excused_rate = fmax(subject->excused_rate, climbing);
	return climbing + rates[TREND_OPEN] > allowed ? SLOPE_OPEN : SLOPE_NONE;
}

static enum slope_outcome judge_stacks(struct subject *subject)
{
	unsigned last = subject->total.count - 1;
	const struct profile *stacks = stacks_of(subject, subject->measures[last]);
	double rates[TREND_KINDS] = { 0 }, background_bytes = 0;

	for (unsigned i = 0; i < stacks->stacks->len; i++) {
		struct trend_points points = stack_points(subject, profile_at(stacks, i)->id);
		struct trend trend = stack_trend(subject, &points);

		rates[trend.kind] += trend.rate;
		if (trend.kind < TREND_CLIMBS)
			background_bytes += fabs(trend_gain(&points, last));
	}
	/* A cache that one stack filled, and that another refills, does not grow. */
	if (subject->holding == HOLDING_AT_END &&
	    last_gain(subject) + 2 * subject->total.noise_bytes <=
		    subject->allowed_rate * last_span(subject))
		return SLOPE_NONE;
	return weigh(subject, rates, background_bytes / last_span(subject), subject->allowed_rate);
}

/* The total shows a leak whose stack differs from run to run, or that has none. */
static enum slope_outcome judge_total(struct subject *subject)
{
	struct trend trend = trend_of(&subject->total, false);
	double rates[TREND_KINDS] = { 0 }, allowed_rate = subject->allowed_rate;

	if (subject->holding == HOLDING_AT_PEAK)
		allowed_rate += (double)compare_peak_allowance(
					subject->measures[subject->total.count - 1], true) /
				last_span(subject);
	if (trend.kind == TREND_OPEN && last_gain(subject) > TREND_LARGE_GAIN_BYTES &&
	    trend_gain(&subject->total, subject->total.count - 2) > TREND_LARGE_GAIN_BYTES / 4)
		trend.kind = TREND_SLOPE;
	/* Noise may have hidden the rise before this one. */
	if (trend.kind == TREND_STEP && subject->total.noise_bytes)
		trend.kind = TREND_OPEN;
	rates[trend.kind] = trend.rate;
	return weigh(subject, rates, 4 * subject->total.noise_bytes / last_span(subject),
		     allowed_rate);
}

/* Two totals may agree by chance, so what their stacks differ by counts too. */
static double measure_noise(const struct subject *subject)
{
	struct measure *second = subject->measures[1];
	int64_t total_bytes = ABS(subject->repeat->bytes - second->bytes), stack_bytes = 0;

	if (second->stats->balance_error_bytes)
		return (double)MAX(total_bytes, second->above_bytes);
	if (!has_every_stack(subject))
		return (double)total_bytes;

	g_autoptr(GArray) changes =
		profile_diff(stacks_of(subject, second), stacks_of(subject, subject->repeat));

	for (unsigned i = 0; i < changes->len; i++)
		stack_bytes += ABS(g_array_index(changes, struct profile_change, i).growth_bytes);
	return (double)MAX(total_bytes, stack_bytes / 2);
}

static void add_subject(struct judging *judging, struct footprint_program *const programs[],
			struct footprint_program *repeat, enum holding holding)
{
	const struct scale_runs *runs = judging->runs;
	struct subject subject = { .runs = runs,
				   .holding = holding,
				   .repeat = &repeat->measures[holding],
				   .total.count = runs->count };

	g_assert(runs->count >= 3);
	for (unsigned i = 0; i < runs->count; i++) {
		g_assert(programs[i]);
		subject.measures[i] = &programs[i]->measures[holding];
		subject.total.sizes[i] = (double)runs->sizes[i];
		subject.total.bytes[i] = (double)subject.measures[i]->bytes;
	}

	const struct measure *first = subject.measures[0], *second = subject.measures[1];
	double span = trend_span(&subject.total, 1);

	subject.total.noise_bytes = measure_noise(&subject);
	subject.allowed_rate =
		(double)compare_allowance(judging->checks, span, first->bytes) / span;

	enum slope_outcome total = judge_total(&subject);
	enum slope_outcome stacks = has_every_stack(&subject) ? judge_stacks(&subject) : SLOPE_NONE;

	subject.outcome = MAX(total, stacks);
	subject.by_stacks = stacks >= total && stacks != SLOPE_NONE;
	/* An estimate cannot rule out a leak that lies within its error. */
	if (second->stats->balance_error_bytes &&
	    subject.total.noise_bytes > subject.allowed_rate * last_span(&subject))
		subject.outcome = MAX(subject.outcome, SLOPE_UNCLEAR);
	g_array_append_val(judging->subjects, subject);
}

static bool last_is_leak(const struct judging *judging)
{
	const GArray *subjects = judging->subjects;

	return g_array_index(subjects, struct subject, subjects->len - 1).outcome == SLOPE_FOUND;
}

static gboolean add_program(void *name, void *value, void *context)
{
	struct judging *judging = context;
	const struct scale_runs *runs = judging->runs;
	struct footprint_program *repeat = value, *programs[TREND_MAX_POINTS] = { 0 };
	bool by_rank = true;

	for (unsigned i = 0; i < runs->count; i++) {
		programs[i] = g_tree_lookup(runs->footprints[i], name);
		if (!programs[i]) {
			judging->missing = name;
			return FALSE;
		}
		by_rank &= programs[i]->processes == repeat->processes;
	}
	for (; repeat; repeat = by_rank ? repeat->runner_up : NULL) {
		add_subject(judging, programs, repeat, HOLDING_AT_END);
		/* A leak is reported once, though it is in the peak too, and in each worker. */
		if (!last_is_leak(judging))
			add_subject(judging, programs, repeat, HOLDING_AT_PEAK);
		if (last_is_leak(judging))
			break;
		for (unsigned i = 0; i < runs->count; i++)
			programs[i] = programs[i] ? programs[i]->runner_up : NULL;
	}
	return FALSE;
}

/* Charges each stack behind the outcome with what it gained up to this size. Returns the sum. */
static double charge_stacks(const struct subject *subject, unsigned index, GArray *charges)
{
	struct measure *measure = subject->measures[index];
	const struct profile *stacks = stacks_of(subject, measure);
	enum trend_kind least = subject->by_stacks ? subject->least_kind : TREND_STEP;
	double sum = 0;

	for (unsigned i = 0; i < stacks->stacks->len; i++) {
		const struct profile_stack *named = profile_at(stacks, i);
		struct trend_points points = stack_points(subject, named->id);
		double gain = trend_gain(&points, index);

		if (gain <= 0 || stack_trend(subject, &points).kind < least)
			continue;
		sum += gain;
		if (charges)
			charges_add(charges,
				    profile_find(measure->stats->last->profile, named->origin),
				    (int64_t)gain, "grew by");
	}
	return subject->by_stacks ? sum : trend_gain(&subject->total, index);
}

/* The size of the blocks that it kept. At a peak, those of a stack that frees much are a guess. */
static double block_bytes(const struct subject *subject, const struct profile_stack *stack)
{
	double mean = (double)stack->allocated_bytes / fmax(stack->allocs, 1);

	if (subject->holding == HOLDING_AT_END)
		mean = (double)stack->live_bytes / fmax(stack->live_blocks, 1);
	else if (!inventory_hoards(stack))
		mean = fmax(mean, PYTHON_KEPT_BYTES);
	return fmax(mean, 1);
}

/* What the stacks behind the outcome gained at the last size. */
static struct rise measure_rise(const struct subject *subject)
{
	g_autoptr(GArray) charges = charges_new();
	unsigned last = subject->total.count - 1;
	struct rise rise = { .bytes = charge_stacks(subject, last, charges),
			     .span = last_span(subject),
			     .last_size = subject->total.sizes[last] };

	for (unsigned i = 0; i < charges->len; i++) {
		const struct stack_charge *charge = &g_array_index(charges, struct stack_charge, i);

		rise.blocks += (double)charge->bytes / block_bytes(subject, charge->stack);
	}
	return rise;
}

/* A small rise, by less than a block in two iterations. */
static bool may_be_filling(const struct subject *subject)
{
	struct rise rise = measure_rise(subject);

	return rise.bytes < TREND_SMALL_GAIN_BYTES && rise.blocks < last_span(subject) / 2;
}

static bool is_python(const struct subject *subject)
{
	const struct statistics *stats = subject->measures[subject->total.count - 1]->stats;
	struct segment_totals totals;

	return segment_read_totals(stats->last->segment, &totals) >= 0 && totals.python;
}

static double python_list_fills_at(const struct subject *subject)
{
	return is_python(subject) ? python_tuples_fill_at(measure_rise(subject)) : 0;
}

static int64_t size_past_python_list(const struct subject *subject)
{
	if (subject->outcome < SLOPE_UNCLEAR || !is_python(subject))
		return 0;
	return python_tuples_size_past(measure_rise(subject), subject->total.sizes[1]);
}

/* A fast rise is given the benefit of the doubt only if a run that would tell is within reach. */
static bool may_be_python_list(const struct subject *subject)
{
	return size_past_python_list(subject) ||
	       (python_list_fills_at(subject) &&
		measure_rise(subject).blocks < last_span(subject) / 2);
}

/* The user's own sizes, unless a step or noise gave them another rate than the last ones had. */
static unsigned index_to_report(const struct subject *subject)
{
	unsigned last = subject->total.count - 1;
	double own = charge_stacks(subject, 1, NULL) / trend_span(&subject->total, 1);
	double latest = charge_stacks(subject, last, NULL) / last_span(subject);

	return own > subject->allowed_rate && fabs(own - latest) <= latest / 10 ? 1 : last;
}

static void report_rise(struct judging *judging, const struct subject *subject)
{
	const int64_t *sizes = subject->runs->sizes;
	int64_t largest = sizes[subject->runs->count - 1];
	unsigned index = index_to_report(subject);
	const struct statistics *stats = subject->measures[index]->stats;
	g_autoptr(GArray) charges = charges_new();
	double gain = charge_stacks(subject, index, charges),
	       span = trend_span(&subject->total, index);
	g_autofree char *rise = g_strdup_printf(
		"%s%s held %s more %s with n = %s than with n = %s: %.1f bytes per iteration",
		gain == trend_gain(&subject->total, index) ? "" : "stacks of ", stats->name,
		units_bytes((int64_t)gain).text, holding_names[subject->holding],
		units_count(sizes[index]).text, units_count(sizes[index - 1]).text, gain / span);
	double fills_at = subject->outcome == SLOPE_FOUND ? python_list_fills_at(subject) : 0;
	long long past_list = llround(ceil(fills_at / (double)largest)) * largest;
	struct gate_finding *finding;

	if (fills_at && may_be_python_list(subject)) {
		finding = gate_result_add(
			judging->result, CHECK, STATUS_UNMEASURED,
			"%s, but by so little that Python's free lists may hold it", rise);
		finding->remedy = g_strdup_printf("--scale %lld,%lld would tell. So would "
						  "gc.collect() in the loop, which empties them.",
						  past_list, 2 * past_list);
	} else if (subject->outcome == SLOPE_FOUND) {
		finding = gate_result_add(judging->result, CHECK, STATUS_CHECK_FAILED,
					  "%s, confirmed up to n = %s; %s more is allowed", rise,
					  units_count(largest).text,
					  units_bytes(llround(subject->allowed_rate * span)).text);
		if (fills_at)
			gate_finding_advise(
				finding,
				"If this is Python's free list of tuples, --scale %lld,%lld "
				"will pass. So will gc.collect() in the loop.",
				past_list, 2 * past_list);
		else if (may_be_filling(subject))
			gate_finding_advise(finding, "If this is a cache or a free list that is "
						     "still filling, larger sizes will pass.");
	} else {
		/* A leak at this rate must gain several times the noise between the two sizes. */
		double rate = fmax(gain / span, 1), needed = 8 * subject->total.noise_bytes / rate;
		long long size = llround(ceil(CLAMP(needed / (double)largest, 1, 1000))) * largest;

		finding = gate_result_add(judging->result, CHECK, STATUS_UNMEASURED,
					  "%s, but too unevenly to tell a leak from warm-up or "
					  "noise; like runs differ "
					  "by %s",
					  rise,
					  units_bytes((int64_t)subject->total.noise_bytes).text);
		finding->remedy = g_strdup_printf(
			"--scale %lld,%lld would tell. --max-growth %.0f/iter allows this much.",
			size, 2 * size, ceil(2 * rate));
	}
	blame(finding, stats->last, charges);
}

/* The largest leak that may have been taken for noise or for a warm-up. */
static double unseen_rate(const struct subject *subject)
{
	return fmax(2 * subject->total.noise_bytes / last_span(subject), subject->excused_rate);
}

static void report_pass(struct judging *judging)
{
	const struct scale_runs *runs = judging->runs;
	const struct subject *noisiest = NULL;

	for (unsigned i = 0; i < judging->subjects->len; i++) {
		const struct subject *subject =
			&g_array_index(judging->subjects, struct subject, i);

		if (!noisiest || unseen_rate(subject) > unseen_rate(noisiest))
			noisiest = subject;
	}
	gate_result_add(
		judging->result, CHECK, STATUS_OK,
		"what rose from n = %s to %s was a step, a warm-up or noise: it did not keep "
		"its pace up to n = %s",
		units_count(runs->sizes[0]).text, units_count(runs->sizes[1]).text,
		units_count(runs->sizes[runs->count - 1]).text);
	if (noisiest && unseen_rate(noisiest) > noisiest->allowed_rate)
		gate_result_note(
			judging->result,
			"Like runs of %s differ by %s %s. In the stacks that vary, a leak of under "
			"%.0f bytes per iteration could go unseen; larger sizes would show it.",
			noisiest->repeat->stats->program,
			units_bytes((int64_t)noisiest->total.noise_bytes).text,
			holding_names[noisiest->holding], ceil(unseen_rate(noisiest)));
}

int64_t slope_judge(struct gate_result *result, const struct checks *checks,
		    const struct scale_runs *runs, bool last_chance)
{
	g_autoptr(GArray) subjects = g_array_new(FALSE, FALSE, sizeof(struct subject));
	struct judging judging = { result, checks, runs, subjects, NULL };
	enum slope_outcome worst = SLOPE_NONE;
	int64_t next_size = 2 * runs->sizes[runs->count - 1];

	g_tree_foreach(runs->repeat, add_program, &judging);
	for (unsigned i = 0; i < subjects->len; i++) {
		struct subject *subject = &g_array_index(subjects, struct subject, i);

		if (runs->count == TREND_MAX_POINTS - 1)
			next_size = MAX(next_size, size_past_python_list(subject));
		if (subject->outcome == SLOPE_FOUND && !last_chance &&
		    (may_be_filling(subject) || may_be_python_list(subject)))
			subject->outcome = SLOPE_OPEN;
		/* Only after every further size is a rise that slows known to be a warm-up. */
		if (subject->outcome == SLOPE_OPEN && last_chance &&
		    runs->count < TREND_MAX_POINTS) {
			subject->outcome = SLOPE_UNCLEAR;
			subject->by_stacks = false;
		}
		worst = MAX(worst, subject->outcome);
	}
	if (worst != SLOPE_NONE && worst != SLOPE_FOUND && !last_chance)
		return next_size;
	for (unsigned i = 0; worst >= SLOPE_UNCLEAR && i < subjects->len; i++) {
		if (g_array_index(subjects, struct subject, i).outcome == worst)
			report_rise(&judging, &g_array_index(subjects, struct subject, i));
	}
	if (judging.missing)
		gate_result_add(result, CHECK, STATUS_UNMEASURED, "%s did not run at every size",
				judging.missing)
			->remedy = g_strdup("Choose larger sizes, or leave it out with --ignore.");
	else if (worst < SLOPE_UNCLEAR)
		report_pass(&judging);
	return 0;
}
