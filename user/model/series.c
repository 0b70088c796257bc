#include "model/series.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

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
	double span_s = points[series->count - 1].time_s - points[0].time_s;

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
	if (!series->points)
		series->points = g_new0(struct series_point, series->capacity);
	if (series->count && time_s < series->points[series->count - 1].time_s + series->width_s) {
		widen(&series->points[series->count - 1], value, value);
		return;
	}
	if (series->count == series->capacity)
		make_room(series);
	series->points[series->count++] = (struct series_point){ time_s, value, value };
}

/* Hoare's selection: linear on average, and quick when most values are equal, as when idle. */
static double median(double *values, ptrdiff_t count)
{
	ptrdiff_t middle = count / 2;

	for (ptrdiff_t first = 0, last = count - 1; first < last;) {
		double pivot = values[middle];
		ptrdiff_t up = first, down = last;

		while (up <= down) {
			while (values[up] < pivot)
				up++;
			while (values[down] > pivot)
				down--;
			if (up <= down) {
				double kept = values[up];

				values[up++] = values[down];
				values[down--] = kept;
			}
		}
		first = down < middle ? up : first;
		last = middle < up ? down : last;
	}
	return values[middle];
}

bool series_slope(const struct series *series, double from_s, double *slope)
{
	const struct series_point *points = series->points;
	size_t count = series->count;
	ptrdiff_t pairs = 0;

	for (; count && points->time_s < from_s; count--)
		points++;
	if (count < 3)
		return false;

	g_autofree double *slopes = g_new0(double, count *(count - 1) / 2);

	for (size_t i = 0; i < count; i++) {
		for (size_t j = i + 1; j < count; j++) {
			double apart_s = points[j].time_s - points[i].time_s;

			if (apart_s > 0)
				slopes[pairs++] =
					((double)points[j].low - (double)points[i].low) / apart_s;
		}
	}
	*slope = median(slopes, pairs);
	return pairs > 0;
}
