/*
 * sampler: chooses the blocks whose stacks are kept, and keeps them in the page.
 *
 * A block of s bytes is sampled with chance 1 - exp(-s / mean), whatever reallocs led to that
 * size, and weighs one over that chance. Safe from any thread: it takes no lock and never
 * allocates. It may set errno.
 */
#ifndef ACCOUNTD_SAMPLER_H
#define ACCOUNTD_SAMPLER_H

#include "sites/unwind.h"

enum {
	SAMPLE_NONE = 0,
	SAMPLE_INHERITED = 1, /* the first stack of every page */
};

/* What a sampled block keeps across a realloc. */
struct sample {
	uint32_t stack_id;
	bool counted; /* among its stack's allocations already */
	uint64_t birth_ns;
};

/* Decides on a new block, and takes the caller's stack if it is sampled. */
struct sample sampler_choose(const struct caller *caller, size_t bytes);
struct sample sampler_resize(const struct caller *caller, const struct sample *old,
			     size_t old_bytes, size_t bytes);

void sampler_note_failure(const struct caller *caller, size_t bytes);

/* The index is that of the block's ladder entry. Adding fails if the page has no room.
 * Removing leaves errno alone. */
bool sampler_add(size_t index, uintptr_t address, size_t bytes, const struct sample *sample);
struct sample sampler_remove(size_t index, size_t bytes);

/* Gives back the memory of these entries' records, none of which is in use. */
void sampler_forget(size_t first_index, size_t count);

/* Starts a new page's stacks, after threads_inherit(). Earlier samples become the inherited site.
 */
void sampler_fill_segment(void);

/* Spreads every bit of a number over all the others (the finaliser of SplitMix64). */
static inline uint64_t sampler_mix(uint64_t value)
{
	value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
	return value ^ (value >> 31);
}

#endif
