/*
 * track: what happens around each call to an allocator. Safe from any thread; errno is left alone.
 *
 * The inline functions are the fast path: no call, no lock and no atomic instruction. They need an
 * armed thread and an unsampled block that fits a cell. If they decline, the caller uses the
 * functions declared above them, which handle every case. Share 0 is malloc's.
 */
#ifndef ACCOUNTD_TRACK_H
#define ACCOUNTD_TRACK_H

#include "sites/sampler.h"
#include "state/thread.h"
#include "table/table.h"

/* A block that is out of the table but still in the balance, as during a realloc. */
struct removed_block {
	void *block;
	size_t bytes; /* TABLE_NO_SIZE if the block was not known */
	struct block_sample sample;
	uint64_t light_sample; /* in light mode, its union estimate_sample; 0 for none */
	unsigned share;
	bool sized; /* in light mode, its share's frees bring their sizes */
};

/* A block's key in the hash table. */
static inline uint64_t track_key(uintptr_t address, unsigned share)
{
	return share ? address ^ LAYOUT_KEY_NOTED : address;
}

/* After the real call. NULL records a failure, unless no bytes were asked for. Returns block. */
void *track_alloc(void *block, size_t bytes, size_t span, unsigned share);

/* Records an allocation that failed without returning. */
void track_failure(const struct unwind_caller *caller, size_t bytes);

/*
 * A C++ runtime is about to round this size up, to at least 1 and then to the alignment. If the
 * thread's next allocation has such a size, it is counted as this one.
 */
void track_expect_rounded(size_t bytes, size_t alignment);

/* Before the real call. */
void track_free(void *block, unsigned share);

/* Before a real realloc, as another thread may be given the address before it returns. */
void track_remove(struct removed_block *old, void *block, unsigned share);

/* After it: the block was resized, or with NULL it stands as it was. */
void track_reinsert(const struct removed_block *old, void *block, size_t bytes, size_t span);

/* After it: the block was freed. */
void track_drop(const struct removed_block *old);

/* After a call on the fast path that used up a budget: settles, and arms the slot again. */
void track_renew(void);

/* This block was still recorded when its address was handed out again. It may be no block at all.
 */
void track_note_unseen_free(const struct removed_block *stale);

/* For an injected shim that is paused: starts every count from nothing. */
void track_forget_all(void);

/* Whether the preloaded shim has this block as one of malloc's. */
bool track_is_mallocs(const void *block);

_Static_assert((int)COARSE_MAX_BYTES <= THREAD_BATCH_BYTES, "a budget can count any cell's block");

enum track_step {
	TRACK_DECLINED,
	TRACK_DONE,
	TRACK_RENEW, /* done, and the caller must call track_renew() */
};

/* In all of these the form is that of the share's table. */
HOT_INLINE bool track_fast_alloc(struct thread_counts *thread, enum layout_form form,
				 unsigned share, const void *block, size_t bytes)
{
	uintptr_t address = (uintptr_t)block;

	if (unlikely(address >> LAYOUT_LEAF_SHIFT == 0))
		return false;
	if (unlikely(take_own(&thread->in_budget_bytes, bytes)) ||
	    unlikely(!table_put(directory_tag(address, share), form, address, bytes))) {
		add_own(&thread->in_budget_bytes, bytes);
		return false;
	}
	add_own(&thread_slot(thread)->in.sum, bytes + FORMAT_FLOW_CALL);
	thread_count_share(thread, share, (int64_t)bytes);
	return true;
}

/* Takes a block out of the table, and leaves it in the balance. */
HOT_INLINE bool track_fast_remove(enum layout_form form, unsigned share, const void *block,
				  size_t *bytes)
{
	uintptr_t address = (uintptr_t)block;

	return likely(address >> LAYOUT_LEAF_SHIFT) &&
	       likely(table_take(directory_tag(address, share), form, address, bytes));
}

HOT_INLINE enum track_step track_fast_free(struct thread_counts *thread, enum layout_form form,
					   unsigned share, const void *block)
{
	size_t bytes = 0;

	if (unlikely(!track_fast_remove(form, share, block, &bytes)))
		return TRACK_DECLINED;
	return unlikely(thread_count_free(thread, share, opaque(bytes))) ? TRACK_RENEW : TRACK_DONE;
}

/* After a realloc of one of malloc's blocks, which was removed. The balance moves in one step. */
HOT_INLINE enum track_step track_fast_reinsert(struct thread_counts *thread, enum layout_form form,
					       size_t old_bytes, const void *block, size_t bytes)
{
	struct format_slot *slot = thread_slot(thread);
	uintptr_t address = (uintptr_t)block;
	size_t kept_bytes = bytes < old_bytes ? bytes : old_bytes, growth = bytes - kept_bytes;

	if (unlikely(address >> LAYOUT_LEAF_SHIFT == 0))
		return TRACK_DECLINED;
	add_own(&thread->state, THREAD_RESIZING);

	bool put = !take_own(&thread->in_budget_bytes, growth) &&
		   table_put(directory_tag(address, false), form, address, bytes);

	if (likely(put)) {
		add_own(&slot->allocated_bytes, kept_bytes);
		add_own(&slot->in.sum, growth + FORMAT_FLOW_CALL);
		add_own(&slot->out.sum, old_bytes - kept_bytes + FORMAT_FLOW_CALL);
	} else {
		add_own(&thread->in_budget_bytes, growth);
	}
	add_own(&thread->state, -THREAD_RESIZING);
	if (unlikely(!put))
		return TRACK_DECLINED;
	/* A call that moves no bytes uses no budget, so the coarse totals would never catch up. */
	return take_own(&thread->out_budget_bytes, old_bytes - kept_bytes) || bytes == old_bytes
		       ? TRACK_RENEW
		       : TRACK_DONE;
}

#endif
