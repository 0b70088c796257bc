/*
 * modules: lists in the segment each file that was loaded, so that a process can be explained when
 * it has ended. After the start it takes no lock of the loader's.
 */
#ifndef ACCOUNTD_MODULES_H
#define ACCOUNTD_MODULES_H

#include "base/libc.h"

extern INTERNAL char modules_executable[]; /* its path */

/*
 * A module's range ends with its last such segment. Where the kernel has mapped the loader's data
 * 2 MiB past its code, a library that is loaded later can lie between the two.
 */
static inline bool modules_is_code(const ElfW(Phdr) * segment)
{
	return segment->p_type == PT_LOAD && segment->p_flags & PF_X;
}

/* Lists the module that holds this code, unless it is listed. Safe from any thread. */
void modules_note(uintptr_t address);

/* The same for a module that dlopen() just loaded, which may hold an allocator of its own. */
void modules_note_loaded(uintptr_t address);

/* Whether a module can never be unloaded. */
bool modules_is_permanent(const struct libc_object *found);

/* Starts a new segment's list, with the executable first. One thread only. */
void modules_fill_segment(void);

#endif
