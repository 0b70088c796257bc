/*
 * Each further size is twice the one before, so a leak gains twice as much each time:
 *
 *     n               1,000   2,000   4,000   8,000
 *     a leak             40      80     160     320     a slope
 *     a doubling vector  32      64     128     256     a slope
 *     a table's resize   32      64      64      64     flat
 *     a JIT's warm-up    40      60      75      80     open: the gains shrink
 */
#include "gate/trend.h"

#include <math.h>

enum { MANY_BLOCKS = 8, SURE_RISES = 3 };

/* The last rate, as a share of the earlier one. A logarithm gives 0.4, and a slope 1. */
#define EVEN_SHARE 0.9
#define CLIMBING_SHARE 0.5

/* How many times in a row, up to the last size, it rose by more than this. */
static unsigned count_rises(const struct trend_points *points, double least_bytes)
{
	unsigned rises = 0;

	while (rises + 1 < points->count &&
	       trend_gain(points, points->count - 1 - rises) > least_bytes)
		rises++;
	return rises;
}

static double rate_between(const struct trend_points *points, unsigned from, unsigned to)
{
	return (points->bytes[to] - points->bytes[from]) /
	       (points->sizes[to] - points->sizes[from]);
}

bool trend_is_even(const struct trend_points *points, unsigned rates)
{
	double lowest = INFINITY, highest = 0;

	for (unsigned i = points->count - rates; i < points->count; i++) {
		lowest = fmin(lowest, rate_between(points, i - 1, i));
		highest = fmax(highest, rate_between(points, i - 1, i));
	}
	return lowest >= EVEN_SHARE * highest;
}

static bool gained_many_blocks(const struct trend_points *points, unsigned index)
{
	return points->blocks[index] - points->blocks[index - 1] >= MANY_BLOCKS;
}

struct trend trend_of(const struct trend_points *points, bool is_quiet)
{
	unsigned last = points->count - 1, rises = count_rises(points, 0);
	unsigned sure_rises = count_rises(points, 2 * points->noise_bytes);
	double rate = rate_between(points, last - 1, last);

	if (!rises)
		return (struct trend){ TREND_FLAT, 0 };
	if (rises == 1)
		return (struct trend){ gained_many_blocks(points, last) ? TREND_OPEN : TREND_STEP,
				       rate };

	double earlier =
		rate_between(points, last - (rises < SURE_RISES ? 2 : SURE_RISES), last - 1);
	double lower = fmin(rate, earlier);

	if (sure_rises >= SURE_RISES && rate >= TREND_STEADY_SHARE * earlier)
		return (struct trend){ trend_is_even(points, SURE_RISES) ? TREND_LINE : TREND_SLOPE,
				       lower };
	if (sure_rises >= 2 && is_quiet && trend_is_even(points, 2) &&
	    gained_many_blocks(points, last) && gained_many_blocks(points, last - 1))
		return (struct trend){ TREND_SLOPE, lower };
	if (rises >= SURE_RISES && rate >= CLIMBING_SHARE * earlier)
		return (struct trend){ TREND_CLIMBS, lower };
	return (struct trend){ TREND_OPEN, rate };
}
