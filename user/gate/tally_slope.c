/*
 * An allocator or a collected heap maps its memory in uneven steps, and one mapping may be as large
 * as the input. So a leak must add mappings at every size, and keep to a straight line.
 */
#include "gate/tally_slope.h"

#include <math.h>

#include "base/units.h"
#include "gate/compare.h"
#include "gate/suppressions.h"

#define CHECK "--scale"

/* A stack is blamed if it holds at least this share of the blocks that the first holds. */
#define BLAMED_SHARE 0.125

enum { LINE_POINTS = 4 };

/* One tally of one program, in every run. */
struct tallied {
	enum tally_kind kind;
	const struct statistics *stats[TREND_MAX_POINTS];
	struct trend_points points;
	enum trend_kind trend;
};

static const struct tally *tally_at(const struct tallied *tallied, unsigned index)
{
	return &tallied->stats[index]->tallies[tallied->kind];
}

/* False if some run lacks the program, which the check of the heap reports. */
static bool gather(struct tallied *tallied, const struct scale_runs *runs, const char *name)
{
	tallied->points.count = runs->count;
	for (unsigned i = 0; i < runs->count; i++) {
		const struct footprint_program *program = g_tree_lookup(runs->footprints[i], name);

		if (!program)
			return false;
		tallied->stats[i] = program->most_tallied[tallied->kind];
		tallied->points.sizes[i] = (double)runs->sizes[i];
		tallied->points.bytes[i] = (double)tally_at(tallied, i)->bytes;
	}
	return true;
}

static bool keeps_rising(const struct tallied *tallied, const struct checks *checks)
{
	const struct trend_points *points = &tallied->points;
	double allowed_rate = (double)compare_allowance(checks, trend_span(points, 1),
							MAX(tally_at(tallied, 0)->bytes, 0)) /
			      trend_span(points, 1);

	for (unsigned i = 1; i < points->count; i++) {
		const struct tally *before = tally_at(tallied, i - 1),
				   *after = tally_at(tallied, i);
		figure heap_bytes = figure_minus(tallied->stats[i]->peak.best,
						 tallied->stats[i - 1]->peak.best);

		if (trend_gain(points, i) <= allowed_rate * trend_span(points, i) ||
		    (after->count <= before->count && !after->is_partial))
			return false;
		/* An allocator maps more for a heap whose rise was allowed or suppressed. */
		if (tallied->kind == TALLY_MAPPINGS &&
		    trend_gain(points, i) <= 2 * (double)heap_bytes)
			return false;
	}
	return true;
}

/* Returns whether a stack was left out because it is suppressed. */
static bool charge_holders(const struct tally *tally, GArray *charges)
{
	double least_blocks = 2;
	bool suppressed = false;

	for (unsigned i = 0; tally->holders && i < tally->holders->len; i++) {
		const struct tally_holder *holder =
			&g_array_index(tally->holders, struct tally_holder, i);
		struct stack_charge charge = { .stack = &holder->stack,
					       .bytes = holder->stack.live_bytes,
					       .verb = tally->is_partial ? "holds at least"
									 : "holds" };

		if (holder->stack.live_blocks < least_blocks)
			break;
		if (holder->rule != SUPPRESSION_NONE) {
			suppressed = true;
			continue;
		}
		least_blocks = fmax(least_blocks, BLAMED_SHARE * holder->stack.live_blocks);
		g_array_append_val(charges, charge);
	}
	return suppressed;
}

static char *describe_rise(const struct tallied *tallied)
{
	const struct trend_points *points = &tallied->points;
	unsigned last = points->count - 1;
	bool is_mapped = tallied->kind == TALLY_MAPPINGS;
	double gain = trend_gain(points, last) / (is_mapped ? 1 : TALLY_EMPTY_BLOCK_BYTES);

	return g_strdup_printf(
		"%s held %s more %s at exit with n = %s than with n = %s: %.1f %s per iteration",
		tallied->stats[last]->name,
		(is_mapped ? units_bytes(llround(gain)) : units_count(llround(gain))).text,
		is_mapped ? "in mappings" : "blocks of 0 bytes",
		units_count(llround(points->sizes[last])).text,
		units_count(llround(points->sizes[last - 1])).text, gain / trend_span(points, last),
		is_mapped ? "bytes" : "blocks");
}

/* Whether it gained a block in every other iteration at least, which no allocator's chunks do. */
static bool is_dense(const struct tallied *tallied)
{
	unsigned last = tallied->points.count - 1;
	const struct tally *tally = tally_at(tallied, last);
	double block_bytes = TALLY_EMPTY_BLOCK_BYTES;

	if (!tally->count)
		return false;

	const struct profile_stack *most =
		&g_array_index(tally->holders, struct tally_holder, 0).stack;

	if (tallied->kind == TALLY_MAPPINGS)
		block_bytes = (double)most->live_bytes / most->live_blocks;
	return trend_gain(&tallied->points, last) / block_bytes >=
	       trend_span(&tallied->points, last) / 2;
}

/*
 * TREND_OPEN asks for a further size. A dense leak is settled early, since at the larger sizes the
 * kernel may refuse it more mappings, and it would seem to level off.
 */
static enum trend_kind classify(const struct tallied *tallied, bool last_chance)
{
	const struct trend_points *points = &tallied->points;

	if (points->count > 2 && is_dense(tallied) && trend_is_even(points, 2))
		return TREND_LINE;
	if (points->count < LINE_POINTS)
		return last_chance ? TREND_CLIMBS : TREND_OPEN;
	if (!last_chance && trend_gain(points, points->count - 1) < TREND_LARGE_GAIN_BYTES)
		return TREND_OPEN;

	enum trend_kind kind = trend_of(points, false).kind;

	return kind < TREND_CLIMBS ? TREND_FLAT : kind;
}

static void withdraw_pass(struct gate_result *result)
{
	for (unsigned i = result->findings->len; i-- > 0;) {
		const struct gate_finding *finding = result->findings->pdata[i];

		if (finding->status == STATUS_OK && g_str_equal(finding->check, CHECK))
			g_ptr_array_remove_index(result->findings, i);
	}
}

static void report(struct gate_result *result, const struct tallied *tallied)
{
	unsigned last = tallied->points.count - 1;
	g_autoptr(GArray) charges = charges_new();
	g_autofree char *rise = describe_rise(tallied);
	bool suppressed = charge_holders(tally_at(tallied, last), charges);
	struct gate_finding *finding;

	if (suppressed && !charges->len) {
		gate_result_note(result, "%s, from stacks that are suppressed.", rise);
		return;
	}
	withdraw_pass(result);
	if (!charges->len) {
		finding = gate_result_add(result, CHECK, STATUS_UNMEASURED,
					  "%s, which may be a leak or one large mapping", rise);
		gate_finding_advise(finding, "Only its last calls of mmap have stacks, and none of "
					     "those kept two mappings. Smaller sizes may tell.");
		return;
	}
	if (tallied->trend == TREND_LINE) {
		finding = gate_result_add(result, CHECK, STATUS_CHECK_FAILED,
					  "%s, at the same rate as before", rise);
	} else if (tallied->points.count < LINE_POINTS) {
		finding = gate_result_add(result, CHECK, STATUS_UNMEASURED,
					  "%s, and no larger size could confirm it", rise);
		gate_finding_advise(finding, "Choose sizes that can be run four times as large.");
	} else {
		finding = gate_result_add(result, CHECK, STATUS_UNMEASURED,
					  "%s, but too unevenly to tell a leak from warm-up", rise);
		gate_finding_advise(finding, "Larger sizes would tell.");
	}
	blame(finding, tallied->stats[last]->last, charges);
}

bool tally_slope_judge(struct gate_result *result, const struct checks *checks,
		       const struct scale_runs *runs, bool last_chance)
{
	g_autoptr(GArray) rising = g_array_new(FALSE, FALSE, sizeof(struct tallied));

	for (GTreeNode *node = g_tree_node_first(runs->footprints[1]); node;
	     node = g_tree_node_next(node)) {
		for (enum tally_kind kind = 0; kind < TALLY_KINDS; kind++) {
			struct tallied tallied = { .kind = kind };

			if (!gather(&tallied, runs, g_tree_node_key(node)) ||
			    !keeps_rising(&tallied, checks))
				continue;
			tallied.trend = classify(&tallied, last_chance);
			if (tallied.trend == TREND_OPEN)
				return false;
			if (tallied.trend != TREND_FLAT)
				g_array_append_val(rising, tallied);
		}
	}
	for (unsigned i = 0; i < rising->len; i++)
		report(result, &g_array_index(rising, struct tallied, i));
	return true;
}
