/* mappers: tells the memory that an allocator maps for its heap from the program's own mappings. */
#ifndef ACCOUNTD_ALLOCATORS_MAPPERS_H
#define ACCOUNTD_ALLOCATORS_MAPPERS_H

#include "model/sites.h"

/*
 * Whether an allocator made this call of mmap, given its struct frame. Such a stack must not be
 * blamed: it only happened to find the heap full. Safe from any thread.
 */
bool mappers_is_allocator(const GArray *frames);

#endif
