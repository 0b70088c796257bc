/* unwind: the caller's return addresses. It takes no lock and never allocates. */
#ifndef ACCOUNTD_UNWIND_H
#define ACCOUNTD_UNWIND_H

#include "core/compiler.h"

/* Fills frames, innermost first and less the shim's own. Returns how many. */
size_t unwind_stack(uint64_t *frames, size_t max_depth);

#endif
