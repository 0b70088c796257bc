#include "gate/evaluator.h"

#include <sys/resource.h>

#include "base/units.h"
#include "gate/blame.h"
#include "gate/growth.h"
#include "gate/suppressions.h"

enum { LIMIT_LIVE, LIMIT_PEAK, LIMIT_RSS, LIMIT_UNRESERVED, LIMIT_COUNT };
enum { NOTABLE_BYTES = 256 * 1024 };

static const struct limit {
	const char *check;
	size_t limit_offset;  /* in struct checks */
	size_t figure_offset; /* in struct statistics */
	const char *what;
	enum holding holding;
	const char *remedy; /* where no process has the figure */
} limits[LIMIT_COUNT] = {
#define OFFSETS(limit, figure) offsetof(struct checks, limit), offsetof(struct statistics, figure)
	{ "--max-live", OFFSETS(max_live_bytes, live), "live at exit", HOLDING_AT_END, NULL },
	{ "--max-peak", OFFSETS(max_peak_bytes, peak), "live at its peak", HOLDING_AT_PEAK, NULL },
	{ "--max-rss", OFFSETS(max_rss_bytes, peak_rss), "resident at its peak", HOLDING_AT_PEAK,
	  "It ended before its first reading, and without calling exit()." },
	{ "--max-unreserved", OFFSETS(max_unreserved_bytes, peak_unreserved), "outside its pools",
	  HOLDING_AT_PEAK,
	  "No pool was seen. Open one with accountd_pool_open(), or give --pool NAME=COMMAND." },
#undef OFFSETS
};

struct standing {
	struct statistics *worst;
	unsigned failures;
};

/* Some processes end too soon for a check. This has the size of the largest that was judged, and
 * the largest that was not. */
struct reach {
	int64_t judged_bytes, missed_bytes;
	struct statistics *missed;
};

struct evaluator {
	const struct checks *checks;
	struct standing limits[LIMIT_COUNT];
	bool rss_is_partial;
	bool has_balance; /* of any process; else the reason has been given */

	struct standing growing;
	struct growth_check growth; /* of the worst */
	bool growth_judged;	    /* for a process with iterations of its own, if they matter */
	unsigned too_short;
	struct reach growth_reach; /* by peak balance */

	struct standing verdicts;
	unsigned without_verdict;
	struct reach verdict_reach; /* by peak RSS */

	int64_t *suppressed_bytes; /* for each suppression; absent while it is unused */
};

struct evaluator *evaluator_new(const struct checks *checks)
{
	struct evaluator *evaluator = g_new0(struct evaluator, 1);
	unsigned rules = checks->suppressions ? checks->suppressions->len : 0;

	evaluator->checks = checks;
	evaluator->suppressed_bytes = g_new(int64_t, rules);
	for (unsigned i = 0; i < rules; i++)
		evaluator->suppressed_bytes[i] = FIGURE_ABSENT;
	return evaluator;
}

void evaluator_free(struct evaluator *evaluator)
{
	for (size_t i = 0; i < LIMIT_COUNT; i++)
		statistics_unref(evaluator->limits[i].worst);
	statistics_unref(evaluator->growing.worst);
	statistics_unref(evaluator->verdicts.worst);
	statistics_unref(evaluator->growth_reach.missed);
	statistics_unref(evaluator->verdict_reach.missed);
	g_free(evaluator->suppressed_bytes);
	g_free(evaluator);
}

static void keep(struct standing *standing, struct statistics *stats)
{
	statistics_unref(standing->worst);
	standing->worst = statistics_ref(stats);
}

static struct bounds bounds_of(const struct statistics *stats, const struct limit *limit)
{
	return stats ? G_STRUCT_MEMBER(struct bounds, stats, limit->figure_offset) : BOUNDS_ABSENT;
}

static bool fares_worse(struct bounds found, struct bounds worst, int64_t allowed)
{
	enum bounds_outcome outcome = bounds_compare(found, allowed);

	if (outcome != bounds_compare(worst, allowed))
		return outcome > bounds_compare(worst, allowed);
	return outcome == BOUNDS_UNCLEAR ? found.high > worst.high : found.best > worst.best;
}

static figure allowed_by(const struct evaluator *evaluator, const struct limit *limit)
{
	return G_STRUCT_MEMBER(figure, evaluator->checks, limit->limit_offset);
}

/* Forks that end too soon do not prevent a pass: servers handle requests in them. */
static void extend_reach(struct reach *reach, struct statistics *stats, bool judged, figure bytes)
{
	if (judged) {
		reach->judged_bytes = MAX(reach->judged_bytes, bytes);
	} else if (!stats->forked && bytes > reach->missed_bytes) {
		statistics_unref(reach->missed);
		reach->missed = statistics_ref(stats);
		reach->missed_bytes = bytes;
	}
}

/* Refuses a pass, and returns true, if a process that was not judged is far larger than any that
 * was, as when a script runs the real program. */
static bool report_reach(const struct reach *reach, struct gate_result *result, const char *check)
{
	if (reach->missed_bytes / 2 <= reach->judged_bytes ||
	    reach->missed_bytes - reach->judged_bytes < NOTABLE_BYTES)
		return false;
	gate_result_add(
		result, check, STATUS_UNMEASURED,
		"too little data on %s, which held %s; no process that was judged held over %s",
		reach->missed->name, units_bytes(reach->missed_bytes).text,
		units_bytes(reach->judged_bytes).text)
		->remedy = g_strdup("Run it for longer. If it is not under test, name it in "
				    "--ignore.");
	return true;
}

static void consider_growth(struct evaluator *evaluator, struct statistics *stats)
{
	struct growth_check growth = growth_check(stats);
	const struct growth_check *worst = &evaluator->growth;
	bool is_short = growth.outcome == GROWTH_TOO_SHORT;

	evaluator->too_short += is_short;
	if (evaluator->checks->growth.axis == AXIS_TIME)
		extend_reach(&evaluator->growth_reach, stats, !is_short, stats->peak.best);
	evaluator->growing.failures += growth.outcome == GROWTH_OVER;
	/* A wrapper script that is judged by another process's iterations cannot earn a pass. */
	evaluator->growth_judged |= !is_short && !growth.borrowed;
	if (growth.outcome < worst->outcome)
		return;
	if (growth.outcome > worst->outcome || growth.rate > worst->rate ||
	    (growth.rate == worst->rate && growth.span >= worst->span)) {
		evaluator->growth = growth;
		keep(&evaluator->growing, stats);
	}
}

static void consider_verdict(struct evaluator *evaluator, struct statistics *stats)
{
	const struct statistics *worst = evaluator->verdicts.worst;
	enum ruling_outcome outcome = stats->ruling.outcome;

	evaluator->verdicts.failures += outcome == RULING_FAILS;
	evaluator->without_verdict += outcome == RULING_NONE;
	extend_reach(&evaluator->verdict_reach, stats, outcome != RULING_NONE,
		     stats->peak_rss.best);
	if (outcome > (worst ? worst->ruling.outcome : RULING_NONE))
		keep(&evaluator->verdicts, stats);
}

/* A suppression is used if it matched live blocks, or a peak where those are compared. */
static void credit_suppressions(struct evaluator *evaluator, const struct statistics *stats)
{
	const struct checks *checks = evaluator->checks;
	const GArray *stacks = stats->last->profile->stacks;
	bool peaks_count = checks->sizes || checks->baseline_path || checks->growth.axis;

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct profile_stack *stack = &g_array_index(stacks, struct profile_stack, i);
		int rule = inventory_rule(stats->last, stack);

		if (rule != SUPPRESSION_NONE && (stack->live_bytes || peaks_count))
			evaluator->suppressed_bytes[rule] =
				MAX(evaluator->suppressed_bytes[rule], 0) + stack->live_bytes;
	}

	const GArray *mappers = stats->tallies[TALLY_MAPPINGS].holders;

	for (unsigned i = 0; mappers && i < mappers->len; i++) {
		int rule = g_array_index(mappers, struct tally_holder, i).rule;

		if (rule != SUPPRESSION_NONE)
			evaluator->suppressed_bytes[rule] =
				MAX(evaluator->suppressed_bytes[rule], 0);
	}
}

static void consider_limit(struct evaluator *evaluator, struct statistics *stats, size_t index)
{
	const struct limit *limit = &limits[index];
	struct standing *standing = &evaluator->limits[index];
	struct bounds found = bounds_of(stats, limit);
	figure allowed = allowed_by(evaluator, limit);

	if (!figure_known(allowed))
		return;
	standing->failures += bounds_compare(found, allowed) == BOUNDS_OVER;
	if (fares_worse(found, bounds_of(standing->worst, limit), allowed))
		keep(standing, stats);
}

void evaluator_consider_rss(struct evaluator *evaluator, struct statistics *stats)
{
	consider_limit(evaluator, stats, LIMIT_RSS);
	evaluator->rss_is_partial = true;
}

void evaluator_consider(struct evaluator *evaluator, struct statistics *stats)
{
	for (size_t i = 0; i < LIMIT_COUNT; i++)
		consider_limit(evaluator, stats, i);
	evaluator->rss_is_partial |= !stats->rss_is_final;
	evaluator->has_balance = true;
	if (evaluator->checks->growth.axis != AXIS_NONE)
		consider_growth(evaluator, stats);
	if (fail_on_is_set(evaluator->checks->fail_on))
		consider_verdict(evaluator, stats);
	credit_suppressions(evaluator, stats);
}

static void note_others(struct gate_result *result, const char *check,
			const struct standing *standing)
{
	if (standing->failures > 1)
		gate_result_note(result, "%u processes failed %s; the worst is shown.",
				 standing->failures, check);
}

static void blame_holders(struct gate_finding *finding, const struct statistics *stats,
			  enum holding holding)
{
	g_autoptr(GArray) charges =
		stats->last ? charges_of_holders(stats->last, holding) : charges_new();

	blame(finding, stats->last, charges);
}

/*
 * A process that ends without exit() takes its high-water mark with it. The kernel still tells the
 * highest among all that were waited for. Returns whether that settled the check.
 */
static bool report_rss_bound(const struct evaluator *evaluator, struct gate_result *result)
{
	const struct limit *limit = &limits[LIMIT_RSS];
	const struct standing *standing = &evaluator->limits[LIMIT_RSS];
	figure allowed = allowed_by(evaluator, limit);
	struct rusage children;

	if (!evaluator->rss_is_partial || standing->failures ||
	    getrusage(RUSAGE_CHILDREN, &children))
		return false;

	int64_t bound = children.ru_maxrss * 1024;

	if (bound > allowed)
		gate_result_add(result, limit->check, STATUS_UNMEASURED,
				"a process ended without exit() or without the shim, and may have "
				"had up to %s resident; the "
				"limit is %s",
				units_bytes(bound).text, units_bytes(allowed).text)
			->remedy = g_strdup("Lower --interval, or check --max-peak instead.");
	else if (!standing->worst || !standing->worst->last)
		gate_result_add(result, limit->check, STATUS_OK,
				"no process had more than %s resident; the limit is %s",
				units_bytes(bound).text, units_bytes(allowed).text);
	return bound > allowed || !standing->worst || !standing->worst->last;
}

/* "11.4 MiB", or "64.0 KiB (64.0 KiB to 128 KiB)" where the bounds are over 1% wide. */
static char *amount_text(struct bounds found)
{
	if (!figure_known(found.best) || found.high - found.low <= ABS(found.best) / 100)
		return g_strdup(units_bytes(found.best).text);
	return g_strdup_printf("%s (%s to %s)", units_bytes(found.best).text,
			       units_bytes(MIN(found.best, MAX(found.low, 0))).text,
			       units_bytes(found.high).text);
}

static void report_excess(const struct evaluator *evaluator, struct gate_result *result,
			  size_t index)
{
	const struct limit *limit = &limits[index];
	const struct statistics *worst = evaluator->limits[index].worst;
	struct bounds found = bounds_of(worst, limit);
	figure allowed = allowed_by(evaluator, limit);
	g_autofree char *amount = amount_text(found);
	struct gate_finding *finding = gate_result_add(
		result, limit->check, STATUS_CHECK_FAILED,
		"%s had %s %s, which is %s over the limit of %s", worst->name, amount, limit->what,
		units_bytes(found.best - allowed).text, units_bytes(allowed).text);

	if (index == LIMIT_UNRESERVED && worst->last)
		unreserved_blame(finding, &worst->unreserved, found.best, worst->last,
				 evaluator->checks);
	else
		blame_holders(finding, worst, limit->holding);
}

static void report_limit(const struct evaluator *evaluator, struct gate_result *result,
			 size_t index)
{
	const struct limit *limit = &limits[index];
	const struct statistics *worst = evaluator->limits[index].worst;
	struct bounds found = bounds_of(worst, limit);
	figure allowed = allowed_by(evaluator, limit);
	g_autofree char *amount = amount_text(found);

	if (!figure_known(allowed) || (index == LIMIT_RSS && report_rss_bound(evaluator, result)))
		return;
	if (!worst)
		gate_result_add(result, limit->check, STATUS_UNMEASURED,
				"no process has this figure")
			->remedy = g_strdup(limit->remedy);
	else if (found.high <= allowed)
		gate_result_add(result, limit->check, STATUS_OK, "%s had %s %s; the limit is %s",
				worst->name, amount, limit->what, units_bytes(allowed).text);
	else if (found.low <= allowed)
		gate_result_add(result, limit->check, STATUS_UNMEASURED,
				"%s had between %s and %s %s; the limit of %s lies within that",
				worst->name, units_bytes(MAX(found.low, 0)).text,
				units_bytes(found.high).text, limit->what,
				units_bytes(allowed).text)
			->remedy = g_strdup(
			worst->balance_error_bytes    ? "--mode exact measures it more closely."
			: worst->last->profile->exact ? "It cannot be measured more closely. Move "
							"the limit out of that range."
						      : "--sample 1 measures it more closely.");
	else
		report_excess(evaluator, result, index);
	note_others(result, limit->check, &evaluator->limits[index]);
}

static void report_growth(const struct evaluator *evaluator, struct gate_result *result)
{
	struct growth_check growth = evaluator->growth;

	if (growth.outcome == GROWTH_WITHIN && !evaluator->growth_judged)
		growth = (struct growth_check){ .outcome = GROWTH_TOO_SHORT };
	/* With --scale, a limit by iteration is that check's, and needs no marks. */
	if (growth.outcome == GROWTH_TOO_SHORT && evaluator->checks->sizes &&
	    evaluator->checks->growth.axis == AXIS_ITERATIONS)
		return;
	if (growth.outcome == GROWTH_WITHIN &&
	    report_reach(&evaluator->growth_reach, result, "--max-growth"))
		return;
	growth_rule(result, evaluator->checks, evaluator->growing.worst, &growth);
	note_others(result, "--max-growth", &evaluator->growing);
	if (growth.outcome != GROWTH_TOO_SHORT && evaluator->too_short)
		gate_result_note(result,
				 "Processes that gave too little data to judge their growth: %u.",
				 evaluator->too_short);
}

static void report_verdict(const struct evaluator *evaluator, struct gate_result *result)
{
	const struct statistics *worst = evaluator->verdicts.worst;
	const char *unseen = fail_on_unseen_cause(evaluator->checks->fail_on);

	if (unseen)
		gate_result_add(result, "--fail-on", STATUS_UNMEASURED,
				"only a cgroup shows %s, and a gate watches none", unseen)
			->remedy = g_strdup("Watch the cgroup with 'accountd --cgroup'.");
	if (!worst) {
		const struct statistics *missed = evaluator->verdict_reach.missed;
		bool has_reason = missed && missed->ruling.verdict.kind == VERDICT_UNKNOWN &&
				  missed->ruling.verdict.finding[0];

		gate_result_add(result, "--fail-on", STATUS_UNMEASURED,
				"too little data for a verdict%s%s", has_reason ? ". " : "",
				has_reason ? missed->ruling.verdict.finding : "")
			->remedy = g_strdup("Run it for longer.");
		return;
	}
	if (!evaluator->verdicts.failures &&
	    report_reach(&evaluator->verdict_reach, result, "--fail-on"))
		return;

	struct gate_finding *finding = gate_result_add(
		result, "--fail-on", evaluator->verdicts.failures ? STATUS_CHECK_FAILED : STATUS_OK,
		"%s is %s. %s", worst->name, worst->ruling.name, worst->ruling.verdict.finding);

	if (evaluator->verdicts.failures && worst->ruling.verdict.remedy[0])
		finding->remedy = g_strdup(worst->ruling.verdict.remedy);
	if (evaluator->verdicts.failures && worst->ruling.verdict.kind == VERDICT_HEAP_GROWTH)
		blame_holders(finding, worst, HOLDING_AT_PEAK);
	note_others(result, "--fail-on", &evaluator->verdicts);
	if (evaluator->without_verdict)
		gate_result_note(result, "Processes that gave too little data for a verdict: %u.",
				 evaluator->without_verdict);
}

static void note_suppressions(const struct evaluator *evaluator, struct gate_result *result)
{
	const GArray *rules = evaluator->checks->suppressions;

	for (unsigned i = 0; rules && i < rules->len; i++) {
		const struct suppression *rule = &g_array_index(rules, struct suppression, i);

		if (figure_known(evaluator->suppressed_bytes[i]))
			gate_result_note(result, "Suppressed %s at exit: leak:%s",
					 units_bytes(evaluator->suppressed_bytes[i]).text,
					 rule->pattern);
		else if (rule->line)
			gate_result_note(result, "%s:%u: unused suppression: leak:%s",
					 evaluator->checks->suppressions_path, rule->line,
					 rule->pattern);
	}
}

void evaluator_report(const struct evaluator *evaluator, struct gate_result *result)
{
	if (!evaluator->has_balance) {
		report_limit(evaluator, result, LIMIT_RSS);
		return;
	}
	for (size_t i = 0; i < LIMIT_COUNT; i++)
		report_limit(evaluator, result, i);
	if (evaluator->checks->growth.axis != AXIS_NONE)
		report_growth(evaluator, result);
	if (fail_on_is_set(evaluator->checks->fail_on))
		report_verdict(evaluator, result);
	note_suppressions(evaluator, result);
}
