#include "gate/rounds.h"

#include "gate/trend.h"

/* So many times the planned rounds clear a rise, if each makes a quarter of their calls or more. */
enum { MAX_RATIO = 8, IDLE_DIVISOR = 4 };

struct rounds rounds_plan(int64_t planned)
{
	return (struct rounds){ .planned = planned, .due = planned };
}

/* A small rise may be a cache that is filling, however even its pace. */
static bool is_confirmed(const struct growth_check *now, const struct growth_check *before)
{
	double gain_bytes = now->rate * now->span;

	if (now->outcome != GROWTH_OVER || gain_bytes < TREND_SMALL_GAIN_BYTES)
		return false;
	return gain_bytes > TREND_LARGE_GAIN_BYTES ||
	       (before->outcome == GROWTH_OVER && now->rate >= TREND_STEADY_SHARE * before->rate);
}

/* A rise that has gone may be only a pause or the foot of a tooth, so that takes every round. */
static bool needs_more(struct rounds *rounds, struct gate_run *run)
{
	struct growth_check before = rounds->latest;

	rounds->latest = gate_run_suspect_growth(run);
	if (rounds->done == rounds->planned) {
		rounds->first = rounds->latest;
		rounds->planned_calls = rounds->later_calls;
	}
	return rounds->first.outcome == GROWTH_OVER && rounds->done / MAX_RATIO < rounds->planned &&
	       !is_confirmed(&rounds->latest, &before);
}

bool rounds_next(struct rounds *rounds, struct gate_run *run, uint64_t calls)
{
	/* The sum falls when a worker ends. */
	if (++rounds->done > rounds->due / 2 && calls > rounds->calls)
		rounds->later_calls += calls - rounds->calls;
	rounds->calls = calls;
	if (rounds->done == rounds->due && needs_more(rounds, run)) {
		rounds->due *= 2;
		rounds->later_calls = 0;
	}
	return rounds->done < rounds->due;
}

bool rounds_are_confirming(const struct rounds *rounds)
{
	return rounds->due > rounds->planned && rounds->done < rounds->due;
}

void rounds_report(const struct rounds *rounds, const char *reason, struct gate_result *result)
{
	if (rounds->due == rounds->planned)
		return;

	g_autofree char *first = g_strdup_printf("first %s rounds showed growth of %s",
						 units_count(rounds->planned).text,
						 growth_rate_text(&rounds->first).text);
	struct units_text done = units_count(rounds->done);

	if (rounds_are_confirming(rounds)) {
		gate_result_add(result, "--load", STATUS_UNMEASURED,
				"the %s. The rounds that would tell a leak from a warm-up stopped "
				"after %s in all: %s",
				first, done.text, reason)
			->remedy = g_strdup_printf("Allow for %s rounds, or add --no-confirm.",
						   units_count(MAX_RATIO * rounds->planned).text);
	} else if (rounds->latest.outcome != GROWTH_OVER &&
		   rounds->later_calls / MAX_RATIO < rounds->planned_calls / IDLE_DIVISOR) {
		gate_result_add(result, "--load", STATUS_UNMEASURED,
				"the %s. It had ended after %s, but so had most of the server's "
				"allocations: the load may have run out of work",
				first, done.text)
			->remedy = g_strdup_printf(
			"If it has not, use --rounds %lld. If it has, add --no-confirm.",
			(long long)rounds->done);
	} else {
		gate_result_note(result, "The %s, so %s were run to tell a leak from a warm-up.",
				 first, done.text);
		result->overrides_quiet = true;
	}
}
