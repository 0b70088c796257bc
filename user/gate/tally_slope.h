/* tally_slope: judges the rise of a tally (gate/tally.h) under --scale. For the loop's thread. */
#ifndef ACCOUNTD_GATE_TALLY_SLOPE_H
#define ACCOUNTD_GATE_TALLY_SLOPE_H

#include "gate/slope.h"

/*
 * Adds a finding for each tally that kept rising and returns true; or, unless this is
 * the last chance, returns false if a further size is needed. There must be at least two sizes.
 */
bool tally_slope_judge(struct gate_result *result, const struct checks *checks,
		       const struct scale_runs *runs, bool last_chance);

#endif
