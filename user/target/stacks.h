/* stacks: finds the stacks of a target's threads, and those that ended threads left. For a job. */
#ifndef ACCOUNTD_TARGET_STACKS_H
#define ACCOUNTD_TARGET_STACKS_H

#include "target/memory.h"

/* A struct address_range for each, in address order. */
GArray *stacks_find(struct memory *memory);

#endif
