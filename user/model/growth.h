/*
 * growth: whether the history of a figure shows growth, how fast, and whether it still goes on.
 * Pure functions. Readings, verdicts, reports, the gate and the alerts all take their answer here.
 *
 * Growth is a rise of the figure's floor. A sawtooth, a slow cycle, noise and a single step are not
 * growth. The names say bytes and seconds, but any count and any rising axis will do: the gate also
 * passes iterations. The figure must be absolute, since a net since attach rises whenever old
 * blocks are replaced.
 */
#ifndef ACCOUNTD_GROWTH_H
#define ACCOUNTD_GROWTH_H

#include "model/series.h"

enum { GROWTH_MIN_POINTS = 4 };

enum growth_state {
	GROWTH_UNKNOWN, /* the history is too short */
	GROWTH_NONE,
	GROWTH_LEVELLED, /* it grew, but not in the last quarter of the history */
	GROWTH_UNEVEN,	 /* it grew in a few lumps, the last too recent to call it levelled */
	GROWTH_ONGOING,
};

/* The figures are zero unless it grew. */
struct growth {
	enum growth_state state;
	double from_s;
	double span_s;
	int64_t bytes;
	double bytes_per_s;
	double error_bytes_per_s; /* how far parts of the span, or missed troughs, put that in doubt
				   */
};

/* What is too small to count, and how to read the history. A zeroed one counts any growth. */
struct growth_query {
	double min_span_s;
	int64_t min_bytes;
	double min_share; /* of the figure itself */
	double min_bytes_per_s;
	bool marked;   /* the points are marks, which unlike readings cannot miss a trough */
	bool sparse;   /* they become rarer, so that the last few can stand for much of the time */
	bool finished; /* the run is over, so a closing fall is its shutdown and is left out */
	bool falling;  /* measure a decline instead; its figures are positive too */
};

struct growth growth_measure(const struct series *series, struct growth_query query);

/* The same, but growth that is not GROWTH_ONGOING is GROWTH_NONE. */
struct growth growth_ongoing(const struct series *series, struct growth_query query);

/*
 * How much higher the floor of the last of so many windows is than that of the first, trend or not.
 * Of the query, only `finished` counts.
 */
struct growth growth_net(const struct series *series, struct growth_query query, size_t windows);

/* Whether, over the last span_s, a figure has moved by far less than this growth would move it. */
bool growth_has_ended(const struct series *series, struct growth growth, double span_s);

/* How often the figure has fallen by this much. Growth under fewer such teeth than this can hide.
 */
enum { GROWTH_TEETH_NEEDED = 5 };
unsigned growth_count_teeth(const struct series *series, int64_t height);

/* Roughly the fastest growth that can pass beneath any number of teeth, as readings miss troughs.
 */
double growth_hidden_bytes_per_s(const struct series *series);

#endif
