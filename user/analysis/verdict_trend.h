/* verdict_trend: what the history of one figure shows. Pure functions. */
#ifndef ACCOUNTD_VERDICT_TREND_H
#define ACCOUNTD_VERDICT_TREND_H

#include "model/series.h"

/* Less history than this shows nothing. */
#define TREND_MIN_SPAN_S 2.0

/* Growth that lasts until now. All zero where there is none. */
struct growth {
	double from_s;
	double span_s;
	int64_t bytes;
	double bytes_per_s;
};

/* The longest stretch in which the floor kept rising, by min_bytes and that share of itself. */
struct growth trend_growth(const struct series *series, int64_t min_bytes, double min_share);

/* How a figure moved lately. */
struct swing {
	int64_t low;
	int64_t high;
	int64_t first, last;   /* the floors at its two ends */
	int64_t rebound_bytes; /* the most by which it fell and then rose again */
};

/* Over the last span_s, and the point before it. The series must have a point. */
struct swing trend_swing(const struct series *series, double span_s);

/* Whether the series has the points and the span for trend_growth() to find anything. */
bool trend_has_evidence(const struct series *series);

#endif
