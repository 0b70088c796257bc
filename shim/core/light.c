#include "core/light.h"

#include <errno.h>

#include "base/hash_table.h"
#include "core/life.h"
#include "state/publish.h"

static struct rounding {
	size_t (*usable_size)(void *block);
	size_t header_bytes;
} roundings[FORMAT_SHARES];

/* A fork passes these on. The segment has copies. */
static uint8_t sized_shares, inline_share;

static void publish_shares(void)
{
	struct format_light *light = &published->light;

	for (unsigned share = 0; share < FORMAT_SHARES; share++) {
		if (load_relaxed(&roundings[share].usable_size))
			__atomic_or_fetch(&light->measured_shares, 1 << share, __ATOMIC_RELAXED);
	}
	__atomic_or_fetch(&light->sized_shares, load_relaxed(&sized_shares), __ATOMIC_RELAXED);
	raise_to(&light->inline_share, load_relaxed(&inline_share));
}

void light_measure(unsigned share, size_t (*usable_size)(void *block), size_t header_bytes)
{
	store_relaxed(&roundings[share].header_bytes, header_bytes);
	store_release(&roundings[share].usable_size, usable_size);
	if (life_running() && settings.light)
		publish_shares();
}

bool light_open_sized(unsigned share)
{
	if (unlikely(!(load_relaxed(&sized_shares) >> share & 1))) {
		(void)change(&inline_share, 0, share);
		__atomic_or_fetch(&sized_shares, 1 << share, __ATOMIC_SEQ_CST);
		publish_shares();
	}
	return load_relaxed(&inline_share) == share;
}

static void inherit(uint64_t key, uint64_t value)
{
	(void)key;
	if (value > 1)
		estimate_add((union estimate_sample){ .bits = value });
}

void light_fill_segment(void)
{
	published->light.mean_bytes = (int64_t)settings.estimate_bytes;
	publish_shares();
	/* Summed again, since another thread may have been changing the sums at the fork. */
	hash_table_visit(&table_root.spilled, inherit);
	published->inherited_bytes += estimate_bytes();
	threads_settle(estimate_bytes());
	self.light_gap = 0;
	self.light_gap_is_whole = false;
}

/* Takes a block's sample, if it has one, out of the hash table, the filter and the sums. */
static void take_sample(struct removed_block *old)
{
	uintptr_t address = (uintptr_t)old->block;
	struct hash_entry entry =
		hash_table_find(&table_root.spilled, track_key(address, old->share));

	if (!entry.key)
		return;

	union estimate_sample sample = { .bits = load_relaxed(hash_table_value(entry)) };
	int saved = errno;

	if (sample.has_stack)
		old->sample = sampler_remove(entry.index, sample.bytes);
	hash_table_remove(entry);
	filter_remove(address);
	if (sample.bits > 1) {
		old->bytes = sample.bytes;
		old->light_sample = sample.bits;
		threads_settle(-estimate_remove(sample));
	}
	errno = saved;
}

void light_remove(struct removed_block *old, void *block, unsigned share)
{
	*old = (struct removed_block){ .block = block, .bytes = TABLE_NO_SIZE, .share = share };
	self.calls |= FORMAT_CALLS_LIGHT;
	if (filter_may_have(block))
		take_sample(old);
}

OUTLINED void *light_retire(void *block)
{
	struct removed_block stale;

	if (life_ready()) {
		light_remove(&stale, block, 0);
		track_note_unseen_free(&stale);
	}
	return block;
}

static void put_sample(void *block, union estimate_sample sample, const struct block_sample *stack)
{
	uintptr_t address = (uintptr_t)block;
	struct removed_block stale;

	/* The allocator has reused this address, so a sample that is still there was freed unseen.
	 */
	light_remove(&stale, block, sample.share);
	track_note_unseen_free(&stale);

	struct hash_entry entry =
		hash_table_add(&table_root.spilled, track_key(address, sample.share));

	if (!entry.key) {
		add_relaxed(sample.sized ? &published->lost_samples : &published->untracked_calls,
			    1);
		return;
	}
	filter_add(address);
	sample.has_stack = stack->stack_id != SAMPLE_NONE &&
			   sampler_add(entry.index, address, sample.bytes, stack);
	store_relaxed(hash_table_value(entry), sample.bits);
	threads_settle(estimate_add(sample));
}

/*
 * An allocator that reports its blocks may have got this one from malloc a moment ago. It must
 * count once, and malloc's unsampled blocks cannot be recognised, so the reporting share counts it.
 * A much smaller block at the same address is only the first piece of a larger one.
 */
OUTLINED static void claim_from_malloc(void *block, size_t bytes)
{
	struct removed_block old;

	self.light_last_sample = NULL;
	light_remove(&old, block, 0);
	if (old.bytes == TABLE_NO_SIZE)
		return;

	union estimate_sample sample = { .bits = old.light_sample };

	if (bytes >= old.bytes / 2) {
		sample.claimed = true;
		old.sample.stack_id = SAMPLE_NONE;
	}
	put_sample(block, sample, &old.sample);
}

static void sample_block(const struct unwind_caller *caller, const struct removed_block *old,
			 void *block, size_t bytes, size_t span)
{
	const struct rounding *rounding = &roundings[old->share];
	size_t (*usable_size)(void *block) = load_acquire(&rounding->usable_size);
	size_t rounded_bytes = 0;

	if (bytes >> ESTIMATE_SIZE_BITS) {
		add_relaxed(&published->untracked_calls, 1);
		return;
	}
	/* A block of unknown span may be another allocator's. */
	if (usable_size && span != TABLE_SPAN_UNKNOWN)
		rounded_bytes = usable_size(block) + load_relaxed(&rounding->header_bytes);

	struct block_sample stack =
		sampler_thin(caller, &old->sample, old->bytes, bytes, estimate_chance(bytes));

	put_sample(block, estimate_describe(bytes, rounded_bytes, old->share), &stack);
	if (old->share == 0) {
		self.light_last_sample = block;
		/* So that an adapter that is waiting for this block reports it. */
		self.inline_slot = &thread_no_slot;
	}
}

/*
 * A gap is cut short so that a giant block always ends it, and a new thread has none. The bytes
 * past the end of such a gap get a fresh draw, which is fair because the distribution has no
 * memory.
 */
static bool renew_gap(size_t bytes)
{
	uint64_t past_bytes = -self.light_gap, cost = estimate_cost(bytes);
	bool reached = self.light_gap_is_whole || bytes >= settings.giant_bytes ||
		       (past_bytes < cost ? past_bytes : cost) >=
			       sampler_draw_gap(settings.estimate_bytes);
	uint64_t gap = sampler_draw_gap(settings.estimate_bytes);

	self.light_gap_is_whole = gap <= settings.giant_bytes;
	self.light_gap = self.light_gap_is_whole ? gap : settings.giant_bytes;
	return reached;
}

OUTLINED static void reach(const struct removed_block *old, void *block, size_t bytes, size_t span)
{
	int saved = errno;

	/* When the allocator calls one of its own entry points, only the outer call counts. */
	if (renew_gap(bytes) && !self.forwarding && !load_relaxed(&settings.paused)) {
		if (block)
			sample_block(&UNWIND_CALLER(), old, block, bytes, span);
		else if (bytes > 0)
			track_failure(&UNWIND_CALLER(), bytes);
	}
	errno = saved;
}

OUTLINED void *light_reached(void *block, size_t bytes, size_t span, unsigned share)
{
	if (life_ready())
		reach(&(struct removed_block){ .bytes = TABLE_NO_SIZE, .share = share }, block,
		      bytes, span);
	else
		self.light_gap = 0;
	return block;
}

void *light_alloc(void *block, size_t bytes, size_t span, unsigned share)
{
	self.calls |= FORMAT_CALLS_LIGHT;
	if (share && block && unlikely(block == self.light_last_sample)) {
		int saved = errno;

		claim_from_malloc(block, bytes);
		errno = saved;
	}
	return unlikely(light_charge(bytes)) ? light_reached(block, bytes, span, share) : block;
}

/* The old size of an unsampled block is not known, so every resized block is drawn for anew. */
void light_reinsert(const struct removed_block *old, void *block, size_t bytes, size_t span)
{
	if (block && old->share && block == self.light_last_sample)
		claim_from_malloc(block, bytes);
	if (!block && old->light_sample)
		put_sample(old->block, (union estimate_sample){ .bits = old->light_sample },
			   &old->sample);
	if (light_charge(bytes))
		reach(old, block, bytes, span);
}

/* The inline share's bytes are those that no other share has, so an adapter need not add to it. */
static void leave_sized(struct thread_counts *thread, unsigned share, struct movement moved)
{
	thread_leave(thread, light_open_sized(share) ? 0 : share, moved);
	if (thread && thread == thread_armed()) {
		struct thread_counts **cell =
			&directory.inline_slots[thread - thread_area->threads];

		store_relaxed(cell, thread);
		self.inline_slot = cell;
	}
}

OUTLINED void light_sized_reinsert(const struct removed_block *old, void *block, size_t bytes)
{
	if (!block) {
		if (old->light_sample)
			put_sample(old->block, (union estimate_sample){ .bits = old->light_sample },
				   &old->sample);
		sampler_note_failure(&UNWIND_CALLER(), bytes);
		return;
	}
	if (block == self.light_last_sample)
		claim_from_malloc(block, bytes);

	bool is_new = old->bytes == TABLE_NO_SIZE;
	struct thread_counts *thread = thread_enter(true);
	struct block_sample stack =
		is_new ? sampler_choose(&UNWIND_CALLER(), bytes)
		       : sampler_resize(&UNWIND_CALLER(), &old->sample, old->bytes, bytes);

	leave_sized(thread, old->share,
		    (struct movement){ .in_bytes = clamp_bytes(bytes),
				       .out_bytes = is_new ? 0 : old->bytes,
				       .allocs = 1,
				       .frees = !is_new });
	if (stack.stack_id != SAMPLE_NONE && bytes >> ESTIMATE_SIZE_BITS) {
		add_relaxed(&published->lost_samples, 1);
	} else if (stack.stack_id != SAMPLE_NONE) {
		union estimate_sample sample = estimate_describe(bytes, 0, old->share);

		sample.sized = true;
		put_sample(block, sample, &stack);
	}
}

void light_sized_free(void *block, size_t bytes, unsigned share)
{
	struct removed_block old;

	light_remove(&old, block, share);
	leave_sized(thread_enter(false), share,
		    (struct movement){ .out_bytes = clamp_bytes(bytes), .frees = 1 });
}
