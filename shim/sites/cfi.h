/*
 * cfi: reads from a module's .eh_frame how to step from one frame to its caller's.
 *
 * It follows only the stack pointer, the frame pointer and the return address, which is all that
 * compiled code and the kernel's signal frames need. A pure function of the module's tables.
 */
#ifndef ACCOUNTD_CFI_H
#define ACCOUNTD_CFI_H

#include "base/compiler.h"

enum cfi_base {
	CFI_NONE, /* not saved; for the return address or the frame itself, the stack ends here */
	CFI_FRAME,
	CFI_STACK_POINTER,
	CFI_FRAME_POINTER,
};

/* Each place is a base plus so many words. The frame is the caller's stack pointer (the CFA). */
union cfi_rule {
	struct {
		uint64_t plain : 1; /* it reads only between the frame's base and the frame */
		int64_t frame_words : 23;
		int64_t return_words : 16;
		int64_t saved_words : 15; /* where the caller's frame pointer is saved */
		uint64_t frame_base : 2;
		uint64_t return_base : 2;
		uint64_t saved_base : 2;
		uint64_t indirect : 1; /* the frame is what its place holds */
		uint64_t signal : 1;   /* the caller was interrupted, perhaps on another stack */
		uint64_t guessed : 1;  /* no table says so */
	};
	uint64_t bits;
};
_Static_assert(sizeof(union cfi_rule) == sizeof(uint64_t), "a rule is cached as one word");

/* The rule at an instruction, given its module's .eh_frame_hdr; all zero if there is none. */
union cfi_rule cfi_find(const void *index, uintptr_t address);

#endif
