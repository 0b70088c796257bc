/*
 * thread: each thread's counts, and the process-wide balance that they settle into.
 *
 * A slot has three parts, a fixed distance apart, so that one pointer reaches all of them:
 *
 * struct thread       wiped by a fork, which sends the child's first call down the slow path
 * struct tally        copied by a fork, which gives the child its exact opening balance
 * struct format_slot  in the shared page
 *
 * Only its holder writes a slot. A thread with none, one past its teardown and a re-entrant call
 * add to slot 0 atomically, and settle at once.
 */
#ifndef ACCOUNTD_THREAD_H
#define ACCOUNTD_THREAD_H

#include "core/kernel.h"
#include "format.h"
#include "table/layout.h"

enum { THREAD_BATCH_BYTES = 64 * 1024 };

/* Between calls, a slot's mode is the enum layout_form of the heap's table. */
enum { THREAD_VACANT = 0, THREAD_BUSY = 0xff };

/* The padding keeps the hot fields of the three parts from sharing their low address bits. */
struct thread {
	uint64_t padding[5];
	uint64_t mode;
	int64_t rise_bytes; /* the net at which it next settles, either way */
	int64_t fall_bytes;
	uint64_t spare[8];
};

struct tally {
	uint64_t padding[4];
	int64_t net_bytes;
	int64_t sampled_bytes; /* the weighted sums of live samples, for a child's inherited site */
	int64_t sampled_blocks;
	uint64_t spare;
	int64_t share_bytes[FORMAT_SHARES];
};

struct thread_area {
	struct thread threads[FORMAT_SLOTS];
	struct tally tallies[FORMAT_SLOTS];
	union {
		struct format_head head;
		char head_pages[3 * KERNEL_MAX_PAGE_BYTES];
	};
};
_Static_assert(sizeof(struct thread) == sizeof(struct format_slot) &&
		       sizeof(struct tally) == sizeof(struct format_slot),
	       "the parts of a slot keep their distance");
_Static_assert(sizeof(struct thread) * FORMAT_SLOTS % KERNEL_MAX_PAGE_BYTES == 0,
	       "each part is mapped in its own way");

struct thread_locals {
	uint64_t calls;	       /* forwarded to an allocator; the audit reads it */
	struct thread *thread; /* never NULL, but it may be vacant */
	uint64_t sample_gap; /* a block of at least this size is sampled; a smaller one lowers it */
	uint64_t random;
	uintptr_t stack_low; /* the unwinder has read between these */
	uintptr_t stack_high;
	uint32_t slotless_calls;
	bool torn_down;
	bool forwarding; /* inside an allocator that may call its own entry points */
};

/* Dynamic TLS would allocate. */
extern INTERNAL __thread struct thread_locals self __attribute__((tls_model("initial-exec")));
extern INTERNAL struct thread_area *thread_area;

/* What one call did. A realloc both allocates and frees. */
struct movement {
	size_t in_bytes;
	size_t out_bytes;
	unsigned allocs;
	unsigned frees;
};

/* Maps the area. The head is private memory until publish_open() replaces it. */
bool threads_start(void);

/* In a forked child: moves the balance that it inherited to slot 0 of its page, and returns it. */
int64_t threads_inherit(struct format_head *head);

/* The settled balance, which lags by less than THREAD_BATCH_BYTES a thread. Never negative. */
int64_t threads_balance(void);

/* The sum of the slots. */
int64_t threads_exact_balance(void);

/* Whether every thread has been outside the table at some moment since this call began. */
bool threads_seen_idle(void);

/*
 * These bracket a use of the table. Entering gives the caller's slot, which it claims if need be,
 * or NULL for slot 0. Leaving counts what was done, and may sweep.
 */
struct thread *thread_enter(bool allocating);
void thread_leave(struct thread *thread, unsigned share, struct movement moved);

/* Adds the thread's drift to the balance. It leaves errno alone. */
void thread_settle(struct thread *thread);

HOT_INLINE struct tally *thread_tally(struct thread *thread)
{
	return (struct tally *)((char *)thread + offsetof(struct thread_area, tallies));
}

HOT_INLINE struct format_slot *thread_slot(struct thread *thread)
{
	return (struct format_slot *)((char *)thread + offsetof(struct thread_area, head.slots));
}

HOT_INLINE void thread_begin(struct thread *thread)
{
	store_relaxed(&thread->mode, THREAD_BUSY);
	compiler_fence();
}

HOT_INLINE void thread_end(struct thread *thread, uint64_t mode)
{
	/* Release: a sweep that sees this thread idle also sees the cell that it filled. */
	store_release(&thread->mode, mode);
}

static inline void thread_count_sampled(int64_t bytes, int64_t blocks)
{
	if (likely(load_relaxed(&self.thread->mode) != THREAD_VACANT)) {
		thread_tally(self.thread)->sampled_bytes += bytes;
		thread_tally(self.thread)->sampled_blocks += blocks;
	} else {
		add_relaxed(&thread_area->tallies[0].sampled_bytes, bytes);
		add_relaxed(&thread_area->tallies[0].sampled_blocks, blocks);
	}
}

/* A few plain stores to lines that only this thread writes. Returns whether it must settle. */
HOT_INLINE bool thread_count(struct thread *thread, unsigned share, struct movement moved)
{
	struct tally *tally = thread_tally(thread);
	struct format_slot *slot = thread_slot(thread);
	int64_t difference = (int64_t)(moved.in_bytes - moved.out_bytes);
	int64_t net = tally->net_bytes + difference;

	tally->net_bytes = net;
	slot->allocated_bytes += (int64_t)moved.in_bytes;
	slot->allocs += moved.allocs;
	slot->frees += moved.frees;
	store_relaxed(&slot->net_bytes, net);
	if (share) {
		tally->share_bytes[share] += difference;
		slot->share_bytes[share] = tally->share_bytes[share];
	}
	return (moved.allocs && unlikely(net >= thread->rise_bytes)) ||
	       (moved.frees && unlikely(net <= thread->fall_bytes));
}

#endif
