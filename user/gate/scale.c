#include "gate/scale.h"

#include "base/units.h"
#include "gate/compare.h"
#include "gate/slope.h"

struct confirmation {
	struct gate_result *result;
	const struct checks *checks;
	scale_runner *run;
	void *context;
	struct scale_runs runs;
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

	bool judged = false;

	while (!judged && add_run(confirmation, 2 * runs->sizes[runs->count - 1]))
		judged = slope_judge(confirmation->result, confirmation->checks, runs,
				     runs->count == TREND_MAX_POINTS);
	if (!judged && runs->count > 2)
		judged = slope_judge(confirmation->result, confirmation->checks, runs, true);
	if (judged && gate_result_status(confirmation->result) == STATUS_OK)
		keep_unmeasured(confirmation);
	return judged;
}

void scale_check(struct gate_result *result, const struct checks *checks, GTree *smaller,
		 GTree *larger, scale_runner *run, void *context)
{
	const int64_t *last = &g_array_index(checks->sizes, int64_t, checks->sizes->len - 1);
	struct confirmation confirmation = { result, checks, run, context, { .repeat = larger } };
	struct scale_runs *runs = &confirmation.runs;

	if (checks->no_confirm) {
		compare_sizes(result, checks, smaller, larger);
	} else if (!settles(&confirmation, smaller, larger) &&
		   !confirm(&confirmation, last[-1], last[0])) {
		compare_sizes(result, checks, runs->count ? runs->footprints[0] : smaller, larger);
		gate_result_note(result, "So only two sizes were compared, which cannot tell a "
					 "one-time step from a leak.");
	}
	for (unsigned i = 0; i < runs->count; i++)
		g_tree_unref(runs->footprints[i]);
}
