/*
 * python_tuples: whether a rise under --scale could be CPython's free list of tuples, which
 * `tuple(generator)` fills without drawing on it. Pure functions.
 */
#ifndef ACCOUNTD_GATE_PYTHON_TUPLES_H
#define ACCOUNTD_GATE_PYTHON_TUPLES_H

#include <stdint.h>

/* The length of each list, and the largest tuple that they keep. */
enum { PYTHON_KEPT_BLOCKS = 2000, PYTHON_KEPT_BYTES = 208 };

/* What some stacks gained between the last two sizes. */
struct rise {
	double bytes, blocks;
	double span, last_size;
};

/* The size at which a list would be full, if that lies ahead and the rise could be one; else 0. */
double python_tuples_fill_at(struct rise rise);

/*
 * A multiple of the user's largest size that tells such a list from a leak; or 0 if the rise is no
 * such list, or if that run would take too long.
 */
int64_t python_tuples_size_past(struct rise rise, double users_size);

#endif
