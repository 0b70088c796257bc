/*
 * scan_slot: the one walk of a process's memory that a source has under way, and the last one that
 * the collector waits for when it leaves. For the loop's thread; all zero is an empty slot.
 */
#ifndef ACCOUNTD_SCAN_SLOT_H
#define ACCOUNTD_SCAN_SLOT_H

#include "base/job.h"
#include "model/process.h"

struct scan_slot {
	struct job *job; /* or NULL; the source takes it out when it has a result */
	enum job_pace pace;
	bool finishing;
	bool last_wanted;
};

/* Starts a job on QUEUE_SCAN, in place of any that is under way. */
void scan_slot_start(struct scan_slot *slot, enum job_pace pace,
		     void (*work)(void *data, const struct job *job), void *data,
		     void (*destroy)(void *data));

/* Whether a job is under way that does not wait for the lane's pace. */
bool scan_slot_is_hurrying(const struct scan_slot *slot);

/* For a source's finish(): whether it must now start a last job. Only the first call decides. */
bool scan_slot_needs_last(struct scan_slot *slot, const struct process *process, bool wanted);

/* Whether the last job, if one was wanted, has been taken out. */
bool scan_slot_is_finished(const struct scan_slot *slot);

#endif
