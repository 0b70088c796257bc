#include "core/thread.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "core/publish.h"
#include "table/sweep.h"
#include "table/table.h"

enum {
	/* libc frees a little after the last destructor, when a slot could not be given back. */
	FREES_BEFORE_CLAIM = 32,
	CALLS_BETWEEN_CLAIMS = 4096,
	IDLE_TRIES = 20000,
};

static const struct thread vacant;

__thread struct thread_locals self = { .thread = (struct thread *)&vacant };
struct thread_area *thread_area;

static pthread_key_t teardown_key;
static bool has_teardown_key;
static uint32_t slots_used = 1; /* the page has a copy, which a child must not go by */

/* Each of these is written by any thread, so has a cache line to itself. */
static struct {
	_Alignas(64) int64_t balance_bytes;
	_Alignas(64) uint64_t slotless_inside;
} shared;

static void settle(int64_t drift_bytes)
{
	int64_t balance = add_relaxed(&shared.balance_bytes, drift_bytes);
	int saved = errno;

	if (drift_bytes > 0) {
		raise_to(&published->peak_balance_bytes, balance);
		sweep_after_rise(balance);
	} else if (drift_bytes < 0) {
		sweep_after_fall(balance);
	}
	errno = saved;
}

/* Starts a new batch, and returns the drift of the old one. */
static int64_t restart_batch(struct thread *thread)
{
	int64_t net = thread_tally(thread)->net_bytes;
	int64_t drift = net - (thread->rise_bytes - THREAD_BATCH_BYTES);

	thread->rise_bytes = net + THREAD_BATCH_BYTES;
	thread->fall_bytes = net - THREAD_BATCH_BYTES;
	return drift;
}

OUTLINED void thread_settle(struct thread *thread)
{
	thread_begin(thread);

	int64_t drift = restart_batch(thread);

	thread_end(thread, table_root.heap.form);
	settle(drift);
}

static void tear_down(void *unused)
{
	struct thread *thread = self.thread;

	(void)unused;
	self.torn_down = true;
	self.thread = (struct thread *)&vacant;
	compiler_fence();
	if (load_relaxed(&thread->mode) != THREAD_VACANT) {
		int64_t drift = restart_batch(thread);

		thread_end(thread, THREAD_VACANT);
		settle(drift);
	}
}

bool threads_start(void)
{
	thread_area = kernel_map(sizeof(*thread_area));
	if (!thread_area)
		return false;
	kernel_list_own(thread_area, offsetof(struct thread_area, head));
	kernel_advise(thread_area->threads, sizeof(thread_area->threads), MADV_WIPEONFORK);
	has_teardown_key = pthread_key_create(&teardown_key, tear_down) == 0;
	return true;
}

int64_t threads_inherit(struct format_head *head)
{
	struct tally *tallies = thread_area->tallies;

	for (uint32_t i = 1; i < slots_used; i++) {
		tallies[0].net_bytes += tallies[i].net_bytes;
		tallies[0].sampled_bytes += tallies[i].sampled_bytes;
		tallies[0].sampled_blocks += tallies[i].sampled_blocks;
		for (unsigned share = 1; share < FORMAT_SHARES; share++)
			tallies[0].share_bytes[share] += tallies[i].share_bytes[share];
	}
	memset(&tallies[1], 0, (slots_used - 1) * sizeof(*tallies));
	/* The kernel has wiped these, but an emulator may not have. */
	memset(&thread_area->threads[1], 0, (slots_used - 1) * sizeof(struct thread));
	slots_used = 1;
	self.thread = (struct thread *)&vacant;
	self.slotless_calls = 0;
	shared.slotless_inside = 0;
	shared.balance_bytes = tallies[0].net_bytes;

	head->slots[0].net_bytes = tallies[0].net_bytes;
	memcpy(head->slots[0].share_bytes, tallies[0].share_bytes, sizeof(tallies[0].share_bytes));
	return tallies[0].net_bytes;
}

int64_t threads_balance(void)
{
	int64_t balance = load_relaxed(&shared.balance_bytes);

	return balance > 0 ? balance : 0;
}

int64_t threads_exact_balance(void)
{
	int64_t balance = 0;

	for (uint32_t i = 0, used = load_relaxed(&slots_used); i < used; i++)
		balance += load_relaxed(&thread_area->head.slots[i].net_bytes);
	return balance > 0 ? balance : 0;
}

static bool seen_at(const uint64_t *word, bool (*idle)(uint64_t value))
{
	for (unsigned tries = 0; tries < IDLE_TRIES; tries++) {
		if (idle(__atomic_load_n(word, __ATOMIC_SEQ_CST)))
			return true;
	}
	return false;
}

static bool is_zero(uint64_t count)
{
	return count == 0;
}

static bool is_not_busy(uint64_t mode)
{
	return mode != THREAD_BUSY;
}

/* Claiming a slot and entering slot 0 are full barriers, so only holders of slots need one. */
bool threads_seen_idle(void)
{
	uint32_t used = __atomic_load_n(&slots_used, __ATOMIC_SEQ_CST);
	bool fenced = false;

	for (uint32_t i = 1; i < used; i++) {
		struct thread *thread = &thread_area->threads[i];

		if (__atomic_load_n(&thread->mode, __ATOMIC_SEQ_CST) == THREAD_VACANT)
			continue;
		if (thread != self.thread && !fenced && !(fenced = kernel_fence_threads()))
			return false;
		if (!seen_at(&thread->mode, is_not_busy))
			return false;
	}
	return seen_at(&shared.slotless_inside, is_zero);
}

/* The slot comes back busy. */
static struct thread *claim(void)
{
	for (uint32_t i = 1; i < FORMAT_SLOTS; i++) {
		struct thread *thread = &thread_area->threads[i];

		if (load_relaxed(&thread->mode) != THREAD_VACANT)
			continue;
		raise_to(&slots_used, i + 1);
		if (!change(&thread->mode, THREAD_VACANT, THREAD_BUSY))
			continue;
		raise_to(&published->slots_used, i + 1);
		restart_batch(thread);
		self.thread = thread;
		/* This may allocate, which is then a re-entrant call. */
		if (has_teardown_key)
			pthread_setspecific(teardown_key, thread);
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

struct thread *thread_enter(bool allocating)
{
	struct thread *thread = self.thread;
	uint64_t mode = load_relaxed(&thread->mode);

	if (likely(mode != THREAD_VACANT && mode != THREAD_BUSY)) {
		thread_begin(thread);
		return thread;
	}
	if (mode == THREAD_VACANT && should_claim(allocating) && (thread = claim()))
		return thread;
	__atomic_add_fetch(&shared.slotless_inside, 1, __ATOMIC_SEQ_CST);
	return NULL;
}

static void leave_slotless(unsigned share, struct movement moved)
{
	struct tally *tally = &thread_area->tallies[0];
	struct format_slot *slot = &thread_area->head.slots[0];
	int64_t difference = (int64_t)(moved.in_bytes - moved.out_bytes);

	add_relaxed(&tally->net_bytes, difference);
	add_relaxed(&slot->allocated_bytes, moved.in_bytes);
	add_relaxed(&slot->allocs, moved.allocs);
	add_relaxed(&slot->frees, moved.frees);
	add_relaxed(&slot->net_bytes, difference);
	if (share) {
		add_relaxed(&tally->share_bytes[share], difference);
		add_relaxed(&slot->share_bytes[share], difference);
	}
	__atomic_sub_fetch(&shared.slotless_inside, 1, __ATOMIC_RELEASE);
	settle(difference);
}

void thread_leave(struct thread *thread, unsigned share, struct movement moved)
{
	if (unlikely(!thread)) {
		leave_slotless(share, moved);
		return;
	}

	bool due = thread_count(thread, share, moved);

	thread_end(thread, table_root.heap.form);
	if (due)
		thread_settle(thread);
}
