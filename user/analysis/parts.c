#include "analysis/parts.h"

#include <math.h>

enum { KEPT_CENSUSES = 32, LEAST_BLOCK_BYTES = 16 };

static const struct census *census_at(const GArray *censuses, size_t index)
{
	return &g_array_index(censuses, struct census, index);
}

const struct census *censuses_last(const GArray *censuses)
{
	return censuses ? census_at(censuses, censuses->len - 1) : NULL;
}

const struct census *censuses_at(const GArray *censuses, double time_s)
{
	size_t index = censuses->len - 1;

	while (index > 0 && census_at(censuses, index)->time_s > time_s)
		index--;
	return census_at(censuses, index);
}

int64_t census_total(const struct census *census)
{
	int64_t total = 0;

	for (size_t i = 0; i < PART_COUNT; i++)
		total += census->parts[i];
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

/* Moves as many of the bytes as the first part has, and returns the rest. */
static int64_t move(struct census *census, enum part from, enum part to, figure bytes)
{
	int64_t wanted = MAX(bytes, 0), moved = MIN(wanted, MAX(census->parts[from], 0));

	census->parts[from] -= moved;
	census->parts[to] += moved;
	return wanted - moved;
}

/* Less what they gave back lazily. */
static int64_t regions_bytes(const struct ledger *ledger, enum ledger_region_kind kind)
{
	int64_t bytes = 0;

	for (size_t i = 0; i < ledger->regions->len; i++) {
		const struct ledger_region *region =
			&g_array_index(ledger->regions, struct ledger_region, i);

		if (region->kind == kind)
			bytes += region->bytes - figure_or_zero(region->lazy_free_bytes);
	}
	return bytes;
}

static int64_t unlike_heap_bytes(const struct ledger *ledger)
{
	int64_t bytes = 0;

	for (size_t i = 0; i < ledger->regions->len; i++) {
		const struct ledger_region *region =
			&g_array_index(ledger->regions, struct ledger_region, i);

		if (ledger_region_is_guarded(region) || ledger_region_is_static(region))
			bytes += region->bytes - figure_or_zero(region->lazy_free_bytes);
	}
	return bytes;
}

/* Where slack was not split, rounding is taken at the most that size classes usually cost. */
static int64_t pinned_bytes(const struct ledger *ledger)
{
	int64_t rounding = figure_or_zero(ledger->live_bytes) / 4;

	if (figure_known(ledger->pinned_bytes))
		return ledger->pinned_bytes;
	for (size_t i = 0; i < ledger->classes->len; i++)
		rounding += LEAST_BLOCK_BYTES *
			    g_array_index(ledger->classes, struct ledger_class, i).blocks;
	return figure_or_zero(ledger->slack_bytes) - rounding;
}

static void split_heap(struct census *census, const struct ledger *ledger)
{
	move(census, PART_LIVE, PART_PINNED, pinned_bytes(ledger));
	move(census, PART_UNSPLIT, PART_RETAINED, ledger->inferred_retained_bytes);
	/* The shim sees a block freed when it enters a thread's cache. The heap reader does not. */
	if (g_str_equal(ledger->source, "heap"))
		move(census, PART_LIVE, PART_CACHED, ledger->thread_cache_bytes);
	else
		move(census, PART_RETAINED, PART_CACHED,
		     move(census, PART_PINNED, PART_CACHED, ledger->thread_cache_bytes));
}

static void split_rest(struct census *census, const struct ledger *ledger)
{
	enum part rest = figure_known(ledger->other_anon_bytes) ? PART_MAPPED : PART_UNSPLIT;
	int64_t lazy_retained = figure_or_zero(ledger->lazy_retained_bytes);
	int64_t live_waste = figure_or_zero(ledger->huge_waste_live_bytes);

	move(census, rest, PART_STACKS, ledger->stack_bytes);
	move(census, rest, PART_RUNTIME, regions_bytes(ledger, LEDGER_RUNTIME));
	move(census, PART_RETAINED, PART_LAZY,
	     lazy_retained + move(census, rest, PART_LAZY,
				  figure_or_zero(ledger->lazy_free_bytes) - lazy_retained));
	move(census, PART_LIVE, PART_HUGE, live_waste);
	move(census, PART_STACKS, PART_HUGE,
	     move(census, rest, PART_HUGE, figure_or_zero(ledger->huge_waste_bytes) - live_waste));
	/* With no heap found at all, any anonymous mapping may be one. */
	if (rest == PART_UNSPLIT && figure_known(ledger->live_bytes))
		move(census, rest, PART_MAPPED, regions_bytes(ledger, LEDGER_ANONYMOUS));
	else if (rest == PART_UNSPLIT)
		move(census, rest, PART_MAPPED, unlike_heap_bytes(ledger));
}

static struct census census_of(const struct ledger *ledger)
{
	int64_t heap_swapped = figure_or_zero(ledger->heap_swapped_bytes);
	struct census census = {
		.time_s = ledger->time_s,
		.parts[PART_LIVE] =
			figure_or_zero(ledger->live_bytes) + figure_or_zero(ledger->slack_bytes),
		.parts[PART_RETAINED] = figure_or_zero(ledger->retained_bytes),
		.parts[PART_MAPPED] = figure_or_zero(ledger->other_anon_bytes),
		.parts[PART_SHARED] = figure_or_zero(ledger->shmem_bytes),
		.parts[PART_SWAPPED] = figure_or_zero(ledger->swapped_bytes),
		.parts[PART_UNSPLIT] = figure_or_zero(ledger_unsplit_bytes(ledger)),
		.own_bytes = figure_or_zero(ledger->own_bytes),
		.untouched_bytes = MAX(0, figure_or_zero(ledger->untouched_bytes) - heap_swapped),
		.heap_swapped_bytes = heap_swapped,
		.largest_block_bytes = figure_or_zero(ledger->largest_block_bytes),
		.largest_block_resident_bytes =
			figure_or_zero(ledger->largest_block_resident_bytes),
	};

	split_heap(&census, ledger);
	split_rest(&census, ledger);
	return census;
}

bool censuses_note(GArray **censuses, const struct ledger *ledger)
{
	struct census census;

	if (!ledger || (*censuses && ledger->time_s <= censuses_last(*censuses)->time_s))
		return false;
	census = census_of(ledger);
	if (!*censuses)
		*censuses = g_array_new(FALSE, FALSE, sizeof(census));
	g_array_append_val(*censuses, census);
	if ((*censuses)->len > KEPT_CENSUSES)
		thin_censuses(*censuses, census.time_s);
	return true;
}

struct growth censuses_growth(const GArray *censuses, enum part part)
{
	struct series_point points[KEPT_CENSUSES];
	struct series series = { .points = points, .count = censuses ? censuses->len : 0 };
	int64_t least = INT64_MAX;

	for (size_t i = 0; i < series.count; i++) {
		int64_t bytes = census_at(censuses, i)->parts[part];

		points[i] = (struct series_point){ census_at(censuses, i)->time_s, bytes, bytes };
		least = MIN(least, bytes);
	}
	/* Most parts stand still, which is far cheaper to see than to measure. */
	if (!series.count || points[series.count - 1].low - least < MIN_GROWTH_BYTES)
		return (struct growth){ .state = GROWTH_NONE };
	return growth_ongoing(&series, (struct growth_query){ .min_span_s = VERDICT_MIN_SPAN_S,
							      .min_bytes = MIN_GROWTH_BYTES,
							      .min_share = 0.01,
							      .sparse = true });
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

		if (rise + last->own_bytes - census->own_bytes < MIN_GROWTH_BYTES / 2 ||
		    (census->time_s < growth.from_s && (double)rise > 1.5 * expected + MIB))
			continue;
		if (!best || fabs(census->time_s - middle_s) < fabs(best->time_s - middle_s))
			best = census;
	}
	return best;
}

/* Whether a part rose early since a census and then all but stopped, as a cache that is full. */
static bool has_levelled(const GArray *censuses, const struct census *from, enum part part)
{
	const struct census *to = censuses_last(censuses),
			    *middle = censuses_at(censuses, (from->time_s + to->time_s) / 2);
	double rate = (double)(to->parts[part] - from->parts[part]) / (to->time_s - from->time_s);

	return (double)(to->parts[part] - middle->parts[part]) <
	       rate * (to->time_s - middle->time_s) / 3;
}

bool censuses_attribute(const GArray *censuses, struct growth memory, enum part *part,
			struct growth *growth)
{
	const struct census *from = baseline_census(censuses, memory),
			    *to = censuses_last(censuses);
	int64_t most = 0;

	*part = PART_UNSPLIT;
	*growth = memory;
	if (!from)
		return true;
	if (census_total(to) - census_total(from) < MIN(to->own_bytes - from->own_bytes, MIB))
		return false;
	for (size_t i = 0; i < PART_COUNT; i++) {
		if (to->parts[i] - from->parts[i] > most) {
			most = to->parts[i] - from->parts[i];
			*part = i;
		}
	}
	if (has_levelled(censuses, from, *part)) {
		*growth = (struct growth){ .state = GROWTH_NONE };
	} else if (*part != PART_UNSPLIT) {
		double span_s = to->time_s - from->time_s;

		*growth = (struct growth){ GROWTH_ONGOING, from->time_s, span_s, most,
					   .bytes_per_s = (double)most / span_s };
	}
	return true;
}

int64_t censuses_own_growth_bytes(const GArray *censuses, double from_s)
{
	if (!censuses)
		return 0;
	return MAX(0,
		   censuses_last(censuses)->own_bytes - censuses_at(censuses, from_s)->own_bytes);
}
