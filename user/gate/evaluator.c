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
	size_t figure_offset; /* in struct subject */
	const char *what;
	enum holding holding;
	const char *remedy; /* where no process has the figure */
} limits[LIMIT_COUNT] = {
#define OFFSETS(limit, figure) offsetof(struct checks, limit), offsetof(struct subject, figure)
	{ "--max-live", OFFSETS(max_live_bytes, live_bytes), "live at exit", HOLDING_AT_END, NULL },
	{ "--max-peak", OFFSETS(max_peak_bytes, peak_bytes), "live at its peak", HOLDING_AT_PEAK,
	  NULL },
	{ "--max-rss", OFFSETS(max_rss_bytes, peak_rss_bytes), "resident at its peak",
	  HOLDING_AT_PEAK, "It ended before its first reading, and without calling exit()." },
	{ "--max-unreserved", OFFSETS(max_unreserved_bytes, peak_unreserved_bytes),
	  "outside its pools", HOLDING_AT_PEAK,
	  "No pool was seen. Open one with accountd_pool_open(), or give --pool NAME=COMMAND." },
#undef OFFSETS
};

struct standing {
	struct subject *worst;
	unsigned failures;
};

/* What a check that takes time could judge, beside the largest program that it could not. */
struct reach {
	int64_t judged_bytes, missed_bytes;
	struct subject *missed;
};

struct judge {
	const struct checks *checks;
	struct standing limits[LIMIT_COUNT];
	bool rss_is_partial;

	struct standing growing;
	struct growth growth; /* of the worst */
	bool growth_judged;   /* for a process with iterations of its own, if they matter */
	unsigned too_short;
	struct reach growth_reach; /* by peak balance */

	struct standing verdicts;
	unsigned without_verdict;
	struct reach verdict_reach; /* by peak RSS */

	int64_t *suppressed_bytes; /* for each suppression; absent while it is unused */
};

struct judge *judge_new(const struct checks *checks)
{
	struct judge *judge = g_new0(struct judge, 1);
	unsigned rules = checks->suppressions ? checks->suppressions->len : 0;

	judge->checks = checks;
	judge->suppressed_bytes = g_new(int64_t, rules);
	for (unsigned i = 0; i < rules; i++)
		judge->suppressed_bytes[i] = FIGURE_ABSENT;
	return judge;
}

void judge_free(struct judge *judge)
{
	for (size_t i = 0; i < LIMIT_COUNT; i++)
		subject_unref(judge->limits[i].worst);
	subject_unref(judge->growing.worst);
	subject_unref(judge->verdicts.worst);
	subject_unref(judge->growth_reach.missed);
	subject_unref(judge->verdict_reach.missed);
	g_free(judge->suppressed_bytes);
	g_free(judge);
}

static void keep(struct standing *standing, struct subject *subject)
{
	subject_unref(standing->worst);
	standing->worst = subject_ref(subject);
}

static figure figure_of(const struct subject *subject, const struct limit *limit)
{
	return subject ? G_STRUCT_MEMBER(figure, subject, limit->figure_offset) : FIGURE_ABSENT;
}

static figure allowed_by(const struct judge *judge, const struct limit *limit)
{
	return G_STRUCT_MEMBER(figure, judge->checks, limit->limit_offset);
}

/* A fork that soon ends is how a server handles a request, and says nothing against a pass. */
static void extend_reach(struct reach *reach, struct subject *subject, bool judged, figure bytes)
{
	if (judged) {
		reach->judged_bytes = MAX(reach->judged_bytes, bytes);
	} else if (!subject->forked && bytes > reach->missed_bytes) {
		subject_unref(reach->missed);
		reach->missed = subject_ref(subject);
		reach->missed_bytes = bytes;
	}
}

/* That a script stays flat is no pass for a far larger program that it ran. */
static bool rule_on_reach(const struct reach *reach, struct ruling *ruling, const char *check)
{
	if (reach->missed_bytes / 2 <= reach->judged_bytes ||
	    reach->missed_bytes - reach->judged_bytes < NOTABLE_BYTES)
		return false;
	ruling_add(ruling, check, STATUS_UNMEASURED,
		   "too little data on %s, which held %s; no process that was judged held over %s",
		   reach->missed->name, units_bytes(reach->missed_bytes).text,
		   units_bytes(reach->judged_bytes).text)
		->remedy = g_strdup("Run it for longer. If it is not under test, name it in "
				    "--ignore.");
	return true;
}

static void consider_growth(struct judge *judge, struct subject *subject)
{
	struct growth growth = growth_measure(subject);
	const struct growth *worst = &judge->growth;
	bool is_short = growth.outcome == GROWTH_TOO_SHORT;

	judge->too_short += is_short;
	if (judge->checks->growth.axis == AXIS_TIME)
		extend_reach(&judge->growth_reach, subject, !is_short, subject->peak_bytes);
	judge->growing.failures += growth.outcome == GROWTH_OVER;
	/* That a wrapper script stays flat is no pass for the process that does the work. */
	judge->growth_judged |= !is_short && !growth.borrowed;
	if (growth.outcome < worst->outcome)
		return;
	if (growth.outcome > worst->outcome || growth.rate > worst->rate ||
	    (growth.rate == worst->rate && growth.span >= worst->span)) {
		judge->growth = growth;
		keep(&judge->growing, subject);
	}
}

static int verdict_weight(const struct judge *judge, const struct subject *subject)
{
	if (!subject || subject->verdict.kind == VERDICT_UNKNOWN)
		return 0;
	return judge->checks->failing_verdicts & 1U << subject->verdict.kind ? 2 : 1;
}

static void consider_verdict(struct judge *judge, struct subject *subject)
{
	int weight = verdict_weight(judge, subject);

	judge->verdicts.failures += weight == 2;
	judge->without_verdict += !weight;
	extend_reach(&judge->verdict_reach, subject, weight > 0, subject->peak_rss_bytes);
	if (weight > verdict_weight(judge, judge->verdicts.worst))
		keep(&judge->verdicts, subject);
}

/* A suppression is used if it matched live blocks, or a peak where those are compared. */
static void credit_suppressions(struct judge *judge, const struct subject *subject)
{
	const struct checks *checks = judge->checks;
	const GArray *stacks = subject->last->tally->stacks;
	bool peaks_count = checks->sizes || checks->baseline_path || checks->growth.axis;

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct tally_stack *stack = &g_array_index(stacks, struct tally_stack, i);
		int rule = inventory_rule(subject->last, stack);

		if (rule != SUPPRESSION_NONE && (stack->live_bytes || peaks_count))
			judge->suppressed_bytes[rule] =
				MAX(judge->suppressed_bytes[rule], 0) + stack->live_bytes;
	}
}

void judge_consider(struct judge *judge, struct subject *subject)
{
	for (size_t i = 0; i < LIMIT_COUNT; i++) {
		figure found = figure_of(subject, &limits[i]),
		       allowed = allowed_by(judge, &limits[i]);

		if (!figure_known(allowed))
			continue;
		judge->limits[i].failures += found > allowed;
		if (found > figure_of(judge->limits[i].worst, &limits[i]))
			keep(&judge->limits[i], subject);
	}
	judge->rss_is_partial |= !subject->rss_is_final;
	if (judge->checks->growth.axis != AXIS_NONE)
		consider_growth(judge, subject);
	if (judge->checks->failing_verdicts)
		consider_verdict(judge, subject);
	credit_suppressions(judge, subject);
}

static void note_others(struct ruling *ruling, const char *check, const struct standing *standing)
{
	if (standing->failures > 1)
		ruling_note(ruling, "%u processes failed %s; the worst is shown.",
			    standing->failures, check);
}

static void blame_holders(struct finding *finding, const struct subject *subject,
			  enum holding holding)
{
	g_autoptr(GArray) charges = charges_of_holders(subject->last, holding);

	blame(finding, subject->last, charges);
}

/*
 * A process that ends without exit() takes its high-water mark with it. The kernel still tells the
 * highest among all that were waited for. Returns whether that settled the check.
 */
static bool rule_on_rss_bound(const struct judge *judge, struct ruling *ruling)
{
	const struct limit *limit = &limits[LIMIT_RSS];
	const struct standing *standing = &judge->limits[LIMIT_RSS];
	figure allowed = allowed_by(judge, limit);
	struct rusage children;

	if (!judge->rss_is_partial || standing->failures || getrusage(RUSAGE_CHILDREN, &children))
		return false;

	int64_t bound = children.ru_maxrss * 1024;

	if (bound > allowed)
		ruling_add(
			ruling, limit->check, STATUS_UNMEASURED,
			"a process ended without exit(), and may have had up to %s resident; the "
			"limit is %s",
			units_bytes(bound).text, units_bytes(allowed).text)
			->remedy = g_strdup("Lower --interval, or check --max-peak instead.");
	else if (!standing->worst)
		ruling_add(ruling, limit->check, STATUS_OK,
			   "no process had more than %s resident; the limit is %s",
			   units_bytes(bound).text, units_bytes(allowed).text);
	return bound > allowed || !standing->worst;
}

static void rule_on_limit(const struct judge *judge, struct ruling *ruling, size_t index)
{
	const struct limit *limit = &limits[index];
	const struct subject *worst = judge->limits[index].worst;
	figure found = figure_of(worst, limit), allowed = allowed_by(judge, limit);

	if (!figure_known(allowed) || (index == LIMIT_RSS && rule_on_rss_bound(judge, ruling)))
		return;
	if (!worst)
		ruling_add(ruling, limit->check, STATUS_UNMEASURED, "no process has this figure")
			->remedy = g_strdup(limit->remedy);
	else if (found <= allowed)
		ruling_add(ruling, limit->check, STATUS_OK, "%s had %s %s; the limit is %s",
			   worst->name, units_bytes(found).text, limit->what,
			   units_bytes(allowed).text);
	else
		blame_holders(ruling_add(ruling, limit->check, STATUS_CHECK_FAILED,
					 "%s had %s %s, which is %s over the limit of %s",
					 worst->name, units_bytes(found).text, limit->what,
					 units_bytes(found - allowed).text,
					 units_bytes(allowed).text),
			      worst, limit->holding);
	note_others(ruling, limit->check, &judge->limits[index]);
}

static void rule_on_growth(const struct judge *judge, struct ruling *ruling)
{
	struct growth growth = judge->growth;

	if (growth.outcome == GROWTH_WITHIN && !judge->growth_judged)
		growth = (struct growth){ .outcome = GROWTH_TOO_SHORT };
	/* With --scale, a limit by iteration is that check's, and needs no marks. */
	if (growth.outcome == GROWTH_TOO_SHORT && judge->checks->sizes &&
	    judge->checks->growth.axis == AXIS_ITERATIONS)
		return;
	if (growth.outcome == GROWTH_WITHIN &&
	    rule_on_reach(&judge->growth_reach, ruling, "--max-growth"))
		return;
	growth_rule(ruling, judge->checks, judge->growing.worst, &growth);
	note_others(ruling, "--max-growth", &judge->growing);
	if (growth.outcome != GROWTH_TOO_SHORT && judge->too_short)
		ruling_note(ruling,
			    "Processes that gave too little data to judge their growth: %u.",
			    judge->too_short);
}

static void rule_on_verdict(const struct judge *judge, struct ruling *ruling)
{
	const struct subject *worst = judge->verdicts.worst;

	if (!worst) {
		ruling_add(ruling, "--fail-on", STATUS_UNMEASURED, "too little data for a verdict")
			->remedy = g_strdup("A verdict takes a few seconds. Run it for longer.");
		return;
	}
	if (!judge->verdicts.failures && rule_on_reach(&judge->verdict_reach, ruling, "--fail-on"))
		return;

	struct finding *finding = ruling_add(
		ruling, "--fail-on", judge->verdicts.failures ? STATUS_CHECK_FAILED : STATUS_OK,
		"%s is %s. %s", worst->name, verdict_name(worst->verdict.kind),
		worst->verdict.finding);

	if (judge->verdicts.failures && worst->verdict.remedy[0])
		finding->remedy = g_strdup(worst->verdict.remedy);
	if (judge->verdicts.failures && worst->verdict.kind == VERDICT_HEAP_GROWTH)
		blame_holders(finding, worst, HOLDING_AT_PEAK);
	note_others(ruling, "--fail-on", &judge->verdicts);
	if (judge->without_verdict)
		ruling_note(ruling, "Processes that gave too little data for a verdict: %u.",
			    judge->without_verdict);
}

static void note_suppressions(const struct judge *judge, struct ruling *ruling)
{
	const GArray *rules = judge->checks->suppressions;

	for (unsigned i = 0; rules && i < rules->len; i++) {
		const struct suppression *rule = &g_array_index(rules, struct suppression, i);

		if (figure_known(judge->suppressed_bytes[i]))
			ruling_note(ruling, "Suppressed %s at exit: leak:%s",
				    units_bytes(judge->suppressed_bytes[i]).text, rule->pattern);
		else
			ruling_note(ruling, "%s:%u: unused suppression: leak:%s",
				    judge->checks->suppressions_path, rule->line, rule->pattern);
	}
}

void judge_rule(const struct judge *judge, struct ruling *ruling)
{
	for (size_t i = 0; i < LIMIT_COUNT; i++)
		rule_on_limit(judge, ruling, i);
	if (judge->checks->growth.axis != AXIS_NONE)
		rule_on_growth(judge, ruling);
	if (judge->checks->failing_verdicts)
		rule_on_verdict(judge, ruling);
	note_suppressions(judge, ruling);
}
