#include "state/thread.h"

#include <errno.h>
#include <string.h>

#include "base/libc.h"
#include "state/publish.h"
#include "state/reclaim.h"
#include "table/table.h"

enum {
	/* libc frees a few blocks after the last destructor. A slot claimed then would leak. */
	FREES_BEFORE_CLAIM = 32,
	CALLS_BETWEEN_CLAIMS = 4096,
	IDLE_TRIES = 20000,
	READ_TRIES = 100,
	REFUSALS_TO_ABANDON = 1024,
	ARMS_TO_COARSEN = 256, /* a flow moves by at most three batches between two arms */
};

__thread struct thread_locals self __attribute__((tls_model("initial-exec")));
extern __thread struct thread_locals self_anew __attribute__((alias("self")));
struct thread_area *thread_area;
struct thread_counts *const thread_no_slot;

static pthread_key_t teardown_key;
static bool has_teardown_key;
static uint32_t slots_used = 1; /* the segment has a copy, which a child must not go by */

/* Each of these is written by any thread, so has a cache line to itself. */
static struct {
	_Alignas(64) int64_t balance_bytes;
	_Alignas(64) uint64_t slotless_inside;
} shared;

void threads_settle(int64_t drift_bytes)
{
	int64_t balance = add_relaxed(&shared.balance_bytes, drift_bytes);
	int saved = errno;

	if (drift_bytes > 0) {
		raise_to(&published->peak_balance_bytes, balance);
		reclaim_after_rise(balance);
	} else if (drift_bytes < 0) {
		reclaim_after_fall(balance, -drift_bytes);
	}
	errno = saved;
}

static int64_t net_of(const struct thread_counts *thread)
{
	if (thread->state % THREAD_RESIZING != THREAD_ARMED)
		return thread->net_bytes;
	return thread->armed_net_bytes - thread->in_budget_bytes + thread->out_budget_bytes;
}

/*
 * An allocation on the fast path subtracts from the budget, fills its cell and then adds to the
 * flow, so flow + budget is off its checkpoint while one is under way. The flow is read first, so
 * that a signal handler's calls cannot cancel the difference out.
 */
static inline bool is_idle(struct thread_counts *thread)
{
	uint64_t flow = load_acquire(&thread_slot(thread)->in.sum);
	int64_t budget = load_acquire(&thread->in_budget_bytes);
	uint32_t mark = load_acquire(&thread->in_checkpoint);
	uint32_t state = __atomic_load_n(&thread->state, __ATOMIC_SEQ_CST);

	return state == THREAD_VACANT || (state == THREAD_ARMED && budget >= 0 &&
					  (flow + budget - mark) % FORMAT_FLOW_CALL == 0);
}

/* Here and in arm(), a single store decides which net is valid, since another thread may fork. */
HOT_INLINE void hold(struct thread_counts *thread)
{
	store_relaxed(&self.armed, 0);
	compiler_fence();

	uint64_t spent_bytes = self.granted_bytes - thread->in_budget_bytes;

	/* Only a re-entrant call can have brought the gap within the budget. */
	if (spent_bytes)
		self.sample_gap = self.sample_gap > spent_bytes ? self.sample_gap - spent_bytes : 1;
	thread->net_bytes = net_of(thread);
	store_release(&thread->state, THREAD_HELD);
	compiler_fence();
}

static void coarsen(struct format_flow *flow)
{
	store_relaxed(&flow->coarse, format_flow_coarse(format_flow_total(*flow)));
}

static void arm(struct thread_counts *thread)
{
	struct format_slot *slot = thread_slot(thread);
	int64_t drift = thread->net_bytes - thread->settled_bytes;
	/* With no budget, a rounded request takes the slow path, which knows its true size. */
	uint64_t room = self.rounded_bytes ? 0 : THREAD_BATCH_BYTES - drift;
	uint64_t gap = load_relaxed(&self.sample_gap);
	/* Read once: a signal handler that has taken another slot changes the thread's copies. */
	uint32_t granted_bytes = room < gap ? room : gap;

	if (unlikely(self.arms++ % ARMS_TO_COARSEN == 0)) {
		coarsen(&slot->in);
		coarsen(&slot->out);
	}
	self.granted_bytes = granted_bytes;
	store_release(&thread->in_budget_bytes, granted_bytes);
	store_release(&thread->in_checkpoint, slot->in.sum + granted_bytes);
	thread->out_budget_bytes = THREAD_BATCH_BYTES + drift;
	thread->armed_net_bytes = thread->net_bytes + granted_bytes - thread->out_budget_bytes;
	/* Release: reclaim that sees this thread idle also sees the cell that it filled. */
	store_release(&thread->state, THREAD_ARMED);
	self.thread = thread;
	store_release(&self.armed, (uintptr_t)thread + table_root.heap.form);
}

static void tear_down(void *unused)
{
	struct thread_counts *thread = self.thread;

	(void)unused;
	self.torn_down = true;
	self.inline_slot = &thread_no_slot;
	/* A child that has yet to open its segment still maps its parent's. */
	if (!thread || !load_acquire(&directory.owner))
		return;
	hold(thread);
	self.thread = NULL;

	int64_t drift = thread->net_bytes - thread->settled_bytes;

	store_release(&thread->state, THREAD_VACANT);
	threads_settle(drift);
}

void threads_watch_exits(void)
{
	if (libc.key_create && libc.key_create(&teardown_key, tear_down) == 0)
		store_release(&has_teardown_key, true);
}

bool threads_start(void)
{
	thread_area = kernel_map(sizeof(*thread_area));
	if (!thread_area)
		return false;
	kernel_list_own(thread_area, offsetof(struct thread_area, head));
	threads_watch_exits();
	return true;
}

void threads_stop(void)
{
	if (has_teardown_key)
		libc.key_delete(teardown_key);
	has_teardown_key = false;
}

/*
 * The thread that forked keeps its slot, as a signal handler may return it to the middle of a call.
 * A caller with no slot may be a newer thread, and then cannot tell which slot that is.
 */
static uint32_t state_in_child(const struct thread_counts *thread)
{
	if (thread == self.thread || thread == thread_armed() || thread->state == THREAD_VACANT)
		return thread->state;
	return self.thread ? THREAD_VACANT : THREAD_ARMED;
}

int64_t threads_inherit(struct format_head *head)
{
	struct thread_counts *threads = thread_area->threads;
	uint32_t kept = 1;

	self.slotless_calls = 0;
	self.granted_bytes = 0;
	for (uint32_t i = 1; i < slots_used; i++) {
		threads[0].net_bytes += net_of(&threads[i]);
		threads[0].sampled_bytes += threads[i].sampled_bytes;
		threads[0].sampled_blocks += threads[i].sampled_blocks;
		for (unsigned share = 1; share < FORMAT_SHARES; share++)
			threads[0].share_bytes[share] += threads[i].share_bytes[share];
		threads[i] = (struct thread_counts){ .state = state_in_child(&threads[i]) };
		kept = threads[i].state == THREAD_VACANT ? kept : i + 1;
	}
	head->header.slots_used = slots_used = kept;
	shared.slotless_inside = 0;
	shared.balance_bytes = threads[0].net_bytes;

	head->slots[0].net_bytes = threads[0].net_bytes;
	memcpy(head->slots[0].share_bytes, threads[0].share_bytes, sizeof(threads[0].share_bytes));
	return threads[0].net_bytes;
}

void threads_restart(void)
{
	struct format_slot *slots = thread_area->head.slots;
	struct format_counts sums = { 0 };

	for (uint32_t i = 0; i < load_relaxed(&slots_used); i++)
		format_add_slot(&sums, &slots[i]);
	add_relaxed(&slots->net_bytes, -sums.net_bytes);
	add_relaxed(&slots->allocated_bytes, -sums.allocated_bytes);
	add_relaxed(&slots->allocs, -sums.allocs);
	add_relaxed(&slots->frees, -sums.frees);
	add_relaxed(&thread_area->threads[0].net_bytes, -sums.net_bytes);
	add_relaxed(&shared.balance_bytes, -sums.net_bytes);
}

int64_t threads_balance(void)
{
	int64_t balance = load_relaxed(&shared.balance_bytes);

	return balance > 0 ? balance : 0;
}

/* Retries until both flows are unchanged, since the slot's holder may move them between reads. */
static uint64_t read_net(const struct format_slot *slot)
{
	struct format_counts counts = { 0 };
	struct format_slot copy = { 0 };

	for (unsigned tries = 0; tries < READ_TRIES; tries++) {
		copy.in.sum = load_acquire(&slot->in.sum);
		copy.out.sum = load_acquire(&slot->out.sum);
		copy.in.coarse = load_acquire(&slot->in.coarse);
		copy.out.coarse = load_acquire(&slot->out.coarse);
		copy.net_bytes = load_acquire(&slot->net_bytes);
		if (copy.in.sum == load_acquire(&slot->in.sum) &&
		    copy.out.sum == load_acquire(&slot->out.sum))
			break;
	}
	format_add_slot(&counts, &copy);
	return counts.net_bytes;
}

int64_t threads_exact_balance(void)
{
	uint64_t balance = 0;

	for (uint32_t i = 0, used = load_relaxed(&slots_used); i < used; i++)
		balance += read_net(&thread_area->head.slots[i]);
	return (int64_t)balance > 0 ? (int64_t)balance : 0;
}

static bool slotless_are_idle(struct thread_counts *unused)
{
	(void)unused;
	return __atomic_load_n(&shared.slotless_inside, __ATOMIC_SEQ_CST) == 0;
}

static bool seen(bool (*idle)(struct thread_counts *thread), struct thread_counts *thread)
{
	for (unsigned tries = 0; tries < IDLE_TRIES; tries++) {
		if (idle(thread))
			return true;
	}
	return false;
}

/* Claiming a slot and entering slot 0 are full barriers, so only holders of slots need one. */
bool threads_seen_idle(void)
{
	uint32_t used = __atomic_load_n(&slots_used, __ATOMIC_SEQ_CST);
	bool fenced = false;

	for (uint32_t i = 1; i < used; i++) {
		struct thread_counts *thread = &thread_area->threads[i];

		if (__atomic_load_n(&thread->state, __ATOMIC_SEQ_CST) == THREAD_VACANT)
			continue;
		if (thread != self.thread && !fenced && !(fenced = kernel_fence_threads()))
			return false;
		if (!seen(is_idle, thread))
			return false;
	}
	return seen(slotless_are_idle, NULL);
}

/* The slot comes back held. */
static struct thread_counts *claim(void)
{
	for (uint32_t i = 1; i < FORMAT_SLOTS; i++) {
		struct thread_counts *thread = &thread_area->threads[i];

		if (load_relaxed(&thread->state) != THREAD_VACANT)
			continue;
		raise_to(&slots_used, i + 1);
		if (!change(&thread->state, THREAD_VACANT, THREAD_HELD))
			continue;
		raise_to(&published->slots_used, i + 1);
		thread->settled_bytes = thread->net_bytes;
		self.arms = 0;
		self.thread = thread;
		/* A signal handler may just have claimed and armed another. */
		compiler_fence();
		store_relaxed(&self.armed, 0);
		/* This may allocate, which is then a re-entrant call. */
		if (load_acquire(&has_teardown_key))
			libc.setspecific(teardown_key, thread);
		return thread;
	}
	return NULL;
}

static bool should_claim(bool allocating)
{
	uint32_t calls = self.slotless_calls++;

	if (self.torn_down)
		return false;
	if (calls < FREES_BEFORE_CLAIM)
		return allocating;
	return calls % CALLS_BETWEEN_CLAIMS == FREES_BEFORE_CLAIM;
}

/*
 * A signal handler that left a call by longjmp() has left the slot busy for good. The slot is not
 * given back, since the call may yet go on.
 */
static void abandon_if_stuck(void)
{
	if (++self.refusals < REFUSALS_TO_ABANDON)
		return;
	store_relaxed(&self.armed, 0);
	compiler_fence();
	self.thread = NULL;
	self.refusals = 0;
	self.slotless_calls = FREES_BEFORE_CLAIM;
}

struct thread_counts *thread_enter(bool allocating)
{
	struct thread_counts *thread = thread_armed();

	if (likely(thread && is_idle(thread))) {
		hold(thread);
		self.refusals = 0;
		return thread;
	}
	if (self.thread)
		abandon_if_stuck();
	else if (should_claim(allocating) && (thread = claim()))
		return thread;
	__atomic_add_fetch(&shared.slotless_inside, 1, __ATOMIC_SEQ_CST);
	return NULL;
}

static void leave_slotless(unsigned share, struct movement moved)
{
	struct thread_counts *thread = &thread_area->threads[0];
	struct format_slot *slot = thread_slot(thread);
	int64_t difference = (int64_t)(moved.in_bytes - moved.out_bytes);

	add_relaxed(&thread->net_bytes, difference);
	add_relaxed(&slot->allocated_bytes, moved.in_bytes);
	add_relaxed(&slot->allocs, moved.allocs);
	add_relaxed(&slot->frees, moved.frees);
	add_relaxed(&slot->net_bytes, difference);
	if (share) {
		add_relaxed(&thread->share_bytes[share], difference);
		add_relaxed(&slot->share_bytes[share], difference);
	}
	__atomic_sub_fetch(&shared.slotless_inside, 1, __ATOMIC_RELEASE);
	threads_settle(difference);
}

void thread_leave(struct thread_counts *thread, unsigned share, struct movement moved)
{
	if (unlikely(!thread)) {
		leave_slotless(share, moved);
		return;
	}

	struct format_slot *slot = thread_slot(thread);
	int64_t difference = (int64_t)(moved.in_bytes - moved.out_bytes);
	int64_t drift = thread->net_bytes + difference - thread->settled_bytes;
	bool due = drift >= THREAD_BATCH_BYTES || drift <= -THREAD_BATCH_BYTES;

	thread->net_bytes += difference;
	slot->allocated_bytes += (int64_t)moved.in_bytes;
	slot->allocs += moved.allocs;
	slot->frees += moved.frees;
	store_relaxed(&slot->net_bytes, slot->net_bytes + difference);
	thread_count_share(thread, share, difference);
	if (due)
		thread->settled_bytes = thread->net_bytes;
	arm(thread);
	if (due)
		threads_settle(drift);
}
