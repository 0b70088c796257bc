/*
 * segment_search: looks for the segment of a process that has handed over none, in a job.
 *
 * A segment can appear late: a linked shim or a forked child opens it at its first call. So the
 * search repeats, ever more rarely, and soon after the process's shared memory changes.
 */
#ifndef ACCOUNTD_COLLECTOR_SEGMENT_SEARCH_H
#define ACCOUNTD_COLLECTOR_SEGMENT_SEARCH_H

#include "base/periodic.h"
#include "model/process.h"

/* A zeroed one is new. */
struct segment_search {
	struct periodic periodic;
	int error; /* of the last search */
	double pause_s;
	figure shmem_bytes; /* at the last search */
};

/* Returns the segment once it is found, for the caller to keep. Never waits. */
struct segment *segment_search_poll(struct segment_search *search, const struct process *process);
void segment_search_reset(struct segment_search *search);

#endif
