/* tmpfs: which of a target's files are memory and nothing else. For a job. */
#ifndef ACCOUNTD_TARGET_TMPFS_H
#define ACCOUNTD_TARGET_TMPFS_H

#include "target/target.h"

/* Set the target, and zero the rest. The mounts are read at the first question that needs them. */
struct tmpfs_mounts {
	const struct target *target;
	GHashTable *devices;
};

/* It never asks the file system itself, as a network's or a FUSE one could stall the caller. */
bool tmpfs_has_device(struct tmpfs_mounts *mounts, dev_t device);

/* Whether a mapping that is not anonymous is of shared memory, as opposed to a file on a disk. */
bool tmpfs_holds(struct tmpfs_mounts *mounts, const struct mapping *mapping);

void tmpfs_mounts_clear(struct tmpfs_mounts *mounts);

#endif
