/* stacks: finds the stacks of a target's threads, and those that ended threads left. For a job. */
#ifndef ACCOUNTD_TARGET_STACKS_H
#define ACCOUNTD_TARGET_STACKS_H

#include "target/memory.h"

/* A struct address_range for each, in address order. */
GArray *stacks_find(struct memory *memory);

/* The size of the guard that lies just below this one of the mappings, or 0. */
uint64_t stacks_guard_bytes(const GArray *maps, size_t index);

#endif
