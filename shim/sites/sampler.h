/*
 * sampler: chooses the blocks whose stacks are kept, and records them in the segment.
 *
 * A block of s bytes is sampled with chance 1 - exp(-s / mean), whatever reallocs led to that size,
 * and its weight is one over that chance. Each thread draws a random gap in bytes, counts it down,
 * and samples the block that crosses it.
 *
 * Example: with a mean of 512 KiB, a 4 KiB block has a chance of 1 in 128.5, so its sample stands
 * for 514 KiB. A 1 MiB block has a chance of 0.865, and stands for 1.16 MiB.
 *
 * Safe from any thread: it takes no lock and never allocates. It may set errno.
 */
#ifndef ACCOUNTD_SAMPLER_H
#define ACCOUNTD_SAMPLER_H

#include "sites/unwind.h"

enum {
	SAMPLE_NONE = 0,
	SAMPLE_INHERITED = 1, /* the first stack of every segment */
};

/* What a sampled block keeps across a realloc. */
struct block_sample {
	uint32_t stack_id;
	bool counted; /* among its stack's allocations already */
	uint64_t birth_ns;
};

/* Decides on a new block, and takes the caller's stack if it is sampled. */
struct block_sample sampler_choose(const struct unwind_caller *caller, size_t bytes);
struct block_sample sampler_resize(const struct unwind_caller *caller,
				   const struct block_sample *old, size_t old_bytes, size_t bytes);

/*
 * For a block that light mode has sampled already, with a chance no less than the one above: draws
 * again to make up the difference. A resized block keeps its old stack and age, if it had them.
 */
struct block_sample sampler_thin(const struct unwind_caller *caller, const struct block_sample *old,
				 size_t old_bytes, size_t bytes, double chance);

/* A random number of bytes from one sample to the next. */
uint64_t sampler_draw_gap(uint64_t mean_bytes);

void sampler_note_failure(const struct unwind_caller *caller, size_t bytes);

/*
 * The index is that of the block's hash table entry. Adding fails if the segment has no room.
 * Removing leaves errno alone.
 */
bool sampler_add(size_t index, uintptr_t address, size_t bytes, const struct block_sample *sample);
struct block_sample sampler_remove(size_t index, size_t bytes);

/*
 * Starts a new segment's stacks, after threads_inherit(). Earlier samples become the inherited
 * site.
 */
void sampler_fill_segment(void);

#endif
