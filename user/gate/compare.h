/* compare: the checks that set one footprint against another. For the loop's thread. */
#ifndef ACCOUNTD_GATE_COMPARE_H
#define ACCOUNTD_GATE_COMPARE_H

#include "gate/baseline.h"

extern const char *const holding_names[HOLDINGS]; /* "at exit" */

/* How much more may be held after so many more iterations, which are 0 against a baseline. */
int64_t compare_allowance(const struct checks *checks, double iterations, int64_t before_bytes);

/* What a peak is allowed on top of that. */
int64_t compare_peak_allowance(const struct measure *after, bool is_scaled);

/*
 * The footprints are of the last two of checks->sizes. Returns true if a pass is in doubt, because
 * some stacks grew in proportion to the size although the total did not.
 */
bool compare_sizes(struct gate_result *result, const struct checks *checks, GTree *smaller,
		   GTree *larger);

void compare_with_baseline(struct gate_result *result, const struct checks *checks,
			   const struct baseline *baseline, GTree *footprint);

#endif
