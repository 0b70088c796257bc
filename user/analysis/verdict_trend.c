#include "analysis/verdict_trend.h"

#include <glib.h>

/* A stretch is judged in this many parts, each of which must stand above the one before. */
enum { PARTS = 4 };

/* A forged page can hold any figure; within this bound, differences cannot overflow. */
#define LARGEST_BYTES (INT64_C(1) << 60)

static struct swing swing_of(const struct series *series, size_t first, size_t past)
{
	struct swing swing = { .low = LARGEST_BYTES, .high = -LARGEST_BYTES };
	int64_t trough = LARGEST_BYTES, fall = 0;

	for (size_t i = first; i < past; i++) {
		int64_t low = CLAMP(series->points[i].low, -LARGEST_BYTES, LARGEST_BYTES);
		int64_t high = CLAMP(series->points[i].high, -LARGEST_BYTES, LARGEST_BYTES);

		swing.rebound_bytes = MAX(swing.rebound_bytes, MIN(fall, high - trough));
		if (swing.high - low > fall) {
			fall = swing.high - low;
			trough = low;
		}
		swing.first = i == first ? low : swing.first;
		swing.last = low;
		swing.low = MIN(swing.low, low);
		swing.high = MAX(swing.high, high);
	}
	return swing;
}

static double time_between(const struct series *series, size_t first, size_t last)
{
	return series->points[last].time_s - series->points[first].time_s;
}

static struct growth growth_from(const struct series *series, size_t first, int64_t min_bytes,
				 double min_share)
{
	size_t count = series->count - first;
	struct growth none = { 0 }, growth = { .from_s = series->points[first].time_s };
	struct swing parts[PARTS], *last = &parts[PARTS - 1];
	int64_t rise;

	for (size_t i = 0; i < PARTS; i++)
		parts[i] = swing_of(series, first + count * i / PARTS,
				    first + count * (i + 1) / PARTS);
	rise = last->low - parts[0].low;
	if (rise <= 0)
		return none;

	/* One jump is not growth: every step must be a quarter of the mean step, or more. */
	for (size_t i = 1; i < PARTS; i++) {
		if (parts[i].low - parts[i - 1].low < rise / (PARTS - 1) / 4)
			return none;
	}
	/* A floor is a part behind the time, so the tops say whether it still goes on. */
	if (last->high - parts[PARTS - 2].high < rise / (PARTS - 1) / 4 &&
	    last->high - last->low < rise / (PARTS - 1) / 4)
		return none;
	/* The rising edge of a sawtooth is short, and reaches no new height. */
	if (first > count / 2 && last->low <= swing_of(series, 0, first).high)
		return none;

	growth.span_s = time_between(series, first, series->count - 1);
	growth.bytes_per_s =
		(double)rise / time_between(series, first, first + count * (PARTS - 1) / PARTS);
	growth.bytes = (int64_t)MIN(growth.bytes_per_s * growth.span_s,
				    (double)(last->high - parts[0].low));
	growth.bytes_per_s = (double)growth.bytes / growth.span_s;
	return growth.bytes >= MAX(min_bytes, (int64_t)(min_share * (double)last->low)) ? growth
											: none;
}

bool trend_has_evidence(const struct series *series)
{
	return series->count >= PARTS &&
	       time_between(series, 0, series->count - 1) >= TREND_MIN_SPAN_S;
}

struct growth trend_growth(const struct series *series, int64_t min_bytes, double min_share)
{
	struct growth growth = { 0 };

	for (size_t count = series->count; count >= PARTS && !growth.bytes;
	     count -= MAX(1, count / 8)) {
		size_t first = series->count - count;

		if (time_between(series, first, series->count - 1) < TREND_MIN_SPAN_S)
			break;
		growth = growth_from(series, first, min_bytes, min_share);
	}
	return growth;
}

struct swing trend_swing(const struct series *series, double span_s)
{
	size_t last = series->count - 1, first = last;

	while (first > 0 && time_between(series, first, last) < span_s)
		first--;
	return swing_of(series, first, series->count);
}
