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

double series_span_s(const struct series *series); /* from its first point to its last */

/* How a figure moved lately. */
struct swing {
	int64_t low, high;
	int64_t first, last;   /* the lows at its two ends */
	int64_t rebound_bytes; /* the most by which it fell and then rose again */
};

/* Over the last span_s, and the point before it. All zero for an empty series. */
struct swing series_swing(const struct series *series, double span_s);

#endif
