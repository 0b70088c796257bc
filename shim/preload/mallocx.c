/*
 * mallocx: jemalloc's own entry points.
 *
 * A program that probes for them finds the shim's, so they must also work with no jemalloc behind.
 * nallocx, sallocx and mallctl, by which libraries tell that jemalloc is there, are left alone.
 */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "preload/entry.h"

enum { FLAG_LG_ALIGN = 0x3f, FLAG_ZERO = 0x40 };

EXPORT void *mallocx(size_t bytes, int flags);
EXPORT void *rallocx(void *old, size_t bytes, int flags);
EXPORT size_t xallocx(void *block, size_t bytes, size_t extra, int flags);
EXPORT void dallocx(void *block, int flags);
EXPORT void sdallocx(void *block, size_t bytes, int flags);

static size_t alignment_of(int flags)
{
	return (size_t)1 << (flags & FLAG_LG_ALIGN);
}

static bool is_overaligned(int flags)
{
	return alignment_of(flags) > sizeof(void *);
}

static void *zero_from(char *block, size_t start, int flags)
{
	size_t end = block && flags & FLAG_ZERO ? malloc_usable_size(block) : 0;

	if (end > start)
		memset(block + start, 0, end - start);
	return block;
}

static void *mallocx_by_libc(size_t bytes, int flags)
{
	return zero_from(is_overaligned(flags) ? memalign(alignment_of(flags), bytes)
					       : malloc(bytes),
			 0, flags);
}

static void *rallocx_by_libc(void *old, size_t bytes, int flags)
{
	size_t old_bytes = malloc_usable_size(old);

	if (!is_overaligned(flags))
		return zero_from(realloc(old, bytes ? bytes : 1), old_bytes, flags);

	void *block = mallocx_by_libc(bytes, flags);

	if (block) {
		memcpy(block, old, old_bytes < bytes ? old_bytes : bytes);
		free(old);
	}
	return block;
}

EXPORT void *mallocx(size_t bytes, int flags)
{
	life_ready();
	if (!next.mallocx)
		return mallocx_by_libc(bytes, flags);

	bool nested = next_begin();
	void *block = next.mallocx(bytes, flags);

	next_end(nested);
	return entry_aligned(block, bytes,
			     next_span(bytes, alignment_of(flags), next.mixed_mallocx));
}

EXPORT void *rallocx(void *block, size_t bytes, int flags)
{
	struct removed_block old;

	life_ready();
	if (!next.rallocx || next_is_early(block))
		return rallocx_by_libc(block, bytes, flags);
	track_remove(&old, block, 0);

	bool nested = next_begin();

	block = next.rallocx(block, bytes, flags);
	next_end(nested);
	track_reinsert(&old, block, bytes,
		       next_span(bytes, alignment_of(flags), next.mixed_mallocx));
	return block;
}

/* It has failed if the block is still smaller than asked. Else the extra counts as far as given. */
EXPORT size_t xallocx(void *block, size_t bytes, size_t extra, int flags)
{
	struct removed_block old;
	size_t usable;

	life_ready();
	if (next.xallocx) {
		bool nested = next_begin();

		usable = next.xallocx(block, bytes, extra, flags);
		next_end(nested);
	} else {
		usable = malloc_usable_size(block);
	}
	/* The block never moves, so it stayed the caller's all along. */
	if (usable >= bytes) {
		track_remove(&old, block, 0);
		track_reinsert(&old, block, usable - bytes < extra ? usable : bytes + extra,
			       next.xallocx && !next.mixed_mallocx ? usable : TABLE_SPAN_UNKNOWN);
	}
	return usable;
}

/* Returns whether jemalloc is to free the block. */
HOT_INLINE bool freeing(void *block, const void *function)
{
	if (unlikely(!function)) {
		free(block);
		return false;
	}

	enum track_step step = entry_freeing(block);

	return likely(step == TRACK_DONE) || entry_freeing_slowly(block, step);
}

EXPORT void dallocx(void *block, int flags)
{
	if (freeing(block, next.dallocx)) {
		bool nested = next_begin();

		next.dallocx(block, flags);
		next_end(nested);
	}
}

EXPORT void sdallocx(void *block, size_t bytes, int flags)
{
	if (freeing(block, next.sdallocx)) {
		bool nested = next_begin();

		next.sdallocx(block, bytes, flags);
		next_end(nested);
	}
}
