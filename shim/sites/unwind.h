/*
 * unwind: the caller's return addresses, from the unwind tables that compilers always emit.
 *
 * Safe from any thread and in a signal handler: it takes no lock, never allocates, and reads no
 * stack page that it does not know to be there. In a JIT's code, which has no tables, it follows
 * the frame pointer while that is plausible. It may set errno.
 */
#ifndef ACCOUNTD_UNWIND_H
#define ACCOUNTD_UNWIND_H

#include "base/compiler.h"

/* The registers of a frame, as they will be when its callee returns. */
struct unwind_caller {
	uintptr_t code;
	uintptr_t stack_pointer;
	uintptr_t frame_pointer;
};

/* The caller of the enclosing function. Taking it early saves unwinding the shim's frames. */
#define UNWIND_CALLER()                                                                            \
	((struct unwind_caller){ (uintptr_t)__builtin_return_address(0),                           \
				 (uintptr_t)__builtin_dwarf_cfa(),                                 \
				 *(const uintptr_t *)__builtin_frame_address(0) })

/*
 * Fills frames, innermost first and less the shim's own, and returns how many. It also gives where
 * each begins on the stack, unless stack_pointers is NULL.
 */
size_t unwind_stack(const struct unwind_caller *caller, uint64_t *frames, uintptr_t *stack_pointers,
		    size_t max_depth);

/* A library may have been unloaded, and another may take its addresses. */
void unwind_forget(void);

#endif
