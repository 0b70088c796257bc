/* rollup: the kernel's totals for a process's memory. For a job; errors are negative errnos. */
#ifndef ACCOUNTD_TARGET_ROLLUP_H
#define ACCOUNTD_TARGET_ROLLUP_H

#include "model/figure.h"
#include "target/target.h"

struct lazy_mapping {
	uint64_t start, end;
	int64_t resident_bytes;
	int64_t bytes; /* lazily freed */
};

struct rollup {
	const struct target *target; /* borrowed; NULL for an image */

	/* These three sum to RSS. */
	figure anonymous_bytes;
	figure file_bytes;
	figure shmem_bytes;

	figure swapped_bytes;
	figure lazy_free_bytes;
	figure huge_page_bytes;
	GArray *lazy; /* struct lazy_mapping; NULL if there is none */
};

/* Clear it afterwards, also after a failure. */
int rollup_read(struct target *target, struct rollup *rollup);
void rollup_clear(struct rollup *rollup);

/*
 * The way in which rollup_read() counts a large process. It cannot see swap or lazily freed pages,
 * and it counts shared memory as files. Before Linux 6.7 it fails with -ENOTTY.
 */
int rollup_scan_pagemap(const struct target *target, struct rollup *rollup);

#endif
