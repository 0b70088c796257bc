/* The corpus of shapes on which every user of model/growth.h is tested. */
#ifndef ACCOUNTD_TESTS_SHAPES_H
#define ACCOUNTD_TESTS_SHAPES_H

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum shape { STEADY, LATE, STEPS, WARM_UP, SAWTOOTH, SLOW_CYCLE, SHAPE_COUNT };

static const char *const shape_names[SHAPE_COUNT] = { "steady",	 "late",     "steps",
						      "warm-up", "sawtooth", "slow-cycle" };

/* Every leak runs at this many bytes for each whole run. Noise is up to NOISE_BYTES. */
enum { MIB = 1 << 20, LEAK_BYTES = 48 * MIB, NOISE_BYTES = MIB / 8 };

static inline enum shape shape_named(const char *name)
{
	for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
		if (!strcmp(name, shape_names[shape]))
			return shape;
	}
	abort();
}

/* The bytes that are live when this part of the run, from 0 to 1, has passed. */
static inline double shape_bytes(enum shape shape, bool leaks, double part, unsigned *seed)
{
	double leaked = part, bounded_mib = 0;

	if (shape == LATE) /* flat, and then a leak for the last fifth, or else one step */
		leaked = fmax(0, part - 0.8), bounded_mib = !leaks && part > 0.8 ? 10 : 0;
	else if (shape == STEPS) /* a leak in twelve lumps, or else one step */
		leaked = floor(part * 12) / 12, bounded_mib = !leaks && part > 0.5 ? 24 : 0;
	else if (shape == WARM_UP)
		bounded_mib = 40 * fmin(part / 0.2, 1);
	else if (shape == SAWTOOTH) /* it ends near the top of a tooth */
		bounded_mib = 60 * fmod(part * 7.9, 1);
	else if (shape == SLOW_CYCLE) /* it ends on the way up */
		bounded_mib = 4 * (1 - cos(2 * M_PI * 2.4 * part));
	return (4 + bounded_mib) * MIB + (leaks ? leaked * LEAK_BYTES : 0) +
	       rand_r(seed) % NOISE_BYTES;
}

#endif
