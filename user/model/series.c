#include "model/series.h"

#include <glib.h>
#include <string.h>

/* A forged segment can hold any figure; within this bound, differences cannot overflow. */
#define LARGEST_BYTES (INT64_C(1) << 60)

void series_init(struct series *series, size_t capacity, double max_span_s)
{
	*series = (struct series){ .capacity = capacity, .max_span_s = max_span_s };
}

void series_clear(struct series *series)
{
	g_free(series->points);
	series_init(series, series->capacity, series->max_span_s);
}

static void widen(struct series_point *point, int64_t low, int64_t high)
{
	point->low = MIN(point->low, low);
	point->high = MAX(point->high, high);
}

static void make_room(struct series *series)
{
	struct series_point *points = series->points;
	double span_s = series_span_s(series);

	if (span_s >= series->max_span_s) {
		memmove(points, points + 1, --series->count * sizeof(*points));
		return;
	}
	for (size_t i = 0; i < series->count; i++) {
		if (i % 2 == 0)
			points[i / 2] = points[i];
		else
			widen(&points[i / 2], points[i].low, points[i].high);
	}
	series->count = (series->count + 1) / 2;
	/* A little under the spacing, so that jitter cannot add a reading to every point. */
	series->width_s = 0.9 * span_s / (double)series->count;
}

void series_add(struct series *series, double time_s, figure value)
{
	if (!figure_known(value))
		return;
	if (series->count && time_s < series->points[series->count - 1].time_s + series->width_s) {
		widen(&series->points[series->count - 1], value, value);
		return;
	}
	if (series->count == series->capacity)
		make_room(series);
	else if (!(series->count &
		   (series->count - 1))) /* the array doubles at each power of two */
		series->points =
			g_renew(struct series_point, series->points, MAX(1, 2 * series->count));
	series->points[series->count++] = (struct series_point){ time_s, value, value };
}

double series_span_s(const struct series *series)
{
	return series->count ? series->points[series->count - 1].time_s - series->points[0].time_s
			     : 0;
}

struct swing series_swing(const struct series *series, double span_s)
{
	if (!series->count)
		return (struct swing){ 0 };

	const struct series_point *last = &series->points[series->count - 1], *first = last;
	struct swing swing = { .low = LARGEST_BYTES, .high = -LARGEST_BYTES };
	int64_t trough = LARGEST_BYTES, fall = 0;

	while (first > series->points && last->time_s - first->time_s < span_s)
		first--;
	for (const struct series_point *point = first; point <= last; point++) {
		int64_t low = CLAMP(point->low, -LARGEST_BYTES, LARGEST_BYTES);
		int64_t high = CLAMP(point->high, -LARGEST_BYTES, LARGEST_BYTES);

		swing.rebound_bytes = MAX(swing.rebound_bytes, MIN(fall, high - trough));
		if (swing.high - low > fall) {
			fall = swing.high - low;
			trough = low;
		}
		swing.first = point == first ? low : swing.first;
		swing.last = low;
		swing.low = MIN(swing.low, low);
		swing.high = MAX(swing.high, high);
	}
	return swing;
}
