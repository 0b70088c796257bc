/*
 * entry: what the allocator's entry points share.
 *
 * One load of self.armed picks a fast path. It also rules out a thread with no slot, a re-entrant
 * call, and an allocator that the shim does not know. Light mode needs no load at all to be chosen:
 * it is the sign of the thread's count of calls, which every call adds to.
 */
#ifndef ACCOUNTD_ENTRY_H
#define ACCOUNTD_ENTRY_H

#include "core/light.h"
#include "preload/next.h"

#define HOT __attribute__((hot, aligned(64)))

/* Orders two branches, and has both compiled for speed. */
#define MOSTLY(condition) __builtin_expect_with_probability(!!(condition), 1, 0.6)

/* Counts a call that is about to be forwarded, and says whether the thread is in light mode. */
HOT_INLINE bool entry_count_is_light(void)
{
	return __builtin_expect_with_probability((int64_t)++self.calls < 0, 1, 0.3);
}

/*
 * For a hook that is chosen for light mode. If these say yes, the call is counted and needs only to
 * be forwarded. Otherwise nothing has changed, and the usual hook must take it.
 */
HOT_INLINE bool entry_allocates_lightly(size_t bytes)
{
	if (unlikely((int64_t)self.calls >= 0 || self.light_gap <= estimate_cost(bytes)))
		return false;
	self.light_gap -= estimate_cost(bytes);
	self.calls++;
	return true;
}

HOT_INLINE bool entry_frees_lightly(const void *block)
{
	if (unlikely((int64_t)self.calls >= 0 || filter_is_near(block)))
		return false;
	self.calls++;
	return true;
}

void *entry_allocated_slowly(void *block, size_t bytes);

/* After the real call, for a block whose span is its size. Returns the block. */
HOT_INLINE void *entry_allocated(void *block, size_t bytes)
{
	uintptr_t armed = self_anew.armed;

	if (MOSTLY(armed & LAYOUT_FLAT)) {
		if (likely(track_fast_alloc(thread_of(armed, LAYOUT_FLAT), LAYOUT_FLAT, 0, block,
					    bytes)))
			return block;
	} else if (likely(armed & LAYOUT_ROWS)) {
		if (likely(track_fast_alloc(thread_of(armed, LAYOUT_ROWS), LAYOUT_ROWS, 0, block,
					    bytes)))
			return block;
	}
	return entry_allocated_slowly(block, bytes);
}

/* The same for a block of any span. */
void *entry_aligned(void *block, size_t bytes, size_t span);

/* Before the real call. Unless it is done, entry_freeing_slowly() must follow. */
HOT_INLINE enum track_step entry_freeing(void *block)
{
	uintptr_t armed = self.armed;

	if (MOSTLY(armed & LAYOUT_FLAT))
		return track_fast_free(thread_of(armed, LAYOUT_FLAT), LAYOUT_FLAT, 0, block);
	if (likely(armed & LAYOUT_ROWS))
		return track_fast_free(thread_of(armed, LAYOUT_ROWS), LAYOUT_ROWS, 0, block);
	return TRACK_DECLINED;
}

/* Returns whether to make the real call. */
bool entry_freeing_slowly(void *block, enum track_step step);

#endif
