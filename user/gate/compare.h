/* compare: the checks that set one footprint against another. For the loop's thread. */
#ifndef ACCOUNTD_GATE_COMPARE_H
#define ACCOUNTD_GATE_COMPARE_H

#include "gate/footprint.h"

/* The footprints are of the last two of checks->sizes. */
void compare_sizes(struct gate_result *result, const struct checks *checks, GTree *smaller,
		   GTree *larger);

void compare_with_baseline(struct gate_result *result, const struct checks *checks, GTree *baseline,
			   GTree *footprint);

#endif
