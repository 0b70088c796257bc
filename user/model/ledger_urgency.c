#include "model/ledger_urgency.h"

#include "base/clock.h"

enum { MIB = 1 << 20, MOVED_BYTES = 4 * MIB, FAR_BYTES = 16 * MIB };

static const double REST_S = 0.5, ALLOWANCE_S = 0.5, ALLOWANCE_SHARE = 0.005;
static double allowance_spent_until_s;

static bool is_far(figure now, figure then, int64_t distance)
{
	figure moved = figure_minus(now, then);

	return figure_known(moved) && (moved > distance || moved < -distance);
}

static bool has_moved(const struct process *process, int64_t distance)
{
	const struct ledger *ledger = process->ledger;

	return is_far(process->now.rss_bytes, ledger->rss_bytes, distance) ||
	       (process->plan.ledger == SOURCE_SHIM &&
		is_far(figure_minus(process->now.balance_bytes, ledger->untouched_bytes),
		       ledger->live_bytes, distance));
}

static bool has_rested(const struct series *history, int64_t distance)
{
	struct swing lately;

	if (!history->count)
		return true;
	lately = series_swing(history, REST_S);
	return lately.high - lately.low < distance;
}

/*
 * The allowance is spent on a move of 5% once that has ended, or while RSS grows beside a steady
 * balance and only a ledger can say why. A move of a quarter need not end, but gets only half of
 * the allowance, since the ledger that matters is the one after it.
 */
bool ledger_is_urgent(const struct process *process, bool marked)
{
	int64_t stir_bytes = MAX(MIB, process->now.rss_bytes / 100);
	double spent_s = (allowance_spent_until_s - clock_now_s()) * ALLOWANCE_SHARE;

	if (!process->ledger || spent_s >= ALLOWANCE_S ||
	    !has_moved(process, MAX(MOVED_BYTES, process->ledger->rss_bytes / 20)))
		return false;
	if (spent_s < ALLOWANCE_S / 2 &&
	    has_moved(process, MAX(FAR_BYTES, process->ledger->rss_bytes / 4)))
		return true;
	return marked || (has_rested(&process->balance_history, stir_bytes) &&
			  (process->verdict.kind == VERDICT_UNKNOWN ||
			   has_rested(&process->rss_history, stir_bytes)));
}

void ledger_urgency_spend(double cpu_s)
{
	allowance_spent_until_s =
		MAX(allowance_spent_until_s, clock_now_s()) + cpu_s / ALLOWANCE_SHARE;
}
