/*
 * trend: tells a slope from a step and from noise, in one figure taken at several sizes. Pure
 * functions.
 */
#ifndef ACCOUNTD_GATE_TREND_H
#define ACCOUNTD_GATE_TREND_H

#include <stdbool.h>

/* A rise has kept its pace if its last rate is this share of the earlier one. */
#define TREND_STEADY_SHARE 0.7

/* A rise under this may be a cache or a free list that is filling. */
#define TREND_SMALL_GAIN_BYTES (64.0 * 1024)

/* A leak this large is not given more work just to be surer. */
#define TREND_LARGE_GAIN_BYTES (256.0 * 1024 * 1024)

/* The user's last two sizes, and then twice, four times and at least eight times the last. */
enum { TREND_MAX_POINTS = 5 };

struct trend_points {
	unsigned count; /* at least 3 */
	double sizes[TREND_MAX_POINTS];
	double bytes[TREND_MAX_POINTS];
	double blocks[TREND_MAX_POINTS]; /* all 0 if they are not known */
	double noise_bytes;		 /* how far two runs of one size differed */
};

enum trend_kind {
	TREND_FLAT,   /* it did not rise to the last size */
	TREND_STEP,   /* it rose to the last size only, and in a few blocks */
	TREND_OPEN,   /* it may be a slope, or be levelling off: a further size would tell */
	TREND_CLIMBS, /* it keeps rising, but unevenly or within the noise */
	TREND_SLOPE,
	TREND_LINE, /* a slope whose last three rates are much the same */
	TREND_KINDS,
};

struct trend {
	enum trend_kind kind;
	double rate; /* bytes an iteration: the lower of the last and of the earlier ones */
};

/* With is_quiet, an even rise by many blocks is a slope at three sizes. Any other takes four. */
struct trend trend_of(const struct trend_points *points, bool is_quiet);

/* Whether the last so many rates are much the same. */
bool trend_is_even(const struct trend_points *points, unsigned rates);

/* From the point before this one. */
static inline double trend_gain(const struct trend_points *points, unsigned index)
{
	return points->bytes[index] - points->bytes[index - 1];
}

static inline double trend_span(const struct trend_points *points, unsigned index)
{
	return points->sizes[index] - points->sizes[index - 1];
}

#endif
