/* scale: the --scale check, which runs the command again before it fails. For the loop's thread. */
#ifndef ACCOUNTD_GATE_SCALE_H
#define ACCOUNTD_GATE_SCALE_H

#include "gate/footprint.h"

/* Runs the command once more. Returns a reference to its footprint, or NULL after a note of why. */
typedef GTree *scale_runner(void *context, int64_t size);

/* The footprints are of the last two of checks->sizes. */
void scale_check(struct gate_result *result, const struct checks *checks, GTree *smaller,
		 GTree *larger, scale_runner *run, void *context);

#endif
