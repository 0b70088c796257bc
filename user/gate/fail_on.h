/* fail_on: what --fail-on makes of a list of findings. Pure functions. */
#ifndef ACCOUNTD_GATE_FAIL_ON_H
#define ACCOUNTD_GATE_FAIL_ON_H

#include "model/process.h"

/* A bit for each enum verdict_kind, and for each enum finding_cause. */
struct fail_on {
	unsigned verdicts, causes;
};

/* In rising order of what it matters to the gate. */
enum ruling_outcome { RULING_NONE, RULING_PASSES, RULING_FAILS };

struct ruling {
	enum ruling_outcome outcome;
	const char *name; /* static: the verdict or the cause */
	struct verdict verdict;
};

static inline bool fail_on_is_set(struct fail_on fail_on)
{
	return fail_on.verdicts || fail_on.causes;
}

/* False if the word is neither a failing verdict nor a cause. */
bool fail_on_add(struct fail_on *fail_on, const char *word);

/* The name of a cause that was asked for and that only a cgroup shows, or NULL. */
const char *fail_on_unseen_cause(struct fail_on fail_on);

/* Any finding that is named fails, and not only the first. Else the outcome is RULING_NONE. */
struct ruling fail_on_findings(struct fail_on fail_on, const GArray *findings);

/* A process passes only if what was named has been looked at. */
struct ruling fail_on_process(struct fail_on fail_on, const struct process *process);

#endif
