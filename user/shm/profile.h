/* Sums a segment's samples by stack. Safe from any thread. */
#ifndef ACCOUNTD_SHM_PROFILE_H
#define ACCOUNTD_SHM_PROFILE_H

#include "base/job.h"
#include "model/profile.h"
#include "shm/segment.h"
#include "target/memory.h"

/*
 * Returns 0 or one of segment.h's errors. Blocks allocated after since_s count in recent_bytes.
 * With the memory of the segment's process, which may be NULL, it also counts resident_bytes.
 * It gives up when the job, which may be NULL, is cancelled.
 */
int segment_read_profile(const struct segment *segment, double since_s, struct memory *memory,
			 const struct job *job, struct profile **profile);

#endif
