#include "analysis/derive.h"

#include <math.h>

#include "analysis/estimator.h"
#include "model/growth.h"

static const double MIN_RATE_SPAN_S = 0.0005; /* a mark can bring two readings very close */
static const double MIN_GROWTH_SPAN_S = 1;
static const double MAX_GROWTH_PERIOD_S = 30;

static figure rounded(double value)
{
	return fabs(value) < 0x1p62 ? llround(value) : FIGURE_ABSENT;
}

static figure rate(figure now, figure before, double span_s)
{
	figure change = figure_minus(now, before);

	return change >= 0 ? rounded((double)change / span_s) : FIGURE_ABSENT;
}

static void derive_rates(struct derive *derive, struct reading *now)
{
	double span_s = now->time_s - derive->rate_from_s;

	if (derive->started && span_s < MIN_RATE_SPAN_S)
		return;
	if (derive->started) {
		now->allocs_per_s = rate(now->allocs, derive->allocs, span_s);
		now->allocated_bytes_per_s =
			rate(now->allocated_bytes, derive->allocated_bytes, span_s);
	}
	derive->rate_from_s = now->time_s;
	derive->allocs = now->allocs;
	derive->allocated_bytes = now->allocated_bytes;
}

/* A total that lacks a pool would overstate what is unreserved, so it is absent instead. */
static figure total_reserved(const GArray *pools)
{
	figure total = pools->len ? 0 : FIGURE_ABSENT;

	for (guint i = 0; i < pools->len; i++) {
		figure bytes = g_array_index(pools, struct pool, i).reserved_bytes;

		if (!figure_known(bytes) || __builtin_add_overflow(total, bytes, &total))
			return FIGURE_ABSENT;
	}
	return total;
}

/*
 * A command's figure is set against the balance of its own time. Against the present one, whatever
 * the pool has taken since would look unreserved. Of several pools, the one that leaves least
 * counts.
 */
static void derive_unreserved(struct process *process, figure balance_bytes, figure counted_bytes)
{
	struct reading *now = &process->now;
	int64_t lowest_bytes = INT64_MAX;
	double time_s = now->time_s;

	now->reserved_bytes = total_reserved(process->pools);
	for (guint i = 0; i < process->pools->len; i++) {
		const struct pool *pool = &g_array_index(process->pools, struct pool, i);
		figure then_bytes = pool->lags ? pool->balance_bytes : counted_bytes;

		if (then_bytes < lowest_bytes) {
			lowest_bytes = then_bytes;
			time_s = pool->lags ? pool->time_s : now->time_s;
		}
	}
	now->unreserved_bytes = figure_minus(figure_minus(balance_bytes, now->reserved_bytes),
					     figure_minus(counted_bytes, lowest_bytes));
	if (now->unreserved_bytes > process->peak_unreserved_bytes) {
		process->peak_unreserved_bytes = now->unreserved_bytes;
		process->peak_unreserved_time_s = time_s;
	}
}

/* The rate at which a figure is growing, or as a negative number shrinking, at present. */
static figure present_slope(const struct series *history, figure now, int64_t min_bytes)
{
	struct growth_query query = { .min_span_s = MIN_GROWTH_SPAN_S, .min_bytes = min_bytes };
	struct growth growth = growth_ongoing(history, query);

	if (!figure_known(now) || growth.state == GROWTH_UNKNOWN)
		return FIGURE_ABSENT;
	query.falling = true;
	return rounded(growth.state == GROWTH_ONGOING
			       ? growth.bytes_per_s
			       : -growth_ongoing(history, query).bytes_per_s);
}

static void extend_histories(struct derive *derive, struct process *process)
{
	struct reading *now = &process->now;
	bool has_balance = plan_judges_balance(&process->plan);
	figure heap_bytes = has_balance ? now->balance_bytes : now->allocator_bytes;

	/* Requested and rounded sizes on one line would read as a step. */
	if (has_balance != derive->had_balance)
		series_clear(&process->balance_history);
	derive->had_balance = has_balance;
	series_add(&process->balance_history, now->time_s, heap_bytes);
	series_add(&process->rss_history, now->time_s, now->rss_bytes);
	series_add(&process->swap_history, now->time_s, now->swap_bytes);
	series_add(&process->page_table_history, now->time_s, now->page_table_bytes);
	series_add(&process->unreserved_history, now->time_s, now->unreserved_bytes);

	/* A longer history changes more slowly, so it is measured less often. */
	if (figure_known(heap_bytes) && figure_known(now->growth_bytes_per_s) &&
	    now->time_s < derive->growth_due_s)
		return;
	now->growth_bytes_per_s = present_slope(&process->balance_history, heap_bytes,
						process_heap_noise_bytes(process));
	process->unreserved_growth_bytes_per_s =
		present_slope(&process->unreserved_history, now->unreserved_bytes,
			      process_balance_noise_bytes(process));
	derive->growth_due_s = now->time_s + MIN(series_span_s(&process->balance_history) / 20,
						 MAX_GROWTH_PERIOD_S);
}

/*
 * How much of the live blocks the reservations cover; the rest of them has yet to be added to RSS.
 * A figure that lags must not overstate the room, so with no balance to set it against its peak
 * counts.
 */
static figure covered_bytes(const struct process *process, figure live_bytes)
{
	const struct reading *now = &process->now;
	figure bytes = now->reserved_bytes;

	if (!process->pools->len)
		return 0;
	if (figure_known(now->unreserved_bytes) && figure_known(live_bytes))
		return CLAMP(figure_minus(live_bytes, now->unreserved_bytes), 0, live_bytes);
	for (guint i = 0; figure_known(bytes) && i < process->pools->len; i++)
		bytes = MAX(bytes, g_array_index(process->pools, struct pool, i).peak_bytes);
	return figure_known(live_bytes) ? MIN(bytes, live_bytes) : bytes;
}

/* What a container must allow above -Xmx and the reservations. */
static void derive_room(struct derive *derive, struct process *process)
{
	const struct ledger *ledger = process->ledger;
	const struct ledger_region *heap =
		ledger ? ledger_find_region(ledger, LEDGER_JAVA_HEAP) : NULL;
	figure covered = heap ? covered_bytes(process, ledger->live_bytes) : FIGURE_ABSENT;

	if (!figure_known(covered) || ledger->time_s <= derive->room_ledger_s)
		return;
	derive->room_ledger_s = ledger->time_s;
	process->room.heap_limit_bytes = heap->limit_bytes;
	process->room.peak_bytes = MAX(
		process->room.peak_bytes,
		MAX(0, figure_minus(ledger->rss_bytes - ledger->own_bytes - heap->bytes, covered)));
}

void derive_reading(struct derive *derive, struct process *process)
{
	struct reading *now = &process->now;
	figure counted_bytes = now->balance_bytes; /* before light mode's estimate improves on it */

	estimator_update(process);

	/* The probes' balance is net since attach, which no absolute figure can be set against. */
	figure balance_bytes = process->source == SOURCE_SHIM ? now->balance_bytes : FIGURE_ABSENT;

	derive_rates(derive, now);
	derive->started = true;

	now->peak_balance_bytes =
		MAX(now->peak_balance_bytes, figure_minus(balance_bytes, now->balance_error_bytes));
	derive_unreserved(process, balance_bytes, counted_bytes);
	derive_room(derive, process);
	/* After the end, RSS is that of the reading before, and teardown is no trend. */
	now->gap_bytes = process_is_dead(process) ? FIGURE_ABSENT
						  : figure_minus(now->rss_bytes, balance_bytes);
	if (!process_is_dead(process))
		extend_histories(derive, process);
}
