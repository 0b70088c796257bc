/*
 * trend: how fast the floor of a balance rises, apart from what is no leak: sawtooth, noise, one
 * step, and the fall at shutdown. docs/reference/verdict.md gives the rules. A pure function.
 */
#ifndef ACCOUNTD_GATE_TREND_H
#define ACCOUNTD_GATE_TREND_H

#include <stdbool.h>
#include <stddef.h>

enum { TREND_MIN_POINTS = 4 };

struct trend_point {
	double x; /* a time or an iteration; it rises strictly */
	double bytes;
};

/*
 * Bytes per unit of x, never negative. It needs TREND_MIN_POINTS. Timed points are readings, which
 * fall anywhere in the program's cycle, as marks do not.
 */
double trend_rate(const struct trend_point *points, size_t count, bool timed);

#endif
