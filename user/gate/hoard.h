/*
 * hoard: growth that the stacks show where the balance alone has no clear trend, as under tall or
 * irregular teeth, or when a buffer doubles. For the loop's thread.
 */
#ifndef ACCOUNTD_GATE_HOARD_H
#define ACCOUNTD_GATE_HOARD_H

#include "gate/inventory.h"
#include "model/growth.h"

/* All zero is none. */
struct hoard {
	/* What stacks that free nothing gain in the span, at its slowest quarter's pace. */
	double kept_bytes;
	/* The largest block that has been enlarged again and again, and lately. */
	int64_t enlarged_bytes;
};

/* Whether a stack counts, has allocated since the warm-up, and has freed next to nothing. */
bool hoard_frees_nothing(const struct inventory *inventory, const struct profile_stack *stack);

/* The span is that of the series' points from first on, whose times are those of the clock. */
struct hoard hoard_of(const struct inventory *inventory, const struct series *balance,
		      size_t first);

/*
 * The hoard's growth along the judged series, if that rose with it by more than the query allows.
 * It is GROWTH_ONGOING for stacks that free nothing, and GROWTH_UNEVEN for a buffer.
 */
struct growth hoard_growth(const struct hoard *hoard, const struct series *judged,
			   struct growth_query query);

#endif
