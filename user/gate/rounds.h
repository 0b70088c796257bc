/*
 * rounds: how many rounds of --load to run. If --max-growth would fail after the planned ones, more
 * are run to tell a leak from a warm-up. For the loop's thread.
 */
#ifndef ACCOUNTD_GATE_ROUNDS_H
#define ACCOUNTD_GATE_ROUNDS_H

#include "gate/run.h"

struct rounds {
	int64_t planned, due, done;
	struct growth_check first, latest; /* as of the planned rounds, and of the last doubling */
	/* Calls of the allocator by the whole tree: so far, and in the later half of the rounds. */
	uint64_t calls, planned_calls, later_calls;
};

struct rounds rounds_plan(int64_t planned);

/* A round is over, and the run is paused. Returns whether another is due. */
bool rounds_next(struct rounds *rounds, struct gate_run *run, uint64_t calls);

/* Whether the planned rounds are done, and some further ones are not. */
bool rounds_are_confirming(const struct rounds *rounds);

/* Says what further rounds were run. The reason is why they were cut short, if they were. */
void rounds_report(const struct rounds *rounds, const char *reason, struct gate_result *result);

#endif
