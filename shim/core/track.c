#include "core/track.h"

#include <errno.h>

#include "base/hash_table.h"
#include "core/life.h"
#include "core/light.h"
#include "sites/stacks.h"
#include "state/publish.h"

static struct layout_table *track_table(unsigned share)
{
	return share ? &table_root.noted : &table_root.heap;
}

/* Takes a block out of the table and the hash table, and its sample out of the segment. */
HOT_INLINE void remove_block(struct removed_block *old, void *block, unsigned share,
			     const struct occupant *found)
{
	uintptr_t address = (uintptr_t)block;

	*old = (struct removed_block){ .block = block, .bytes = TABLE_NO_SIZE, .share = share };
	if (found->address == address) {
		table_clear(found);
		old->bytes = found->bytes;
	}
	if (old->bytes != TABLE_NO_SIZE)
		return;

	struct hash_entry entry = hash_table_find(&table_root.spilled, track_key(address, share));

	if (!entry.key)
		return;

	uint64_t value = load_relaxed(hash_table_value(entry));

	old->bytes = value & ~LAYOUT_VALUE_SAMPLED;
	if (value & LAYOUT_VALUE_SAMPLED)
		old->sample = sampler_remove(entry.index, old->bytes);
	hash_table_remove(entry);
}

static void count_freed(struct movement *moved, const struct removed_block *old)
{
	if (old->bytes != TABLE_NO_SIZE) {
		moved->out_bytes += old->bytes;
		moved->frees++;
	}
}

void track_note_unseen_free(const struct removed_block *stale)
{
	if (!(settings.flags & FORMAT_INJECTED) || stale->bytes == TABLE_NO_SIZE)
		return;

	struct format_stack *stack = stacks_at(stale->sample.stack_id);

	add_relaxed(&published->unseen_frees, 1);
	if (stack && stack->kind == FORMAT_STACK_SAMPLED)
		store_relaxed(&stack->kind, FORMAT_STACK_BYPASSED);
}

/* The allocator has reused this address, so a block that is still there was freed unseen. */
OUTLINED static void retire(uintptr_t address, unsigned share, const struct occupant *found,
			    struct movement *moved)
{
	struct removed_block stale;

	remove_block(&stale, (void *)address, share, found);
	track_note_unseen_free(&stale);
	count_freed(moved, &stale);
}

HOT_INLINE bool store_cell(uintptr_t address, size_t bytes, size_t span, unsigned share,
			   struct movement *moved)
{
	struct occupant stale;
	enum table_outcome outcome;

	while ((outcome = table_store(track_table(share), address, bytes, span, &stale)) ==
	       TABLE_STALE)
		retire(stale.address, share, &stale, moved);
	return outcome == TABLE_STORED;
}

/* False if there was no memory to keep the block's size in. */
HOT_INLINE bool place(void *block, size_t bytes, size_t span, unsigned share,
		      const struct block_sample *sample, struct movement *moved)
{
	uintptr_t address = (uintptr_t)block;
	bool sampled = sample->stack_id != SAMPLE_NONE;

	if (store_cell(address, sampled ? TABLE_NO_SIZE : bytes, span, share, moved)) {
		if (!sampled)
			return true;
	} else {
		struct occupant found = table_find(track_table(share), address);

		retire(address, share, &found, moved);
	}

	struct hash_entry entry = hash_table_add(&table_root.spilled, track_key(address, share));

	if (entry.key) {
		sampled = sampled && sampler_add(entry.index, address, bytes, sample);
		store_relaxed(hash_table_value(entry),
			      bytes | (sampled ? LAYOUT_VALUE_SAMPLED : 0));
		return true;
	}
	if (sampled) {
		add_relaxed(&published->lost_samples, 1);
		if (store_cell(address, bytes, span, share, moved))
			return true;
	}
	add_relaxed(&published->untracked_calls, 1);
	return false;
}

bool track_is_mallocs(const void *block)
{
	uintptr_t address = (uintptr_t)block;

	return table_find(&table_root.heap, address).address == address ||
	       hash_table_find(&table_root.spilled, address).key;
}

static bool counted_by_malloc(const void *block, unsigned share)
{
	return share && settings.flags & FORMAT_PRELOADED && track_is_mallocs(block);
}

/* Ends a call that gave a new block, or a block in place of an old one. */
HOT_INLINE void arrive(const struct unwind_caller *caller, const struct removed_block *old,
		       void *block, size_t bytes, size_t span)
{
	struct movement moved = { 0 };
	bool counts = !counted_by_malloc(block, old->share);
	struct block_sample sample = { 0 };
	struct thread_counts *thread = thread_enter(counts);

	if (counts && old->bytes == TABLE_NO_SIZE)
		sample = sampler_choose(caller, bytes);
	else if (counts)
		sample = sampler_resize(caller, &old->sample, old->bytes, bytes);
	count_freed(&moved, old);
	if (counts && place(block, bytes, span, old->share, &sample, &moved)) {
		moved.in_bytes = bytes;
		moved.allocs = 1;
	}
	thread_leave(thread, old->share, moved);
}

void track_failure(const struct unwind_caller *caller, size_t bytes)
{
	int saved = errno;

	/* An operator new that fails because this call did is not a second failure. */
	self.new_attempt = NULL;
	if (life_ready())
		sampler_note_failure(caller, bytes);
	errno = saved;
}

void track_expect_rounded(size_t bytes, size_t alignment)
{
	/* Light mode's fast path would not end the expectation, and an estimate can do without it.
	 */
	if (settings.light)
		return;
	self.unrounded_bytes = bytes;
	self.rounded_bytes = round_up(bytes ? bytes : 1, alignment);
	track_renew();
}

/* After a failure the runtime tries again, so only a success ends the expectation. */
HOT_INLINE size_t unrounded(const void *block, size_t bytes)
{
	size_t rounded_bytes = self.rounded_bytes;

	if (likely(!rounded_bytes))
		return bytes;
	if (block)
		self.rounded_bytes = 0;
	/* A runtime that uses posix_memalign() only turns 0 into 1. */
	if (bytes == rounded_bytes || (bytes == 1 && self.unrounded_bytes == 0))
		return self.unrounded_bytes;
	return bytes;
}

OUTLINED void *track_alloc(void *block, size_t bytes, size_t span, unsigned share)
{
	const struct removed_block none = { .bytes = TABLE_NO_SIZE, .share = share };
	int saved = errno;

	/* When the allocator calls one of its own entry points, only the outer call counts. */
	if (self.forwarding || unlikely(load_relaxed(&settings.paused)) || !life_ready())
		return block;
	bytes = unrounded(block, bytes);
	if (settings.light)
		return light_alloc(block, bytes, span, share);
	if (block)
		arrive(&UNWIND_CALLER(), &none, block, clamp_bytes(bytes), span);
	else if (bytes > 0)
		track_failure(&UNWIND_CALLER(), bytes);
	errno = saved;
	return block;
}

HOT_INLINE void remove_or_count_unknown(struct removed_block *old, void *block, unsigned share)
{
	*old = (struct removed_block){ .bytes = TABLE_NO_SIZE, .share = share };
	if (!block || !life_ready())
		return;
	if (settings.light) {
		light_remove(old, block, share);
		return;
	}

	struct occupant found = table_find(track_table(share), (uintptr_t)block);

	remove_block(old, block, share, &found);
	if (old->bytes == TABLE_NO_SIZE && !self.forwarding && !counted_by_malloc(block, share))
		add_relaxed(&published->unknown_frees, 1);
}

HOT_INLINE void drop(const struct removed_block *old)
{
	if (old->bytes == TABLE_NO_SIZE || old->light_sample || !life_ready())
		return;

	struct thread_counts *thread = thread_armed();

	if (!thread || old->bytes - 1 >= THREAD_BATCH_BYTES)
		thread_leave(thread_enter(false), old->share,
			     (struct movement){ .out_bytes = old->bytes, .frees = 1 });
	else if (thread_count_free(thread, old->share, old->bytes))
		track_renew();
}

OUTLINED void track_remove(struct removed_block *old, void *block, unsigned share)
{
	remove_or_count_unknown(old, block, share);
}

OUTLINED void track_drop(const struct removed_block *old)
{
	drop(old);
}

OUTLINED void track_free(void *block, unsigned share)
{
	struct removed_block old;

	remove_or_count_unknown(&old, block, share);
	drop(&old);
}

/* After a failed realloc. The block's size class is no longer known, so the hash table takes it. */
static void put_back(const struct removed_block *old)
{
	struct movement moved = { 0 };
	struct thread_counts *thread = thread_enter(true);

	if (!place(old->block, old->bytes, TABLE_SPAN_UNKNOWN, old->share, &old->sample, &moved))
		count_freed(&moved, old);
	thread_leave(thread, old->share, moved);
}

OUTLINED void track_reinsert(const struct removed_block *old, void *block, size_t bytes,
			     size_t span)
{
	int saved = errno;

	if (old->bytes == TABLE_NO_SIZE) {
		track_alloc(block, bytes, span, old->share);
	} else if (!life_ready()) {
		return;
	} else if (old->sized) {
		light_sized_reinsert(old, block, bytes);
	} else if (settings.light) {
		light_reinsert(old, block, bytes, span);
	} else if (block) {
		arrive(&UNWIND_CALLER(), old, block, clamp_bytes(bytes), span);
	} else {
		put_back(old);
		track_alloc(NULL, bytes, span, old->share);
	}
	errno = saved;
}

OUTLINED void track_renew(void)
{
	if (life_ready() && !settings.light)
		thread_leave(thread_enter(false), 0, (struct movement){ 0 });
}

static void forget_block(uint64_t key, uint64_t value)
{
	(void)value;
	if (!(key & LAYOUT_KEY_NOTED))
		track_free((void *)key, 0);
}

/* Frees went unseen while the hooks were out, so nothing that is recorded can be trusted. */
void track_forget_all(void)
{
	hash_table_visit(&table_root.spilled, forget_block);
	table_empty();
	threads_restart();
	stacks_zero();
	published->inherited_bytes = published->peak_balance_bytes = 0;
	published->untracked_calls = published->lost_samples = published->unseen_frees = 0;
	published->light.retired_variance = 0;
}
