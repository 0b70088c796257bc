/* rollup: the kernel's totals for a process's memory. For a job; errors are negative errnos. */
#ifndef ACCOUNTD_TARGET_ROLLUP_H
#define ACCOUNTD_TARGET_ROLLUP_H

#include "model/figure.h"
#include "target/target.h"

struct rollup {
	/* These three sum to RSS. */
	figure anonymous_bytes;
	figure file_bytes;
	figure shmem_bytes;

	figure swapped_bytes;
	figure lazy_free_bytes;
	figure huge_page_bytes;
};

int rollup_read(struct target *target, struct rollup *rollup);

/*
 * The way in which rollup_read() counts a large process. It cannot see swap or lazily freed pages,
 * and it counts shared memory as files. Before Linux 6.7 it fails with -ENOTTY.
 */
int rollup_scan_pagemap(const struct target *target, struct rollup *rollup);

#endif
