/*
 * series: the history of one figure, in bounded memory. One thread uses a series at a time.
 *
 * When it is full, neighbouring points merge in pairs and keep their extremes, so it spans the
 * whole run, or the last max_span_s of it.
 */
#ifndef ACCOUNTD_SERIES_H
#define ACCOUNTD_SERIES_H

#include "model/figure.h"

struct series_point {
	double time_s; /* of the first reading in it */
	int64_t low;
	int64_t high;
};

struct series {
	struct series_point *points;
	size_t count;
	size_t capacity;
	double width_s; /* of a point */
	double max_span_s;
};

void series_init(struct series *series, size_t capacity, double max_span_s);
void series_clear(struct series *series); /* frees the points; the series can be used again */
void series_add(struct series *series, double time_s, figure value); /* skips an absent one */

/* The Theil-Sen slope of the lows from from_s on, per second. False with under three points. */
bool series_slope(const struct series *series, double from_s, double *slope);

#endif
