/* slope: judges a rise under --scale over further runs, stack by stack. For the loop's thread. */
#ifndef ACCOUNTD_GATE_SLOPE_H
#define ACCOUNTD_GATE_SLOPE_H

#include "gate/footprint.h"
#include "gate/trend.h"

struct scale_runs {
	unsigned count;
	int64_t sizes[TREND_MAX_POINTS];
	GTree *footprints[TREND_MAX_POINTS];
	GTree *repeat; /* another run of sizes[1] */
};

/*
 * Adds the findings of --scale and returns 0; or, unless this is the last chance, returns a further
 * size that is needed. There must be at least three sizes.
 */
int64_t slope_judge(struct gate_result *result, const struct checks *checks,
		    const struct scale_runs *runs, bool last_chance);

#endif
