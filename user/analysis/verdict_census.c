#include "analysis/verdict_census.h"

#include <math.h>

enum { MIB = 1 << 20, KEPT_CENSUSES = 32 };

static const struct census *census_at(const GArray *censuses, size_t index)
{
	return &g_array_index(censuses, struct census, index);
}

const struct census *censuses_last(const GArray *censuses)
{
	return censuses ? census_at(censuses, censuses->len - 1) : NULL;
}

int64_t census_total(const struct census *census)
{
	int64_t total = census->unsplit_bytes;

	for (size_t i = 0; i < CAUSE_COUNT; i++)
		total += census->rows[i];
	return total;
}

/* Drops the census that is closest to its neighbours for its age, so that old ones thin out. */
static void thin_censuses(GArray *censuses, double now_s)
{
	double least = INFINITY;
	size_t dropped = 0;

	for (size_t i = 1; i + 1 < censuses->len; i++) {
		double gap =
			(census_at(censuses, i + 1)->time_s - census_at(censuses, i - 1)->time_s) /
			(now_s - census_at(censuses, i)->time_s);

		if (gap < least) {
			least = gap;
			dropped = i;
		}
	}
	g_array_remove_index(censuses, dropped);
}

bool censuses_note(GArray **censuses, const struct ledger *ledger)
{
	struct census census;

	if (!ledger || (*censuses && ledger->time_s <= censuses_last(*censuses)->time_s))
		return false;
	census = (struct census){
		.time_s = ledger->time_s,
		.rows[CAUSE_HEAP] = figure_or_zero(ledger->live_bytes),
		.rows[CAUSE_PINNED] = figure_or_zero(ledger->pinned_bytes),
		.rows[CAUSE_RETAINED] = figure_or_zero(ledger->retained_bytes),
		.rows[CAUSE_MAPPED] = figure_or_zero(ledger->other_anon_bytes),
		.rows[CAUSE_SHARED] = figure_or_zero(ledger->shmem_bytes),
		.unsplit_bytes = figure_or_zero(ledger_unsplit_bytes(ledger)),
		.own_bytes = figure_or_zero(ledger->own_bytes),
	};
	/* Slack that is not split may be rounding or pinned, so it is evidence for neither. */
	if (figure_known(ledger->pinned_bytes))
		census.rows[CAUSE_HEAP] +=
			figure_or_zero(ledger->slack_bytes) - ledger->pinned_bytes;
	else
		census.unsplit_bytes += figure_or_zero(ledger->slack_bytes);

	if (!*censuses)
		*censuses = g_array_new(FALSE, FALSE, sizeof(census));
	g_array_append_val(*censuses, census);
	if ((*censuses)->len > KEPT_CENSUSES)
		thin_censuses(*censuses, census.time_s);
	return true;
}

/*
 * The census to compare the last one with. The middle of the growth is best, being clear of what
 * came before it. An earlier one does if memory rose since then by little more than the growth.
 */
static const struct census *baseline_census(const GArray *censuses, struct growth growth)
{
	const struct census *last = censuses_last(censuses), *best = NULL;
	double middle_s;

	if (!last || last->time_s <= growth.from_s)
		return NULL;
	middle_s = (growth.from_s + last->time_s) / 2;
	for (size_t i = 0; i + 1 < censuses->len; i++) {
		const struct census *census = census_at(censuses, i);
		int64_t rise = census_total(last) - census_total(census);
		double expected =
			growth.bytes_per_s * (last->time_s - MAX(census->time_s, growth.from_s));

		if (rise + last->own_bytes - census->own_bytes < MIN_RSS_GROWTH_BYTES / 2 ||
		    (census->time_s < growth.from_s && (double)rise > 1.5 * expected + MIB))
			continue;
		if (!best || fabs(census->time_s - middle_s) < fabs(best->time_s - middle_s))
			best = census;
	}
	return best;
}

enum attribution censuses_attribute(const GArray *censuses, struct growth memory, enum cause *cause,
				    struct growth *row)
{
	const struct census *from = baseline_census(censuses, memory),
			    *to = censuses_last(censuses);

	if (!memory.bytes)
		return NOTHING_GROWS;
	if (!from)
		return SOMETHING_GROWS;
	/* What grew is ours. */
	if (census_total(to) - census_total(from) < MIN(to->own_bytes - from->own_bytes, MIB))
		return NOTHING_GROWS;
	*row = (struct growth){ .from_s = from->time_s, .span_s = to->time_s - from->time_s };
	for (size_t i = 0; i < CAUSE_COUNT; i++) {
		if (to->rows[i] - from->rows[i] > row->bytes) {
			row->bytes = to->rows[i] - from->rows[i];
			*cause = i;
		}
	}
	row->bytes_per_s = (double)row->bytes / row->span_s;
	return row->bytes > MAX(0, to->unsplit_bytes - from->unsplit_bytes) ? ROW_GROWS
									    : SOMETHING_GROWS;
}

int64_t censuses_own_growth_bytes(const GArray *censuses, double from_s)
{
	size_t first;

	if (!censuses)
		return 0;
	for (first = censuses->len - 1; first > 0; first--) {
		if (census_at(censuses, first)->time_s <= from_s)
			break;
	}
	return MAX(0, censuses_last(censuses)->own_bytes - census_at(censuses, first)->own_bytes);
}
