/*
 * entry: what the allocator's entry points share.
 *
 * One load of the thread's mode picks a fast path. It also rules out all that needs the slow one:
 * no slot yet, a fork, a re-entrant call, an allocator that the shim does not know.
 */
#ifndef ACCOUNTD_ENTRY_H
#define ACCOUNTD_ENTRY_H

#include "core/track.h"
#include "preload/next.h"

#define HOT __attribute__((hot, aligned(64)))

/* Passing the block through makes this a tail call. */
OUTLINED __attribute__((unused)) static void *entry_settle(void *block)
{
	thread_settle(self.thread);
	return block;
}

/* After the real call, for a block whose span is its size. Returns the block. */
HOT_INLINE void *entry_allocated(void *block, size_t bytes)
{
	struct thread *thread = self.thread;
	uint64_t mode = load_relaxed(&thread->mode);
	struct movement moved = { .in_bytes = bytes, .allocs = 1 };
	enum track_step step = TRACK_DECLINED;

	if (mode == LAYOUT_ROWS)
		step = track_quick_put(thread, LAYOUT_ROWS, 0, block, moved);
	else if (likely(mode == LAYOUT_FLAT))
		step = track_quick_put(thread, LAYOUT_FLAT, 0, block, moved);
	if (unlikely(step == TRACK_DECLINED))
		return track_alloc(block, bytes, bytes, 0);
	return unlikely(step == TRACK_SETTLE) ? entry_settle(block) : block;
}

OUTLINED __attribute__((unused)) static void *entry_aligned(void *block, size_t bytes, size_t span)
{
	return span == bytes ? entry_allocated(block, bytes) : track_alloc(block, bytes, span, 0);
}

/* Before the real call. Unless it is done, entry_freeing_slowly() must follow. */
HOT_INLINE enum track_step entry_freeing(void *block)
{
	struct thread *thread = self.thread;
	uint64_t mode = load_relaxed(&thread->mode);

	if (mode == LAYOUT_ROWS)
		return track_quick_free(thread, LAYOUT_ROWS, 0, block);
	if (likely(mode == LAYOUT_FLAT))
		return track_quick_free(thread, LAYOUT_FLAT, 0, block);
	return TRACK_DECLINED;
}

/* Returns whether to make the real call. */
static inline bool entry_freeing_slowly(void *block, enum track_step step)
{
	if (step == TRACK_SETTLE)
		thread_settle(self.thread);
	else if (next_is_early(block))
		return false;
	else
		track_free(block, 0);
	return true;
}

#endif
