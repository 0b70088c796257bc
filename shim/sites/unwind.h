/*
 * unwind: the caller's return addresses, from the unwind tables that compilers always emit.
 *
 * Safe from any thread and in a signal handler: it takes no lock, never allocates, and reads no
 * stack page that it does not know to be there. A stack ends at code with no tables, such as a
 * JIT's. It may set errno.
 */
#ifndef ACCOUNTD_UNWIND_H
#define ACCOUNTD_UNWIND_H

#include "core/compiler.h"

/* Fills frames, innermost first and less the shim's own. Returns how many. */
size_t unwind_stack(uint64_t *frames, size_t max_depth);

/* A library may have been unloaded, and another may take its addresses. */
void unwind_forget(void);

#endif
