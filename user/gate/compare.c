#include "gate/compare.h"

#include <math.h>

#include "base/units.h"

enum {
	BASELINE_TOLERANCE_BYTES = 1024,
	/* Between these, --scale allows just under a byte an iteration. */
	SCALE_MIN_TOLERANCE_BYTES = 64,
	SCALE_MAX_TOLERANCE_BYTES = 4096,
	/* An error in the peak up to this, or a tenth of it, is part of what is allowed. */
	SMALL_PEAK_ERROR_BYTES = 1024 * 1024,
	MANY_BLOCKS = 8,
};

/* A peak moves with how threads overlap, and a longer run has more chances at a high one. */
#define THREADED_PEAK_FRACTION 0.05
#define SCALED_PEAK_FRACTION 0.01

/* Of the gain that a straight line would make. A block that grows by half at a time makes 2/3. */
#define PROPORTIONAL_SHARE 0.65

/*
 * If entries' sizes vary by as much as their mean, the totals of two sets of n entries differ with
 * a standard error of total * sqrt(2 / n). Three of those are total * 4.2 / sqrt(n).
 */
#define CACHE_NOISE 4.2

const char *const holding_names[HOLDINGS] = { "at exit", "at its peak" };

struct comparison {
	struct gate_result *result;
	const struct checks *checks;
	const char *check;
	GTree *earlier;
	double iterations; /* between the two runs; 0 against a baseline */
	char earlier_name[48];
	bool has_short_names; /* the earlier footprint is a baseline of format 1 */
	bool shares_figure;   /* and the present program's figure there may be another's */
	bool failed, in_doubt;
	struct measure_change {
		const char *program;
		enum holding holding;
		struct measure *before, *after;
		int64_t bytes, allowed_bytes;
		bool in_one_stack;
	} tightest; /* of those that passed, the one that left the least room */
};

int64_t compare_allowance(const struct checks *checks, double iterations, int64_t before_bytes)
{
	const struct tolerance *tolerance = &checks->tolerance;
	double bytes = (double)tolerance->bytes + tolerance->fraction * (double)before_bytes;

	if (!tolerance->given && iterations)
		bytes = CLAMP(iterations - 1, SCALE_MIN_TOLERANCE_BYTES, SCALE_MAX_TOLERANCE_BYTES);
	else if (!tolerance->given)
		bytes = BASELINE_TOLERANCE_BYTES;
	if (checks->growth.axis == AXIS_ITERATIONS)
		bytes = fmax(bytes, (double)checks->growth.bytes * iterations);
	return (int64_t)fmin(bytes, 0x1p61);
}

static int64_t allowance(const struct comparison *comparison, int64_t before_bytes)
{
	return compare_allowance(comparison->checks, comparison->iterations, before_bytes);
}

static int64_t peak_lag(const struct measure *measure)
{
	return measure->stats->threads * PEAK_LAG_BYTES;
}

static bool lag_is_small(const struct measure *measure)
{
	return peak_lag(measure) <= MAX(SMALL_PEAK_ERROR_BYTES, measure->bytes / 10);
}

int64_t compare_peak_allowance(const struct measure *after, bool is_scaled)
{
	double fraction = is_scaled ? SCALED_PEAK_FRACTION : 0;

	if (after->stats->threads > 1)
		fraction = THREADED_PEAK_FRACTION;
	return (lag_is_small(after) ? peak_lag(after) : SMALL_PEAK_ERROR_BYTES) +
	       (int64_t)(fraction * (double)after->bytes);
}

/* The bounds of a change. A small lag of the peak is left out, since it is allowed for instead. */
static struct bounds bound_change(const struct measure_change *change)
{
	const struct measure *before = change->before, *after = change->after;

	if (change->in_one_stack || (change->holding == HOLDING_AT_PEAK && lag_is_small(after) &&
				     !after->stats->balance_error_bytes))
		return bounds_around(change->bytes, 0);
	return (struct bounds){ change->bytes - after->below_bytes - before->above_bytes,
				change->bytes,
				change->bytes + after->above_bytes + before->below_bytes };
}

static GArray *diff_sites(const struct measure_change *change)
{
	enum site_naming naming =
		change->before->stats ? SITES_BY_WHOLE_STACK : SITES_BY_LAST_CALLS;

	return profile_diff(measure_sites(change->before, change->holding, naming),
			    measure_sites(change->after, change->holding, naming));
}

/* Returns the most that any stack grew, and adds a charge for each that did. */
static int64_t charge_growth(const struct measure_change *change, bool only_hoards, GArray *charges)
{
	g_autoptr(GArray) sites = diff_sites(change);
	int64_t most = 0;

	for (unsigned i = 0; i < sites->len; i++) {
		const struct profile_change *site = &g_array_index(sites, struct profile_change, i);
		const struct profile_stack *stack =
			profile_find(change->after->stats->last->profile, site->after->origin);

		if (site->growth_bytes > 0 && (!only_hoards || inventory_hoards(stack))) {
			charges_add(charges, stack, site->growth_bytes, "grew by");
			most = MAX(most, site->growth_bytes);
		}
	}
	return most;
}

/* From the id of each site to how many stacks it stands for. */
static GHashTable *count_stacks(const struct measure_change *change)
{
	const struct inventory *inventory = change->after->stats->last;
	g_autoptr(GArray) holders = charges_of_holders(inventory, change->holding);
	GHashTable *counts = g_hash_table_new(NULL, NULL);

	for (unsigned i = 0; i < holders->len; i++) {
		void *id = GUINT_TO_POINTER(footprint_site_id(
			inventory, g_array_index(holders, struct stack_charge, i).stack));

		g_hash_table_insert(
			counts, id,
			GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(counts, id)) + 1));
	}
	return counts;
}

/* A site that the baseline lacks may have been just too small for its list. */
static void charge_against_baseline(const struct measure_change *change, GArray *charges)
{
	g_autoptr(GArray) sites = diff_sites(change);
	g_autoptr(GHashTable) counts = count_stacks(change);

	for (unsigned i = 0; i < sites->len; i++) {
		const struct profile_change *site = &g_array_index(sites, struct profile_change, i);
		int64_t unlisted = site->before->id ? 0 : change->before->unlisted_bytes;
		bool may_be_old = site->growth_bytes <= unlisted;
		struct stack_charge charge = {
			.stack = profile_find(change->after->stats->last->profile,
					      site->after->origin),
			.bytes = site->growth_bytes - (may_be_old ? 0 : unlisted),
			.verb = may_be_old ? "grew by at most"
				: unlisted ? "grew by at least"
					   : "grew by",
			.others = GPOINTER_TO_UINT(
					  g_hash_table_lookup(counts, GUINT_TO_POINTER(site->id))) -
				  1,
			.is_upper_bound = may_be_old,
		};

		if (site->growth_bytes > 0)
			g_array_append_val(charges, charge);
	}
}

/*
 * What the stacks gained that grew about in proportion to the size: by many blocks, or to a peak in
 * any way, as one block does that is resized in steps. A cold first run, a higher peak elsewhere or
 * noise can keep that out of the total.
 */
static int64_t proportional_gain(const struct comparison *comparison,
				 const struct measure_change *change)
{
	const GArray *sizes = comparison->checks->sizes;
	double share =
		comparison->iterations / (double)g_array_index(sizes, int64_t, sizes->len - 1);
	g_autoptr(GArray) sites = diff_sites(change);
	int64_t bytes = 0;

	for (unsigned i = 0; i < sites->len; i++) {
		const struct profile_change *site = &g_array_index(sites, struct profile_change, i);
		const struct profile_stack *now = site->after, *then = site->before;
		double gain = (double)site->growth_bytes;
		bool by_many =
			gain * (double)now->allocs >= MANY_BLOCKS * (double)now->allocated_bytes;

		if (then->id && now->allocs > then->allocs &&
		    gain >= PROPORTIONAL_SHARE * share * (double)now->live_bytes &&
		    (by_many || change->holding == HOLDING_AT_PEAK))
			bytes += site->growth_bytes;
	}
	return bytes;
}

/*
 * A full cache has no more entries after a longer run, but other ones, whose sizes differ by
 * chance. Returns what such sites gained.
 */
static int64_t cache_noise(const struct measure_change *change)
{
	g_autoptr(GArray) sites = diff_sites(change);
	int64_t bytes = 0;

	for (unsigned i = 0; i < sites->len; i++) {
		const struct profile_change *site = &g_array_index(sites, struct profile_change, i);
		const struct profile_stack *now = site->after, *then = site->before;

		if (now->live_blocks >= MANY_BLOCKS && now->live_blocks <= then->live_blocks &&
		    now->allocs > then->allocs && site->growth_bytes > 0 &&
		    (double)site->growth_bytes <
			    (double)then->live_bytes * CACHE_NOISE / sqrt(now->live_blocks))
			bytes += site->growth_bytes;
	}
	return bytes;
}

static int64_t sum_of_stack_peaks(const struct measure *measure)
{
	g_autoptr(GArray) charges = charges_of_holders(measure->stats->last, HOLDING_AT_PEAK);
	int64_t bytes = 0;

	for (unsigned i = 0; i < charges->len; i++)
		bytes += g_array_index(charges, struct stack_charge, i).bytes;
	return bytes;
}

/*
 * If the process's peak rose by more than the sum of its stacks' own peaks did, the excess comes
 * only from those peaks coinciding, and is no leak.
 */
static int64_t overlap(const struct measure_change *change)
{
	int64_t gained = sum_of_stack_peaks(change->after) - sum_of_stack_peaks(change->before);

	return MAX(change->bytes - MAX(gained, 0), 0);
}

/* A process's peak is too coarse to show a small leak that is freed at exit. A stack's is exact. */
static void look_for_hoard(const struct comparison *comparison, struct measure_change *change)
{
	g_autoptr(GArray) charges = charges_new();
	int64_t bytes = charge_growth(change, true, charges);
	int64_t allowed_bytes = allowance(comparison, change->before->bytes);

	if (bytes > allowed_bytes) {
		change->bytes = bytes;
		change->allowed_bytes = allowed_bytes;
		change->in_one_stack = true;
	}
}

static struct gate_finding *report(const struct comparison *comparison,
				   const struct measure_change *change, enum status status)
{
	g_autoptr(GString) text = g_string_new(change->in_one_stack ? "one stack of " : "");

	g_string_append_printf(text, "%s held %s %s %s than %s", change->after->stats->name,
			       units_bytes(ABS(change->bytes)).text,
			       change->bytes < 0 ? "less" : "more", holding_names[change->holding],
			       comparison->earlier_name);
	if (!change->in_one_stack)
		g_string_append_printf(text, " (%s, from %s)",
				       units_bytes(change->after->bytes).text,
				       units_bytes(change->before->bytes).text);
	if (comparison->iterations)
		g_string_append_printf(text, ": %.1f bytes per iteration",
				       (double)change->bytes / comparison->iterations);
	return gate_result_add(comparison->result, comparison->check, status,
			       "%s; %s more is allowed", text->str,
			       units_bytes(change->allowed_bytes).text);
}

static void report_failure(const struct comparison *comparison, const struct measure_change *change)
{
	struct gate_finding *finding = report(comparison, change, STATUS_CHECK_FAILED);
	g_autoptr(GArray) charges = charges_new();

	if (comparison->iterations)
		charge_growth(change, change->in_one_stack, charges);
	else
		charge_against_baseline(change, charges);
	blame(finding, change->after->stats->last, charges);
	if (change->before->unlisted_bytes)
		gate_finding_advise(finding,
				    "The baseline lists no site of under %s, so some figures are "
				    "bounds.",
				    units_bytes(change->before->unlisted_bytes).text);
}

/* Returns false if it failed. */
static bool evaluate_change(struct comparison *comparison, struct measure_change *change)
{
	const struct measure_change *tightest = &comparison->tightest;
	bool stacks_compare = comparison->iterations &&
			      change->before->stats->last->profile->exact &&
			      change->after->stats->last->profile->exact;

	change->bytes = change->after->bytes - change->before->bytes;
	change->allowed_bytes = allowance(comparison, change->before->bytes);
	if (change->holding == HOLDING_AT_PEAK) {
		change->allowed_bytes +=
			compare_peak_allowance(change->after, comparison->iterations > 0);
		if (stacks_compare)
			change->allowed_bytes += overlap(change);
		if (stacks_compare && change->bytes <= change->allowed_bytes)
			look_for_hoard(comparison, change);
	} else if (stacks_compare && change->bytes > change->allowed_bytes &&
		   !comparison->checks->tolerance.given) {
		change->allowed_bytes += cache_noise(change);
	}

	comparison->in_doubt |=
		stacks_compare && proportional_gain(comparison, change) >
					  allowance(comparison, change->before->bytes);

	struct bounds bounds = bound_change(change);

	if (bounds_compare(bounds, change->allowed_bytes) == BOUNDS_UNCLEAR) {
		report(comparison, change, STATUS_UNMEASURED)->remedy = g_strdup_printf(
			"That is too uncertain to judge: it may be from %s to %s more. Use "
			"--sample 1, or a larger --tolerance.",
			units_bytes(bounds.low).text, units_bytes(bounds.high).text);
		comparison->failed = true;
		return false;
	}
	if (change->bytes > change->allowed_bytes) {
		report_failure(comparison, change);
		comparison->failed = true;
		return false;
	}
	if (!comparison->iterations && !comparison->shares_figure &&
	    -change->bytes > change->allowed_bytes)
		gate_result_note(
			comparison->result,
			"%s improved: it held %s less %s than the baseline. Tighten it with "
			"--update-baseline.",
			change->program, units_bytes(-change->bytes).text,
			holding_names[change->holding]);
	if (!tightest->program ||
	    change->allowed_bytes - change->bytes < tightest->allowed_bytes - tightest->bytes)
		comparison->tightest = *change;
	return true;
}

/* Returns false if it failed. A leak that stays is in the peak too, and is reported once. */
static bool evaluate_rank(struct comparison *comparison, const char *name,
			  struct footprint_program *before, struct footprint_program *after)
{
	for (size_t i = 0; i < HOLDINGS; i++) {
		struct measure_change change = { .program = name,
						 .holding = i,
						 .before = &before->measures[i],
						 .after = &after->measures[i] };

		if (!evaluate_change(comparison, &change))
			return false;
	}
	return true;
}

/* Format 1 has the kernel's name, which may stand for several programs. */
static struct footprint_program *find_by_short_name(const struct comparison *comparison,
						    const struct statistics *stats)
{
	g_autofree char *name =
		g_strconcat(stats->comm, stats->forked ? FOOTPRINT_FORKED : "", NULL);
	struct footprint_program *program = g_tree_lookup(comparison->earlier, name);

	if (program) {
		gate_result_note(
			comparison->result,
			"The baseline is of format 1, which has one figure for all programs "
			"whose names start with '%s', so a leak in a smaller one passes. "
			"Rewrite it with --update-baseline.",
			stats->comm);
		comparison->result->overrides_quiet = true;
	}
	return program;
}

static gboolean evaluate_program(void *name, void *value, void *context)
{
	struct comparison *comparison = context;
	struct footprint_program *before = g_tree_lookup(comparison->earlier, name), *after = value;

	comparison->shares_figure = !before && comparison->has_short_names;
	if (comparison->shares_figure)
		before = find_by_short_name(comparison, after->measures[0].stats);
	if (!before && comparison->iterations) {
		gate_result_add(comparison->result, comparison->check, STATUS_UNMEASURED,
				"%s did not run %s", (const char *)name, comparison->earlier_name)
			->remedy = g_strdup("Choose larger sizes, or leave it out with --ignore.");
		return FALSE;
	}
	if (!before) {
		gate_result_note(comparison->result,
				 "%s is not in the baseline, so it counts from zero.",
				 (const char *)name);
		before = footprint_program(comparison->earlier, name);
	}

	/* A large process must not hide a smaller one of its name, if both runs had the same. */
	bool by_rank = before->processes == after->processes;

	while (evaluate_rank(comparison, name, before, after) && by_rank && before->runner_up &&
	       after->runner_up) {
		before = before->runner_up;
		after = after->runner_up;
	}
	return FALSE;
}

static void compare(struct comparison *comparison, GTree *later)
{
	g_tree_foreach(later, evaluate_program, comparison);
	if (!comparison->failed && comparison->tightest.program)
		report(comparison, &comparison->tightest, STATUS_OK);
}

bool compare_sizes(struct gate_result *result, const struct checks *checks, GTree *smaller,
		   GTree *larger)
{
	const int64_t *last = &g_array_index(checks->sizes, int64_t, checks->sizes->len - 1);
	struct comparison comparison = { .result = result,
					 .checks = checks,
					 .check = "--scale",
					 .earlier = smaller,
					 .iterations = (double)(last[0] - last[-1]) };

	g_snprintf(comparison.earlier_name, sizeof(comparison.earlier_name), "with n = %s",
		   units_count(last[-1]).text);
	compare(&comparison, larger);
	return comparison.in_doubt;
}

void compare_with_baseline(struct gate_result *result, const struct checks *checks,
			   const struct baseline *baseline, GTree *footprint)
{
	g_autoptr(GTree) earlier = baseline_footprint(baseline, checks->name);
	struct comparison comparison = { .result = result,
					 .checks = checks,
					 .check = "--baseline",
					 .earlier = earlier,
					 .earlier_name = "the baseline",
					 .has_short_names = baseline_has_short_names(baseline) };

	if (!earlier) {
		gate_result_add(result, comparison.check, STATUS_UNMEASURED,
				"%s has nothing for %s", checks->baseline_path,
				checks->name ?: "a command with no --name")
			->remedy = g_strdup("Add it with --update-baseline, or with "
					    "ACCOUNTD_UPDATE_BASELINE=1 in the environment.");
		return;
	}
	if (checks->name && comparison.has_short_names) {
		gate_result_note(result,
				 "The baseline is of format 1, which holds one command, and "
				 "it may not be this one. Rewrite it with --update-baseline.");
		result->overrides_quiet = true;
	}
	compare(&comparison, footprint);
}
