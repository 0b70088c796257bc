/* outcome: adds up the audit windows of one process into its audit result. Not locked. */
#ifndef ACCOUNTD_OUTCOME_H
#define ACCOUNTD_OUTCOME_H

#include "model/process.h"
#include "sources/probes/window.h"

const char *outcome_mismatch_remedy(const struct process *process);

struct outcome {
	int64_t windows; /* in which calls were compared */
	int64_t mismatched_windows;
	int64_t empty_windows;
	int64_t inconclusive_windows; /* in which the probes, not the shim, missed calls */
	int64_t shim_calls;
	int64_t probe_calls;
	int64_t bypassed_calls;
	GArray *callers;
	char *obstacle; /* why the last window could not be opened, or NULL */
	bool had_unseen_calls;
	bool published;
};

void outcome_init(struct outcome *outcome);
void outcome_clear(struct outcome *outcome);

void outcome_add(struct outcome *outcome, const struct wire_comparison *comparison);
void outcome_set_obstacle(struct outcome *outcome, const char *obstacle);

/* Names the callers that bypassed the shim. It is slow, so it drops the lock, if any, meanwhile. */
void outcome_name_callers(struct outcome *outcome, const struct target *target, GMutex *lock);

/* Sets the process's audit, and warns of a mismatch. */
void outcome_publish(struct outcome *outcome, struct process *process);

#endif
