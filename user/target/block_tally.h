/*
 * block_tally: a heap's blocks, counted by size, with the addresses of a sample of each size.
 * One thread uses a tally at a time.
 *
 * A block is in the sample if the hash of its address is below its bin's threshold, which is halved
 * whenever the sample is full. So the sample is uniform, its memory is bounded, and the next walk
 * picks the same blocks again, which keeps the luck of the draw out of their growth.
 */
#ifndef ACCOUNTD_TARGET_BLOCK_TALLY_H
#define ACCOUNTD_TARGET_BLOCK_TALLY_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Sizes up to 1 KiB have a bin each. Each doubling beyond that has 16. */
enum { TALLY_BINS = 128 + 16 * 55 };

struct tally_bin {
	int64_t blocks;
	double bytes;
	int64_t free_blocks; /* among those, although the sample cannot tell which */
	unsigned halvings;   /* of the threshold */
	GArray *sample;	     /* uint64_t; NULL while there is no block */
};

struct block_tally {
	struct tally_bin bins[TALLY_BINS];
};

struct block_tally *block_tally_new(void);
void block_tally_free(struct block_tally *tally); /* NULL is fine */

unsigned block_tally_bin(uint64_t block_bytes);

/* The address is the one that the program was given. */
void block_tally_add(struct block_tally *tally, uint64_t address, uint64_t block_bytes);

/* Says that so many of the blocks that were added are in fact free. */
void block_tally_discount(struct block_tally *tally, uint64_t block_bytes, int64_t blocks);

void block_tally_merge(struct block_tally *into, const struct block_tally *from);

/* Where a sampled block stands in a random order of its bin's sample, from 0 up to 1. */
double block_tally_rank(const struct tally_bin *bin, uint64_t address);

#endif
