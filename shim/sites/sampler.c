#include "sites/sampler.h"

#include "base/hash_table.h"
#include "sites/chance.h"
#include "sites/stacks.h"
#include "state/publish.h"
#include "state/settings.h"
#include "state/thread.h"

static uint64_t next_random(void)
{
	self.random += UINT64_C(0x9e3779b97f4a7c15);
	return hash_mix(self.random);
}

/* From 0 up to 1. */
static double next_fraction(void)
{
	return (double)(next_random() >> 11) * 0x1p-53;
}

static uint64_t draw_gap(uint64_t mean_bytes)
{
	if (mean_bytes == 1)
		return 0;
	if (mean_bytes == 0)
		return clamp_bytes(SIZE_MAX);
	return 1 + (uint64_t)(chance_exponential(next_random()) * (double)mean_bytes);
}

HOT_INLINE void seed_once(void)
{
	if (unlikely(!self.random)) {
		self.random = hash_mix(published->id ^ kernel_now_ns()) ^ (uintptr_t)&self;
		self.sample_gap = draw_gap(settings.sample_bytes);
	}
}

uint64_t sampler_draw_gap(uint64_t mean_bytes)
{
	seed_once();
	return draw_gap(mean_bytes);
}

/* Whether these bytes reach the next sample. */
static bool pass_bytes(size_t bytes)
{
	seed_once();
	if (bytes < self.sample_gap) {
		self.sample_gap -= bytes;
		return false;
	}
	self.sample_gap = draw_gap(settings.sample_bytes);
	return true;
}

static double chance_of(size_t bytes)
{
	if (bytes >= settings.giant_bytes)
		return 1;
	if (bytes < settings.min_size_bytes || settings.sample_bytes == 0)
		return 0;
	if (settings.sample_bytes == 1)
		return 1;
	return chance_within((double)bytes / (double)settings.sample_bytes);
}

static struct block_sample capture(const struct unwind_caller *caller, size_t bytes)
{
	uint32_t id = stacks_capture(caller, bytes >= settings.giant_bytes ? FORMAT_STACK_GIANT
									   : FORMAT_STACK_SAMPLED);

	return (struct block_sample){ .stack_id = id, .birth_ns = kernel_now_ns() };
}

struct block_sample sampler_choose(const struct unwind_caller *caller, size_t bytes)
{
	if (settings.sample_bytes == 1 && bytes >= settings.min_size_bytes)
		return capture(caller, bytes);

	bool reached = pass_bytes(bytes);

	if (bytes >= settings.giant_bytes || (reached && chance_of(bytes) > 0))
		return capture(caller, bytes);
	return (struct block_sample){ 0 };
}

static struct block_sample keep(const struct unwind_caller *caller, const struct block_sample *old,
				size_t bytes)
{
	const struct format_stack *stack = stacks_at(old->stack_id);

	/* A block that was inherited, or whose stack was skipped, goes to whoever resizes it. */
	if (old->stack_id == SAMPLE_INHERITED || (stack && !stack->depth))
		return capture(caller, bytes);
	return (struct block_sample){ .stack_id = old->stack_id, .birth_ns = old->birth_ns };
}

static bool becomes_giant(size_t old_bytes, size_t bytes)
{
	return bytes >= settings.giant_bytes && old_bytes < settings.giant_bytes;
}

/* Growth is one more chance to be sampled, and shrinking a chance to be dropped. */
struct block_sample sampler_resize(const struct unwind_caller *caller,
				   const struct block_sample *old, size_t old_bytes, size_t bytes)
{
	const struct block_sample none = { 0 };
	double before = chance_of(old_bytes), after = chance_of(bytes);

	if (before == 0 || becomes_giant(old_bytes, bytes))
		return sampler_choose(caller, bytes);
	if (old->stack_id == SAMPLE_NONE) {
		bool reached = pass_bytes(bytes > old_bytes ? bytes - old_bytes : 0);

		return reached && after > 0 ? capture(caller, bytes) : none;
	}
	if (after < before && next_fraction() * before >= after)
		return none;
	return keep(caller, old, bytes);
}

struct block_sample sampler_thin(const struct unwind_caller *caller, const struct block_sample *old,
				 size_t old_bytes, size_t bytes, double chance)
{
	if (next_fraction() * chance >= chance_of(bytes))
		return (struct block_sample){ 0 };
	if (old->stack_id == SAMPLE_NONE || becomes_giant(old_bytes, bytes))
		return capture(caller, bytes);
	return keep(caller, old, bytes);
}

void sampler_note_failure(const struct unwind_caller *caller, size_t bytes)
{
	struct format_stack *stack = stacks_at(stacks_capture(caller, FORMAT_STACK_FAILED));

	if (!stack)
		return;
	add_relaxed(&stack->allocs, FORMAT_WEIGHT_UNIT);
	if (load_relaxed(&stack->allocated_bytes) < clamp_bytes(SIZE_MAX))
		add_relaxed(&stack->allocated_bytes, clamp_bytes(bytes));
}

/* What a sample stands for. It is the same when it is added and when it is removed. */
struct worth {
	double weight;
	int64_t bytes;
	int64_t blocks;
};

HOT_INLINE struct worth worth_of(size_t bytes)
{
	if (settings.sample_bytes == 1)
		return (struct worth){ 1, (int64_t)bytes, FORMAT_WEIGHT_UNIT };

	double weight = 1 / chance_of(bytes);

	return (struct worth){ weight, (int64_t)(weight * (double)bytes + 0.5),
			       (int64_t)(weight * FORMAT_WEIGHT_UNIT + 0.5) };
}

bool sampler_add(size_t index, uintptr_t address, size_t bytes, const struct block_sample *sample)
{
	struct format_stack *stack = stacks_at(sample->stack_id);
	bool inherited = sample->stack_id == SAMPLE_INHERITED;
	struct format_sample *record =
		inherited ? NULL
			  : publish_reach(FORMAT_REGION_SAMPLES, index * sizeof(*record),
					  sizeof(*record));
	struct worth worth = worth_of(bytes);

	if (!stack || (!record && !inherited)) {
		add_relaxed(&published->lost_samples, 1);
		return false;
	}
	if (record) {
		record->bytes = (int64_t)bytes;
		record->birth_ns = sample->birth_ns;
		record->stack_id = sample->stack_id;
		record->weight = (float)worth.weight;
		store_release(&record->address, address);
	}
	if (!sample->counted) {
		add_shared(&stack->allocated_bytes, worth.bytes);
		add_shared(&stack->allocs, worth.blocks);
	}
	thread_count_sampled(worth.bytes, worth.blocks);
	add_shared(&stack->live_blocks, worth.blocks);
	if (raise_to(&stack->peak_bytes, add_shared(&stack->live_bytes, worth.bytes)))
		store_relaxed(&stack->peak_ns, kernel_now_ns());
	return true;
}

struct block_sample sampler_remove(size_t index, size_t bytes)
{
	const struct format_region *region = &published->regions[FORMAT_REGION_SAMPLES];
	struct block_sample sample = { .stack_id = SAMPLE_INHERITED, .counted = true };
	struct format_sample *record = NULL;
	struct worth worth = worth_of(bytes);

	/* A sample with no record in this segment was taken before a fork. */
	if (index * sizeof(*record) < load_acquire(&region->used_bytes))
		record =
			publish_at(FORMAT_REGION_SAMPLES, index * sizeof(*record), sizeof(*record));
	if (record && record->address) {
		sample.stack_id = record->stack_id;
		sample.birth_ns = record->birth_ns;
		store_relaxed(&record->address, 0);
	}

	struct format_stack *stack = stacks_at(sample.stack_id);

	thread_count_sampled(-worth.bytes, -worth.blocks);
	if (stack) {
		add_shared(&stack->live_bytes, -worth.bytes);
		add_shared(&stack->live_blocks, -worth.blocks);
	}
	return sample;
}

void sampler_fill_segment(void)
{
	struct format_stack *inherited = stacks_at(stacks_restart());
	const struct thread_counts *all = &thread_area->threads[0];

	if (inherited) {
		inherited->live_bytes = all->sampled_bytes;
		inherited->live_blocks = all->sampled_blocks;
		inherited->peak_bytes = all->sampled_bytes;
		inherited->peak_ns = kernel_now_ns();
	}
	/* Reseed, or every child of one parent would sample the same blocks. */
	self.random = 0;
	self.sample_gap = 0;
}
