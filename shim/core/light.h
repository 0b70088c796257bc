/*
 * light: what happens around each call in light mode, which keeps no side table.
 *
 * An allocation takes its size from the thread's gap to the next sample, and a free asks the filter
 * whether its block may be one. Only the samples are remembered, in the hash table. track.h hands
 * its calls on to these functions, so an entry point needs them only to be fast.
 *
 * Safe from any thread; errno is left alone.
 */
#ifndef ACCOUNTD_LIGHT_H
#define ACCOUNTD_LIGHT_H

#include "core/track.h"
#include "sites/estimate.h"
#include "table/filter.h"

/* Takes a block from the gap. If that returns true, light_reached() must follow the real call. */
HOT_INLINE bool light_charge(size_t bytes)
{
	return take_own_unsigned(&self.light_gap, estimate_cost(bytes));
}

/* Samples the block, and draws the next gap. The arguments and result are track_alloc()'s. */
void *light_reached(void *block, size_t bytes, size_t span, unsigned share);

/* The allocator has just handed this block out, so a sample of it is stale. Returns the block. */
void *light_retire(void *block);

/* The rest do what their namesakes in track.h do, once life_ready() has said yes. */
void *light_alloc(void *block, size_t bytes, size_t span, unsigned share);
void light_remove(struct removed_block *old, void *block, unsigned share);
void light_reinsert(const struct removed_block *old, void *block, size_t bytes, size_t span);

/*
 * For a share whose frees all bring their sizes. The slots count its bytes exactly, and its blocks
 * are sampled for their stacks alone. A realloc begins with light_remove(), and sets old->bytes.
 */
void light_sized_reinsert(const struct removed_block *old, void *block, size_t bytes);
void light_sized_free(void *block, size_t bytes, unsigned share);

/* Marks a share as such. True if it is the one that an adapter may count in its own code. */
bool light_open_sized(unsigned share);

/* Gives the function that says what a share's allocator holds for a block, less a header. */
void light_measure(unsigned share, size_t (*usable_size)(void *block), size_t header_bytes);

/* Writes light mode's part of a new segment, which in a child includes the inherited samples. */
void light_fill_segment(void);

#endif
