/*
 * census: splits a running process's RSS into a ledger, from the shim's side table and the kernel's
 * page tables. It takes no lock in the target, and makes none of its pages resident.
 */
#ifndef ACCOUNTD_CENSUS_H
#define ACCOUNTD_CENSUS_H

#include "allocators/backend.h"
#include "base/job.h"
#include "shm/segment.h"

/*
 * Slow, and safe from any thread. Returns 0 or a negative errno: -ESRCH if the image is gone,
 * -ECANCELED if the job was, -ETIME if it took implausibly long, and -ENODATA if much of the
 * side table is in swap. `unread` is as unread_backend() gives it.
 */
int census_take(struct target *target, const struct segment *segment, const struct job *job,
		const struct backend *unread, struct ledger **ledger);

#endif
