/*
 * track: what happens around each call to an allocator. Safe from any thread; errno is left alone.
 *
 * The inline functions are the fast paths: no call, no lock and no atomic instruction. They take a
 * thread with a slot, a block with a cell and no sample, and otherwise decline for the functions
 * above them, which take everything. Share 0 is malloc's.
 */
#ifndef ACCOUNTD_TRACK_H
#define ACCOUNTD_TRACK_H

#include "core/thread.h"
#include "sites/sampler.h"
#include "table/table.h"

/* A block that is out of the table but still in the balance, as during a realloc. */
struct lifted {
	void *block;
	size_t bytes; /* TABLE_NO_SIZE if the block was not known */
	struct sample sample;
	unsigned share;
};

/* After the real call. NULL records a failure, unless no bytes were asked for. Returns block. */
void *track_alloc(void *block, size_t bytes, size_t span, unsigned share);

/* Before the real call. */
void track_free(void *block, unsigned share);

/* Before a real realloc, as another thread may be given the address before it returns. */
void track_lift(struct lifted *old, void *block, unsigned share);

/* After it: the block was resized, or with NULL it stands as it was. */
void track_land(const struct lifted *old, void *block, size_t bytes, size_t span);

/* After it: the block was freed. */
void track_drop(const struct lifted *old);

/* Whether the preloaded shim has this block as one of malloc's. */
bool track_is_mallocs(const void *block);

enum track_step {
	TRACK_DECLINED,
	TRACK_DONE,
	TRACK_SETTLE, /* done, and the caller must call thread_settle() */
};

HOT_INLINE struct layout_table *track_table(unsigned share)
{
	return share ? &table_root.noted : &table_root.heap;
}

/* Counts an allocation or a realloc. The mode is the thread's. */
HOT_INLINE enum track_step track_quick_put(struct thread *thread, uint64_t mode, unsigned share,
					   void *block, struct movement moved)
{
	size_t growth = moved.in_bytes > moved.out_bytes ? moved.in_bytes - moved.out_bytes : 0;
	uint64_t gap = self.sample_gap;

	if (unlikely(growth >= gap))
		return TRACK_DECLINED;
	thread_begin(thread);
	if (unlikely(!table_put(track_table(share), share ? LAYOUT_PLANES : mode, (uintptr_t)block,
				moved.in_bytes))) {
		thread_end(thread, mode);
		return TRACK_DECLINED;
	}
	self.sample_gap = gap - growth;

	bool due = thread_count(thread, share, moved);

	thread_end(thread, mode);
	return unlikely(due) ? TRACK_SETTLE : TRACK_DONE;
}

HOT_INLINE enum track_step track_quick_free(struct thread *thread, uint64_t mode, unsigned share,
					    void *block)
{
	struct movement moved = { .frees = 1 };

	if (unlikely(!table_take(track_table(share), share ? LAYOUT_PLANES : mode, (uintptr_t)block,
				 &moved.out_bytes)))
		return TRACK_DECLINED;
	thread_begin(thread);

	bool due = thread_count(thread, share, moved);

	thread_end(thread, mode);
	return unlikely(due) ? TRACK_SETTLE : TRACK_DONE;
}

#endif
