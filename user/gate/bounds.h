/* bounds: the range within which the true value of a figure lies. Pure functions. */
#ifndef ACCOUNTD_GATE_BOUNDS_H
#define ACCOUNTD_GATE_BOUNDS_H

#include <glib.h>

#include "model/figure.h"

/* low <= best <= high, or all three are absent. */
struct bounds {
	figure low, best, high;
};

#define BOUNDS_ABSENT ((struct bounds){ FIGURE_ABSENT, FIGURE_ABSENT, FIGURE_ABSENT })

/* In rising order of weight. */
enum bounds_outcome { BOUNDS_WITHIN, BOUNDS_UNCLEAR, BOUNDS_OVER };

static inline enum bounds_outcome bounds_compare(struct bounds bounds, int64_t limit)
{
	return bounds.low > limit    ? BOUNDS_OVER
	       : bounds.high > limit ? BOUNDS_UNCLEAR
				     : BOUNDS_WITHIN;
}

static inline struct bounds bounds_around(figure best, int64_t error)
{
	return figure_known(best) ? (struct bounds){ best - error, best, best + error }
				  : BOUNDS_ABSENT;
}

/* Of the greater of two values. */
static inline struct bounds bounds_max(struct bounds a, struct bounds b)
{
	return (struct bounds){ MAX(a.low, b.low), MAX(a.best, b.best), MAX(a.high, b.high) };
}

static inline struct bounds bounds_minus(struct bounds a, figure bytes)
{
	return (struct bounds){ figure_minus(a.low, bytes), figure_minus(a.best, bytes),
				figure_minus(a.high, bytes) };
}

#endif
