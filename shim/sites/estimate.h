/*
 * estimate: light mode's samples of the live heap, and the sums that a reader makes a balance from.
 *
 * A block is sampled as in sampler.h, but as if its size were rounded up to 256 bytes. Small blocks
 * carry most of an allocator's overhead, which the reader must know well. The extra samples have no
 * stack, so they are cheap, and call sites keep the weights that they have in exact mode.
 *
 * Example: with a mean of 512 KiB, a block of 16 bytes has a chance of 1 in 2,056. If glibc holds
 * 32 bytes for it, its sample adds 32,904 requested bytes to the sums, and 65,808 rounded ones. One
 * such sample in 16 also gets a stack.
 *
 * Safe from any thread: it takes no lock and never allocates. It may set errno.
 */
#ifndef ACCOUNTD_ESTIMATE_H
#define ACCOUNTD_ESTIMATE_H

#include "base/compiler.h"
#include "format.h"

enum { ESTIMATE_SIZE_BITS = 42 };

/* What the hash table holds for a sample. It gives the same sums when added and when removed. */
union estimate_sample {
	struct {
		uint64_t bytes : ESTIMATE_SIZE_BITS; /* requested */
		uint64_t slack : 11; /* rounded less requested bytes, packed; never 0 */
		uint64_t tick : 5;   /* when it was taken, in eighths of a second; it wraps */
		uint64_t share : 3;
		uint64_t sized : 1;   /* the slots count it exactly, so it is in no sum */
		uint64_t claimed : 1; /* another share counts it, so only its rounded size is summed
				       */
		uint64_t has_stack : 1;
	};
	uint64_t bits; /* 0 or 1 for no sample, as in a new entry of the hash table */
};
_Static_assert(sizeof(union estimate_sample) == sizeof(uint64_t), "it is one value");

/* What a block takes from the gap to the next sample. Unlike an addition, this cannot overflow. */
HOT_INLINE size_t estimate_cost(size_t bytes)
{
	return bytes | 255;
}

/* The chance that a block of this size is sampled. */
double estimate_chance(size_t bytes);

/* The size must fit ESTIMATE_SIZE_BITS. The rounded size is 0 if it is not known. */
union estimate_sample estimate_describe(size_t bytes, size_t rounded_bytes, unsigned share);

/* Each returns the requested bytes that the sample stands for. */
int64_t estimate_add(union estimate_sample sample);
int64_t estimate_remove(union estimate_sample sample);

/* The sum over all shares. */
int64_t estimate_bytes(void);

#endif
