/* sharing: how much of a process's resident memory is its own. For a job. */
#ifndef ACCOUNTD_TARGET_SHARING_H
#define ACCOUNTD_TARGET_SHARING_H

#include "base/job.h"
#include "model/reading.h"
#include "target/target.h"

/* Both return 0 or a negative errno, and leave time_s alone. The job may be NULL. */
int sharing_read(const struct target *target, const struct job *job, struct sharing *sharing);

/* The way in which sharing_read() estimates a large process. */
int sharing_estimate(const struct target *target, const struct job *job, struct sharing *sharing);

#endif
