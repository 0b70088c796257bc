/* points: where in its file an allocator's probes go. Safe from any thread. */
#ifndef ACCOUNTD_ALLOCATORS_DISCOVERY_POINTS_H
#define ACCOUNTD_ALLOCATORS_DISCOVERY_POINTS_H

#include "allocators/discovery/module.h"

struct point {
	uint64_t offset;	/* in the file */
	union wire_probe probe; /* the caller fills in the allocator */
};

/*
 * An array of struct point, no two at one offset: one for each entry point, and one for each return
 * instruction of those that may throw. They are placed on first use, since most processes are never
 * probed, and live as long as the module. NULL if the file cannot be read.
 */
const GArray *points_get(struct implementation *implementation, int fd);

/*
 * The same, as a new array, for the C library's functions that map memory, create a thread or fork.
 * It is empty if the file defines none.
 */
GArray *points_of_mapping_calls(int fd);

#endif
