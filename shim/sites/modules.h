/*
 * modules: lists in the segment each file that was loaded, so that a process can be explained when
 * it has ended. After the start it takes no lock of the loader's.
 */
#ifndef ACCOUNTD_MODULES_H
#define ACCOUNTD_MODULES_H

#include "base/libc.h"

extern INTERNAL char modules_executable[]; /* its path */

/* Lists the module that holds this code, unless it is listed. Safe from any thread. */
void modules_note(uintptr_t address);

/* The same for a module that dlopen() just loaded, which may hold an allocator of its own. */
void modules_note_loaded(uintptr_t address);

/* Whether a module can never be unloaded. */
bool modules_is_permanent(const struct libc_object *found);

/* Starts a new segment's list, with the executable first. One thread only. */
void modules_fill_segment(void);

#endif
