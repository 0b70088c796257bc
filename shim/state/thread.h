/*
 * thread: each thread's counts, and the process-wide balance that they settle into.
 *
 * A slot has two parts, a fixed distance apart, so that one pointer reaches both:
 *
 *   struct thread_counts  private, so a fork copies it and the child starts with an exact balance
 *   struct format_slot    in the shared segment
 *
 * Between calls a slot is armed: it has one budget of bytes for allocations and one for frees. The
 * fast path only subtracts from a budget and adds to a packed counter. When a budget runs out, the
 * slow path holds the slot, settles or samples as needed, and arms it again.
 *
 * Example: a thread settles when its drift reaches 64 KiB either way. With a drift of +10 KiB and
 * the next sample 20 KiB away, it may allocate min(64 - 10, 20) = 20 KiB and free 64 + 10 = 74 KiB.
 *
 * Only its holder writes a slot. A thread with no slot, a thread past its teardown and a re-entrant
 * call add to slot 0 atomically, and settle at once.
 */
#ifndef ACCOUNTD_THREAD_H
#define ACCOUNTD_THREAD_H

#include "base/kernel.h"
#include "format.h"
#include "layout.h"

enum { THREAD_BATCH_BYTES = 64 * 1024 };

enum thread_state {
	THREAD_VACANT,
	THREAD_ARMED,
	THREAD_HELD,
	THREAD_RESIZING = 4, /* added for each fast-path realloc that is filling a cell */
};

struct thread_counts {
	int64_t in_budget_bytes;
	int64_t out_budget_bytes;
	uint32_t state;
	uint32_t in_checkpoint; /* the in-flow plus its budget; less while a cell is being filled */
	int64_t net_bytes;	/* unless it is armed */
	int64_t armed_net_bytes; /* while it is: the net, once both budgets are gone */
	int64_t settled_bytes;	 /* the part of the net that the balance has */
	int64_t sampled_bytes; /* the weighted sums of live samples, for a child's inherited site */
	int64_t sampled_blocks;
	int64_t share_bytes[FORMAT_SHARES];
};

struct thread_area {
	struct thread_counts threads[FORMAT_SLOTS];
	union {
		struct format_head head;
		char head_pages[3 * KERNEL_MAX_PAGE_BYTES];
	};
};
_Static_assert(sizeof(struct thread_counts) == sizeof(struct format_slot),
	       "the parts of a slot keep their distance");
_Static_assert(sizeof(struct thread_counts) * FORMAT_SLOTS % KERNEL_MAX_PAGE_BYTES == 0,
	       "each part is mapped in its own way");

struct thread_locals {
	uint64_t calls;	 /* forwarded to an allocator; the audit reads it */
	uintptr_t armed; /* the slot's address plus the heap's enum layout_form; or 0 */
	/* For an adapter in light mode: where its slot is named, or thread_no_slot. See accountd.h.
	 */
	struct thread_counts *const *inline_slot;
	uint64_t light_gap;	       /* what light mode may allocate before its slow path */
	const void *light_last_sample; /* of malloc's */
	struct thread_counts *thread;
	uint64_t sample_gap; /* a block of at least this size is sampled; a smaller one lowers it */
	uint64_t random;
	uintptr_t stack_low; /* the thread's own stack, as far as the unwinder knows it */
	uintptr_t stack_high;
	const void *new_attempt;  /* the allocator's operator new that this thread is in */
	const void *freed_inside; /* the last block that the allocator passed to its own free */
	size_t unrounded_bytes;	  /* what the program asked a C++ runtime for */
	size_t rounded_bytes;	  /* what that runtime is about to ask for; 0 at other times */
	uint32_t granted_bytes;	  /* the in-budget, when it was new */
	uint32_t slotless_calls;
	uint16_t arms;
	uint16_t refusals;	 /* consecutive calls that found the slot busy */
	bool light_gap_is_whole; /* it ends at a sample, and was not cut short */
	bool torn_down;
	bool forwarding; /* inside an allocator that may call its own entry points */
};

/* Dynamic TLS would allocate. */
extern INTERNAL __thread struct thread_locals self __attribute__((tls_model("initial-exec")));
/* An alias. Using it after a call stops the compiler from saving the address in a stack frame. */
extern INTERNAL __thread struct thread_locals self_anew __attribute__((tls_model("initial-exec")));
extern INTERNAL struct thread_area *thread_area;
extern INTERNAL struct thread_counts *const thread_no_slot; /* NULL */

/* What one call did. A realloc both allocates and frees. */
struct movement {
	size_t in_bytes;
	size_t out_bytes;
	unsigned allocs;
	unsigned frees;
};

/* Maps the area. The head is private memory until publish_open() replaces it. */
bool threads_start(void);

/* Has each thread give its slot back when it ends. It does nothing until libc has thread keys. */
void threads_watch_exits(void);

/* Before the shim's code is unloaded. Threads that end later leave their drift unsettled. */
void threads_stop(void);

/* In a forked child: moves the inherited balance to slot 0 of its segment, and returns it. */
int64_t threads_inherit(struct format_head *head);

/* Makes the sums of the slots zero, through slot 0. */
void threads_restart(void);

/* Adds to the settled balance, and so to its peak. It may reclaim, and leaves errno alone. */
void threads_settle(int64_t drift_bytes);

/* The settled balance, which lags by less than THREAD_BATCH_BYTES a thread. Never negative. */
int64_t threads_balance(void);

/* The sum of the slots. */
int64_t threads_exact_balance(void);

/* Whether every thread has been outside the table at some moment since this call began. */
bool threads_seen_idle(void);

/*
 * These bracket the slow path. Entering returns the caller's slot, claiming one if need be, or NULL
 * for slot 0; and updates sample_gap. Leaving counts the call, and may reclaim.
 */
struct thread_counts *thread_enter(bool allocating);
void thread_leave(struct thread_counts *thread, unsigned share, struct movement moved);

/* The caller's slot if it is armed, else NULL. */
HOT_INLINE struct thread_counts *thread_armed(void)
{
	return (struct thread_counts *)(load_relaxed(&self.armed) & -sizeof(struct thread_counts));
}

/* The same for a value of self.armed whose form is known. */
HOT_INLINE struct thread_counts *thread_of(uintptr_t armed, enum layout_form form)
{
	return (struct thread_counts *)(armed - form);
}

HOT_INLINE struct format_slot *thread_slot(struct thread_counts *thread)
{
	return (struct format_slot *)((char *)thread + offsetof(struct thread_area, head.slots));
}

HOT_INLINE void thread_count_share(struct thread_counts *thread, unsigned share, int64_t bytes)
{
	if (share) {
		add_own(&thread->share_bytes[share], bytes);
		add_own(&thread_slot(thread)->share_bytes[share], bytes);
	}
}

HOT_INLINE void thread_count_sampled(int64_t bytes, int64_t blocks)
{
	struct thread_counts *thread = load_relaxed(&self.thread);

	if (likely(thread)) {
		add_own(&thread->sampled_bytes, bytes);
		add_own(&thread->sampled_blocks, blocks);
	} else {
		add_relaxed(&thread_area->threads[0].sampled_bytes, bytes);
		add_relaxed(&thread_area->threads[0].sampled_blocks, blocks);
	}
}

/* For a block of 1 to THREAD_BATCH_BYTES bytes. Returns whether to call track_renew(). */
HOT_INLINE bool thread_count_free(struct thread_counts *thread, unsigned share, size_t bytes)
{
	thread_count_share(thread, share, -(int64_t)bytes);
	add_own(&thread_slot(thread)->out.sum, bytes + FORMAT_FLOW_CALL);
	return take_own(&thread->out_budget_bytes, bytes);
}

#endif
