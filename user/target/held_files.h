/*
 * held_files: the files that may lie behind a cgroup's page cache and its shared memory. For a job.
 *
 * A page is charged to whichever cgroup touched it first, and the kernel does not say which that
 * was. So these are the likely files, and some may be charged elsewhere.
 */
#ifndef ACCOUNTD_TARGET_HELD_FILES_H
#define ACCOUNTD_TARGET_HELD_FILES_H

#include "base/job.h"
#include "model/charge.h"
#include "target/target.h"

/* Each appends to an array of struct charge_holder. The job may be NULL. */

/* The cached part of each file on a local disk that one of the targets has open. */
void held_files_in_cache(const GPtrArray *targets, const struct job *job, GArray *holders);

/* The files, by folder, in every tmpfs that this process sees. */
void held_files_in_tmpfs(pid_t pid, const struct job *job, GArray *holders);

#endif
