#include "gate/scale.h"

#include "base/units.h"
#include "gate/compare.h"
#include "gate/tally_slope.h"

enum { NOTABLE_RSS_BYTES = 1 << 20 };

struct confirmation {
	struct gate_result *result;
	const struct checks *checks;
	scale_runner *run;
	void *context;
	struct scale_runs runs;
	bool refused; /* a further run could not be judged, so no other is tried */
};

/* Whether the two runs settle the check with no failure. If so, its findings have been added. */
static bool settles(const struct confirmation *confirmation, GTree *smaller, GTree *larger)
{
	struct gate_result *trial = gate_result_new((char *[]){ NULL });
	bool in_doubt = compare_sizes(trial, confirmation->checks, smaller, larger);
	bool settled = !in_doubt && gate_result_status(trial) != STATUS_CHECK_FAILED;

	if (settled)
		g_ptr_array_extend_and_steal(confirmation->result->findings,
					     g_ptr_array_ref(trial->findings));
	gate_result_free(trial);
	return settled;
}

/* What two runs left unmeasured stays so, whatever became of the failure beside it. */
static void keep_unmeasured(const struct confirmation *confirmation)
{
	struct gate_result *trial = gate_result_new((char *[]){ NULL });

	compare_sizes(trial, confirmation->checks, confirmation->runs.footprints[0],
		      confirmation->runs.repeat);
	for (unsigned i = trial->findings->len; i-- > 0;) {
		if (((struct gate_finding *)trial->findings->pdata[i])->status == STATUS_UNMEASURED)
			g_ptr_array_add(confirmation->result->findings,
					g_ptr_array_steal_index(trial->findings, i));
	}
	gate_result_free(trial);
}

static bool add_run(struct confirmation *confirmation, int64_t size)
{
	struct scale_runs *runs = &confirmation->runs;
	GTree *footprint = confirmation->run(confirmation->context, size);

	confirmation->refused = !footprint;
	if (footprint) {
		runs->sizes[runs->count] = size;
		runs->footprints[runs->count++] = footprint;
	}
	return footprint != NULL;
}

/* Returns false if there were too few further runs to judge by. */
static bool confirm(struct confirmation *confirmation, int64_t small_size, int64_t large_size)
{
	struct scale_runs *runs = &confirmation->runs;

	/* The first run was cold: it may have written caches that the second one read. */
	if (!add_run(confirmation, small_size))
		return false;
	if (settles(confirmation, runs->footprints[0], runs->repeat)) {
		gate_result_note(confirmation->result,
				 "The first run with n = %s was unlike its repeat, as a cold start "
				 "is. The repeat was judged.",
				 units_count(small_size).text);
		return true;
	}
	if (!add_run(confirmation, large_size))
		return false;

	int64_t next_size = 2 * large_size;

	while (next_size && add_run(confirmation, next_size))
		next_size = slope_judge(confirmation->result, confirmation->checks, runs,
					runs->count == TREND_MAX_POINTS);
	if (next_size && runs->count > 2)
		next_size = slope_judge(confirmation->result, confirmation->checks, runs, true);
	if (!next_size && gate_result_status(confirmation->result) == STATUS_OK)
		keep_unmeasured(confirmation);
	return !next_size;
}

/* It uses the runs that the heap needed, or else the user's two, and goes on from those. */
static void confirm_tallies(struct confirmation *confirmation, GTree *smaller, GTree *larger,
			    const int64_t *last_size)
{
	struct scale_runs *runs = &confirmation->runs;

	for (; runs->count < 2; runs->count++) {
		runs->sizes[runs->count] = runs->count ? last_size[0] : last_size[-1];
		runs->footprints[runs->count] = g_tree_ref(runs->count ? larger : smaller);
	}
	while (!tally_slope_judge(confirmation->result, confirmation->checks, runs,
				  confirmation->refused || runs->count == TREND_MAX_POINTS))
		add_run(confirmation, 2 * runs->sizes[runs->count - 1]);
}

/* One mapping that grows, or a leak in a runtime's own heap, leaves the balance flat. */
static void note_rise_outside(struct gate_result *result, GTree *smaller, GTree *larger,
			      const int64_t *last_size)
{
	for (GTreeNode *node = g_tree_node_first(larger); node; node = g_tree_node_next(node)) {
		const struct footprint_program *before =
			g_tree_lookup(smaller, g_tree_node_key(node));
		const struct footprint_program *after = g_tree_node_value(node);

		if (!before)
			continue;

		const struct measure *then = &before->measures[HOLDING_AT_PEAK];
		const struct measure *now = &after->measures[HOLDING_AT_PEAK];
		figure rise_bytes =
			figure_minus(now->stats->peak_rss.best, then->stats->peak_rss.best);

		if (!then->stats->rss_is_final || rise_bytes < NOTABLE_RSS_BYTES ||
		    rise_bytes < then->stats->peak_rss.best / 20 ||
		    rise_bytes < 4 * (now->bytes - then->bytes))
			continue;
		gate_result_note(
			result,
			"The peak RSS of %s rose by %s from n = %s to %s, far more than its "
			"heap. --scale does not judge a mapping that grows or a runtime's own "
			"heap; "
			"--max-rss and --fail-on non-heap-growth do.",
			now->stats->program, units_bytes(rise_bytes).text,
			units_count(last_size[-1]).text, units_count(last_size[0]).text);
	}
}

void scale_check(struct gate_result *result, const struct checks *checks, GTree *smaller,
		 GTree *larger, scale_runner *run, void *context)
{
	const int64_t *last = &g_array_index(checks->sizes, int64_t, checks->sizes->len - 1);
	struct confirmation confirmation = { .result = result,
					     .checks = checks,
					     .run = run,
					     .context = context,
					     .runs.repeat = larger };
	struct scale_runs *runs = &confirmation.runs;

	if (checks->no_confirm) {
		compare_sizes(result, checks, smaller, larger);
	} else if (!settles(&confirmation, smaller, larger) &&
		   !confirm(&confirmation, last[-1], last[0])) {
		compare_sizes(result, checks, runs->count ? runs->footprints[0] : smaller, larger);
		gate_result_note(result, "So only two sizes were compared, which cannot tell a "
					 "one-time step from a leak.");
	}
	if (!checks->no_confirm && gate_result_status(result) != STATUS_CHECK_FAILED)
		confirm_tallies(&confirmation, smaller, larger, last);
	if (gate_result_status(result) == STATUS_OK)
		note_rise_outside(result, runs->count ? runs->footprints[0] : smaller, larger,
				  last);
	for (unsigned i = 0; i < runs->count; i++)
		g_tree_unref(runs->footprints[i]);
}
