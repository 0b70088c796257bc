#include "gate/growth.h"

#include <math.h>

#include "base/units.h"
#include "gate/blame.h"
#include "gate/suppressions.h"
#include "model/growth.h"

#define CHECK "--max-growth"
#define MIN_SPAN_S 0.5
#define MAX_GAP 0.34 /* of the span: what four evenly spread points leave */

enum { MIN_READINGS = 8, NET_WINDOWS = 8 };

/* A runtime's tables can gain less than this as it warms up, so that is only mentioned. */
enum { HIDDEN_BYTES = 1 << 20 };

/* The balance less what is suppressed, after the warm-up, along the axis of the limit. */
static struct series judged_series(const struct statistics *stats, struct growth_check *growth)
{
	bool by_time = stats->checks->growth.axis == AXIS_TIME;
	size_t first;
	const struct samples *samples = statistics_judged(stats, &first);
	double previous = -INFINITY, widest = 0;
	struct series series;

	series_init(&series, samples->balance.capacity, INFINITY);
	growth->borrowed = !by_time && samples == &stats->samples[SAMPLES_READINGS];
	for (size_t i = first; i < samples->balance.count; i++) {
		const struct series_point *point = &samples->balance.points[i];
		double x = by_time ? point->time_s : (double)samples->iteration.points[i].low;

		if (x <= previous)
			continue;
		if (!series.count)
			growth->from_s = point->time_s;
		else
			widest = fmax(widest, x - previous);
		series_add(&series, x, figure_minus(point->low, samples->suppressed.points[i].low));
		growth->to_s = point->time_s;
		previous = x;
	}
	growth->span = series_span_s(&series);
	growth->gapped = !by_time && !growth->borrowed && series.count >= GROWTH_MIN_POINTS &&
			 widest > MAX_GAP * growth->span;
	return series;
}

/* The inventory nearest to the end of what was judged, and one from soon after its start. */
static const struct inventory *closing_inventory(const struct statistics *stats)
{
	return (stats->held || !stats->last) && stats->late ? stats->late : stats->last;
}

static const struct profile_checkpoint *opening_checkpoint(const struct statistics *stats,
							   const struct growth_check *growth)
{
	for (const GList *link = stats->history.head; link; link = link->next) {
		const struct profile_checkpoint *kept = link->data;

		if (kept->time_s >= growth->from_s)
			return kept->time_s <= (growth->from_s + growth->to_s) / 2 ? kept : NULL;
	}
	return NULL;
}

/* Whether the birth times of its live blocks tell how it grew: realloc keeps the first one. */
static bool births_tell(const struct profile_stack *stack)
{
	return stack->recent_bytes && stack->live_bytes >= stack->peak_bytes / 2;
}

/*
 * Suppressed blocks that were freed or resized are known only as of each inventory, which may be
 * too seldom. Then the stacks that count decide: if they cannot have grown enough, nothing leaks.
 */
static enum growth_outcome doubt_suppressed(const struct statistics *stats,
					    struct growth_check *growth, double allowed_bytes)
{
	const struct inventory *inventory = closing_inventory(stats);
	const GArray *stacks = inventory->profile->stacks;
	double at_most_bytes = 0, unseen_bytes = 0;

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct profile_stack *stack = &g_array_index(stacks, struct profile_stack, i);
		const struct profile_stack *seen =
			profile_find(stats->late ? stats->late->profile : NULL, stack->id);
		bool hidden = stack->peak_time_s > growth->from_s && !births_tell(stack);

		if (inventory_counts(inventory, stack) && stack->allocs > 1)
			at_most_bytes += (double)(hidden ? stack->peak_bytes : stack->recent_bytes);
		else if (hidden && inventory_rule(inventory, stack) != SUPPRESSION_NONE)
			unseen_bytes += (double)(stack->peak_bytes - (seen ? seen->live_bytes : 0));
	}
	if (at_most_bytes <= allowed_bytes) {
		growth->rate = at_most_bytes / growth->span;
		return GROWTH_WITHIN;
	}
	return growth->rate * growth->span - unseen_bytes > allowed_bytes ? GROWTH_OVER
									  : GROWTH_UNCLEAR;
}

/*
 * How far the highest balance rose in the last two thirds of what is judged. That shows a buffer
 * that doubles and a leak under a few teeth, but also noise, so it is only for a suspect.
 */
static struct growth rise_of_peak(const struct series *series)
{
	double span = series_span_s(series) * 2 / 3;
	int64_t earlier = INT64_MIN, later = series_swing(series, span).high;

	if (series->count < GROWTH_MIN_POINTS)
		return (struct growth){ .state = GROWTH_UNKNOWN };

	double from = series->points[series->count - 1].time_s - span;

	for (size_t i = 0; series->points[i].time_s <= from; i++)
		earlier = MAX(earlier, series->points[i].high);

	int64_t bytes = MAX(figure_minus(later, earlier), 0);

	return (struct growth){ GROWTH_UNEVEN, from, span, bytes,
				.bytes_per_s = (double)bytes / span };
}

/* Whether a gain is over the limit, and lies under tall teeth that are too few to show a floor. */
static bool teeth_may_hide(const struct series *series, double gain_bytes, double allowed_bytes)
{
	int64_t height = series_swing(series, INFINITY).rebound_bytes;

	return gain_bytes > allowed_bytes && (double)height > gain_bytes / 2 &&
	       growth_count_teeth(series, height / 2) < GROWTH_TEETH_NEEDED;
}

struct growth_check growth_check(const struct statistics *stats)
{
	const struct growth_limit *limit = &stats->checks->growth;
	double allowed = (double)limit->bytes / limit->per;
	struct growth_check growth = { .outcome = GROWTH_TOO_SHORT, .limit = limit };
	struct series series = judged_series(stats, &growth);
	bool by_readings = limit->axis == AXIS_TIME || growth.borrowed;
	bool too_short = series.count < (by_readings ? MIN_READINGS : GROWTH_MIN_POINTS) ||
			 growth.gapped || (by_readings && growth.to_s - growth.from_s < MIN_SPAN_S);
	struct growth_query query = { .marked = !by_readings, .finished = true };
	struct growth found = growth_measure(&series, query);
	/* Growth is a difference of two balances, each of which may be an estimate. */
	double error_bytes = M_SQRT2 * (double)(by_readings ? stats->balance_error_bytes
							    : stats->mark_error_bytes);

	/*
	 * Slow growth over the whole run must not hide a later stretch that is over the limit, nor
	 * a few lucky samples at its end a longer stretch that stands out from their noise.
	 */
	query.min_bytes_per_s = allowed;
	query.min_bytes = (int64_t)error_bytes;
	if (found.bytes_per_s <= allowed || found.bytes < query.min_bytes) {
		struct growth over = growth_measure(&series, query);

		found = over.bytes_per_s > allowed ? over : found;
	}
	if (found.bytes_per_s <= allowed) {
		struct growth hoarded = hoard_growth(&stats->hoard, &series, query);

		found = hoarded.bytes ? hoarded : found;
		growth.is_kept = hoarded.state == GROWTH_ONGOING;
	}
	if (stats->is_suspect && found.bytes_per_s <= allowed) {
		struct growth peak = rise_of_peak(&series);

		found = peak.bytes_per_s > allowed ? peak : found;
	}

	int64_t net_bytes = growth_net(&series, query, NET_WINDOWS).bytes;

	if ((double)net_bytes > allowed * growth.span + error_bytes)
		growth.stepped_bytes = net_bytes;
	if (teeth_may_hide(&series, stats->hoard.kept_bytes, allowed * growth.span))
		growth.hidden_rate = stats->hoard.kept_bytes / growth.span;
	series_clear(&series);
	if (too_short)
		return growth;
	growth.rate = found.bytes_per_s;

	double span = growth.rate > allowed ? found.span_s : growth.span;

	growth.error = error_bytes / span;
	if (growth.rate - growth.error <= allowed && allowed < growth.rate + growth.error) {
		growth.span = span;
		growth.outcome = GROWTH_UNCLEAR;
		return growth;
	}
	if (growth.rate <= allowed) {
		growth.is_hidden = growth.hidden_rate * growth.span >= HIDDEN_BYTES;
		growth.outcome = growth.is_hidden ? GROWTH_UNCLEAR : GROWTH_WITHIN;
		return growth;
	}
	growth.too_recent =
		by_readings &&
		found.span_s / growth.span * (growth.to_s - growth.from_s) < MIN_SPAN_S / 2;
	growth.span = found.span_s;
	if (growth.too_recent)
		growth.outcome = GROWTH_UNCLEAR;
	else if (stats->checks->suppressions && closing_inventory(stats))
		growth.outcome = doubt_suppressed(stats, &growth, allowed * growth.span);
	else
		growth.outcome = GROWTH_OVER;
	return growth;
}

static void charge_growth(GArray *charges, const struct profile_stack *stack, int64_t late_bytes,
			  const struct profile_checkpoint *opening)
{
	int64_t reached_bytes = births_tell(stack) ? stack->live_bytes : stack->peak_bytes;

	if (opening)
		charges_add(charges, stack,
			    reached_bytes - late_bytes -
				    profile_checkpoint_bytes(opening, stack->id),
			    "grew by");
	else if (births_tell(stack))
		charges_add(charges, stack, stack->recent_bytes - late_bytes, "grew by");
	else
		charges_add(charges, stack, stack->peak_bytes - late_bytes, "grew to");
}

/* Whether a stack that peaked after the last mark, as in a shutdown, held anything before it. */
static bool held_before_last_mark(const struct statistics *stats, const struct inventory *inventory,
				  const struct profile_stack *stack)
{
	bool held = stack->peak_time_s <= inventory->until_s ||
		    stack->live_bytes > inventory_late_bytes(inventory, stack);

	for (const GList *link = stats->history.head; link && !held; link = link->next) {
		const struct profile_checkpoint *kept = link->data;

		held = kept->time_s <= inventory->until_s &&
		       profile_checkpoint_bytes(kept, stack->id);
	}
	return held;
}

/* A leak sets new highs to the end. A cache that has filled, or a sawtooth, stopped long before. */
static void blame_growth(struct gate_finding *finding, const struct statistics *stats,
			 const struct growth_check *growth)
{
	const struct inventory *inventory = closing_inventory(stats);
	const struct profile_checkpoint *opening = opening_checkpoint(stats, growth);
	const GArray *stacks = inventory->profile->stacks;
	double halfway_s = (growth->from_s + growth->to_s) / 2;
	g_autoptr(GArray) rising = charges_new(), others = charges_new(), unsure = charges_new();

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct profile_stack *stack = &g_array_index(stacks, struct profile_stack, i);
		int64_t late_bytes = inventory_late_bytes(inventory, stack);

		if (!inventory_counts(inventory, stack) ||
		    (growth->is_kept && !hoard_frees_nothing(inventory, stack)))
			continue;
		if (!held_before_last_mark(stats, inventory, stack)) {
			if (!stack->live_bytes && inventory_hoards(stack))
				charges_add(unsure, stack, stack->peak_bytes,
					    "held, perhaps only after the last mark, up to");
		} else if (stack->allocs > 1 &&
			   stack->peak_time_s >
				   (inventory_hoards(stack) ? growth->from_s : halfway_s)) {
			charge_growth(rising, stack, late_bytes, opening);
		} else {
			charges_add(others, stack, stack->recent_bytes - late_bytes,
				    "has kept, since the warm-up,");
		}
	}
	g_array_append_vals(others, unsure->data, unsure->len);
	blame(finding, inventory, rising->len ? rising : others);
	if (stats->checks->has_rounds)
		gate_finding_advise(finding,
				    "If this is a cache that is still filling, more --rounds "
				    "or a heavier --load will pass.");
}

static struct units_text span_text(const struct growth_limit *limit, double span)
{
	if (limit->axis == AXIS_TIME)
		return units_seconds(span);

	struct units_text text = units_count((int64_t)fmin(span, 1e15));

	g_strlcat(text.text, " iterations", sizeof(text.text));
	return text;
}

/* A leak can be well under a byte an iteration. */
static struct units_text rate_text(const struct growth_limit *limit, double bytes)
{
	struct units_text text = units_bytes((int64_t)round(fmin(bytes, 1e18)));

	if (bytes < 10)
		g_snprintf(text.text, sizeof(text.text), "%.2g B", bytes);
	g_strlcat(text.text, "/", sizeof(text.text));
	g_strlcat(text.text, limit->unit, sizeof(text.text));
	return text;
}

struct units_text growth_rate_text(const struct growth_check *growth)
{
	return rate_text(growth->limit, growth->rate * growth->limit->per);
}

static void rule_too_short(struct gate_result *result, const struct growth_limit *limit,
			   const struct growth_check *growth)
{
	const char *remedy;

	if (limit->axis == AXIS_TIME)
		remedy = "It takes 8 readings over half a second. Run longer, shorten --warmup or "
			 "--interval, or judge by iteration.";
	else if (growth->gapped)
		remedy = "Marks came faster than they could be read. Mark less often, or lower "
			 "--interval.";
	else
		remedy = "It takes 4 marks. Call accountd_mark() or 'accountd mark' after each "
			 "iteration, use --load with more --rounds, or shorten --warmup.";
	gate_result_add(result, CHECK, STATUS_UNMEASURED, "too little data: %s after the warm-up",
			span_text(limit, growth->span).text)
		->remedy = g_strdup(remedy);
}

static char *hidden_text(const struct growth_check *growth)
{
	return g_strdup_printf(
		"Stacks that free nothing gained %s, but the balance rose and fell "
		"too few times to show whether that is a leak",
		rate_text(growth->limit, growth->hidden_rate * growth->limit->per).text);
}

static void report_pass(struct gate_result *result, const struct growth_check *growth,
			const char *found, const char *allowed)
{
	g_autoptr(GString) doubt = g_string_new(NULL);
	g_autofree char *hidden = growth->hidden_rate > 0 ? hidden_text(growth) : NULL;

	if (growth->stepped_bytes)
		g_string_append_printf(doubt,
				       ". That leaves out a rise of %s with no trend, such as one "
				       "step or part of a cycle",
				       units_bytes(growth->stepped_bytes).text);
	if (hidden)
		g_string_append_printf(doubt, ". %s", hidden);
	gate_result_add(result, CHECK, STATUS_OK, "%s; the limit is %s%s%s", found, allowed,
			doubt->str, doubt->len ? ". A longer run would tell more" : "");
}

static void report_hidden(struct gate_result *result, const struct statistics *stats,
			  const struct growth_check *growth)
{
	g_autofree char *hidden = hidden_text(growth);

	gate_result_add(result, CHECK, STATUS_UNMEASURED, "%s may leak. %s", stats->name, hidden)
		->remedy = g_strdup(stats->checks->has_rounds ? "Use three times as many --rounds."
							      : "Run it for three times as long.");
}

void growth_rule(struct gate_result *result, const struct checks *checks,
		 const struct statistics *stats, const struct growth_check *growth)
{
	const struct growth_limit *limit = &checks->growth;
	double rate = growth->rate * limit->per;

	if (growth->outcome == GROWTH_TOO_SHORT) {
		rule_too_short(result, limit, growth);
		return;
	}

	g_autofree char *doubt = g_strdup_printf(", give or take an estimate's error of %s",
						 rate_text(limit, growth->error * limit->per).text);
	g_autofree char *found =
		g_strdup_printf("%s grew by %s over %s%s", stats->name, rate_text(limit, rate).text,
				span_text(limit, growth->span).text, growth->error ? doubt : "");
	struct units_text allowed = rate_text(limit, (double)limit->bytes);

	if (growth->outcome == GROWTH_WITHIN)
		report_pass(result, growth, found, allowed.text);
	else if (growth->is_hidden)
		report_hidden(result, stats, growth);
	else if (growth->outcome == GROWTH_OVER)
		blame_growth(gate_result_add(result, CHECK, STATUS_CHECK_FAILED,
					     "%s, which is %s over the limit of %s", found,
					     rate_text(limit, rate - (double)limit->bytes).text,
					     allowed.text),
			     stats, growth);
	else if (growth->error && !growth->too_recent)
		gate_result_add(result, CHECK, STATUS_UNMEASURED,
				"%s; the limit of %s lies within that", found, allowed.text)
			->remedy = g_strdup("Run it for longer, or use --mode exact.");
	else if (growth->too_recent)
		gate_result_add(result, CHECK, STATUS_UNMEASURED,
				"%s at its end, too briefly to judge", found)
			->remedy = g_strdup("Run it for longer.");
	else
		gate_result_add(
			result, CHECK, STATUS_UNMEASURED,
			"%s, perhaps in suppressed blocks that were freed or resized unseen", found)
			->remedy = g_strdup("Run it for longer, or use --scale, or --load.");
}
