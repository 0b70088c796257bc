/*
 * filter: tells light mode's free, with one load, that a block is not a sample.
 *
 * It has one byte for each 4 KiB of addresses, so only the part for the heap is ever touched: it
 * grows with the heap, by 1 byte in 4,096. Addresses 16 GiB apart share a byte.
 *
 *   0           no sample begins there
 *   1 to 126    that many do
 *   127         too many to count; it stays so
 *   128 to 255  one does, and the low 7 bits are those of its address over 32
 *
 * Example: with one sample, at 0x7040, byte 7 is 128 + 0x40 / 32 = 130. Freeing 0x9000 stops at the
 * first test and freeing 0x7100 at the second. Only 0x7040 to 0x705f go on to the hash table.
 *
 * Safe from any thread. Relaxed accesses are enough, since a block reaches the thread that frees it
 * through the program's own synchronisation.
 */
#ifndef ACCOUNTD_FILTER_H
#define ACCOUNTD_FILTER_H

#include "base/compiler.h"

enum { FILTER_SHIFT = 12, FILTER_BYTES = 1 << 22, FILTER_FULL = 127, FILTER_SINGLE = 128 };

extern INTERNAL uint8_t *filter;

/* Maps it. Nothing else here may be called unless this has succeeded. */
bool filter_start(void);

void filter_add(uintptr_t address);
void filter_remove(uintptr_t address);

/* From now on, every address of this range passes both tests. */
void filter_add_range(const void *start, size_t bytes);

HOT_INLINE uint8_t *filter_cell(uintptr_t address)
{
	return filter + (address >> FILTER_SHIFT) % FILTER_BYTES;
}

HOT_INLINE uint8_t filter_single(uintptr_t address)
{
	return FILTER_SINGLE | (uint8_t)(address / 32);
}

/* The first test, which about one block in a hundred passes. */
HOT_INLINE bool filter_is_near(const void *block)
{
	return peek(filter_cell((uintptr_t)block));
}

/* Both tests. */
HOT_INLINE bool filter_may_have(const void *block)
{
	uint8_t cell = load_relaxed(filter_cell((uintptr_t)block));

	return cell && (cell < FILTER_SINGLE || cell == filter_single((uintptr_t)block));
}

#endif
