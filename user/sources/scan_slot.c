#include "sources/scan_slot.h"

void scan_slot_start(struct scan_slot *slot, enum job_pace pace,
		     void (*work)(void *data, const struct job *job), void *data,
		     void (*destroy)(void *data))
{
	job_close(slot->job);
	slot->job = job_start(QUEUE_SCAN, pace, work, data, destroy);
	slot->pace = pace;
}

bool scan_slot_is_hurrying(const struct scan_slot *slot)
{
	return slot->job && slot->pace == JOB_NOW;
}

bool scan_slot_needs_last(struct scan_slot *slot, const struct process *process, bool wanted)
{
	if (slot->finishing)
		return false;
	slot->finishing = true;
	/* A process that ended has no memory to walk. */
	slot->last_wanted = wanted && process->state == PROCESS_LEFT;
	return slot->last_wanted && !scan_slot_is_hurrying(slot);
}

bool scan_slot_is_finished(const struct scan_slot *slot)
{
	return !slot->last_wanted || !slot->job;
}
