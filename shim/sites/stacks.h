/* stacks: keeps each distinct stack once, in the segment. Safe from any thread, with no lock. */
#ifndef ACCOUNTD_STACKS_H
#define ACCOUNTD_STACKS_H

#include "python.h"
#include "sites/unwind.h"
#include "state/publish.h"

/* NULL unless the process has CPython. */
extern INTERNAL const struct python_reader *stacks_python;

/* While this is set, every stack is captured as the empty one, which costs next to nothing. */
extern INTERNAL bool stacks_skipped;

/* Returns the id of these frames, storing them if they are new; 0 if there is no room. */
uint32_t stacks_intern(enum format_stack_kind kind, const uint64_t *frames, size_t depth);

/* Returns the id of the caller's stack, or 0 after counting a lost sample. */
uint32_t stacks_capture(const struct unwind_caller *caller, enum format_stack_kind kind);

/* NULL for 0, and where the segment has no stacks. */
static inline struct format_stack *stacks_at(uint32_t id)
{
	return id ? publish_at(FORMAT_REGION_STACKS, (id - 1) * sizeof(uint64_t),
			       sizeof(struct format_stack))
		  : NULL;
}

/* Forgets the previous segment's stacks. Returns the id of the first, for inherited blocks. */
uint32_t stacks_restart(void);

/* Keeps the stacks, and forgets what was ever allocated at each. */
void stacks_zero(void);

#endif
