/*
 * malloc: the C library's entry points. Each forwards its arguments untouched, exactly once.
 *
 * Those that libc builds on others are built the same way here, through the PLT, so that they
 * reach the malloc of an executable that has its own.
 */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "preload/entry.h"

EXPORT void free_sized(void *block, size_t bytes);
EXPORT void free_aligned_sized(void *block, size_t alignment, size_t bytes);

EXPORT HOT void *malloc(size_t bytes)
{
	self.calls++;
	return entry_allocated(next.malloc(bytes), bytes);
}

EXPORT HOT void *calloc(size_t count, size_t size)
{
	size_t bytes;

	if (unlikely(__builtin_mul_overflow(count, size, &bytes)))
		bytes = SIZE_MAX;
	self.calls++;
	return entry_allocated(next.calloc(count, size), bytes);
}

OUTLINED static void free_slowly(void *block, enum track_step step)
{
	if (entry_freeing_slowly(block, step)) {
		self.calls++;
		next.free(block);
	}
}

EXPORT HOT void free(void *block)
{
	enum track_step step = entry_freeing(block);

	if (unlikely(step != TRACK_DONE) && block) {
		free_slowly(block, step);
		return;
	}
	self.calls++;
	next.free(block);
}

/* Given a size of 0, an allocator that returns NULL has freed the block. */
static void *reinsert(const struct removed_block *old, void *block, size_t bytes)
{
	if (!block && bytes == 0)
		track_drop(old);
	else
		track_reinsert(old, block, bytes, bytes);
	return block;
}

OUTLINED static void *realloc_slowly(void *block, size_t bytes)
{
	struct removed_block old;

	if (next_is_early(block))
		return next_move_early(block, bytes);
	track_remove(&old, block, 0);
	self.calls++;
	return reinsert(&old, next.realloc(block, bytes), bytes);
}

HOT_INLINE void *realloc_fast(enum layout_form form, void *old, size_t bytes)
{
	enum track_step step = TRACK_DECLINED;
	size_t old_bytes;

	if (unlikely(!track_fast_remove(form, 0, old, &old_bytes)))
		return realloc_slowly(old, bytes);
	self.calls++;

	void *block = next.realloc(old, bytes);
	uintptr_t armed = self.armed;

	/* A block that grows past the least size for sampling is sampled as if it were new. */
	if (likely(armed && old_bytes >= settings.min_size_bytes))
		step = track_fast_reinsert(thread_of(armed, form), form, old_bytes, block, bytes);
	if (unlikely(step == TRACK_DECLINED))
		return reinsert(&(struct removed_block){ .block = old, .bytes = old_bytes }, block,
				bytes);
	if (unlikely(step == TRACK_RENEW))
		track_renew();
	return block;
}

EXPORT HOT void *realloc(void *old, size_t bytes)
{
	if (!old) {
		self.calls++;
		return entry_allocated(next.realloc(NULL, bytes), bytes);
	}
	if (self.armed & LAYOUT_FLAT)
		return realloc_fast(LAYOUT_FLAT, old, bytes);
	if (self.armed & LAYOUT_ROWS)
		return realloc_fast(LAYOUT_ROWS, old, bytes);
	return realloc_slowly(old, bytes);
}

EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
	size_t bytes;

	if (__builtin_mul_overflow(count, size, &bytes)) {
		errno = ENOMEM;
		return track_alloc(NULL, SIZE_MAX, TABLE_SPAN_UNKNOWN, 0);
	}
	return realloc(block, bytes);
}

EXPORT void free_sized(void *block, size_t bytes)
{
	(void)bytes;
	free(block);
}

EXPORT void free_aligned_sized(void *block, size_t alignment, size_t bytes)
{
	(void)alignment;
	(void)bytes;
	free(block);
}

/* Only the shim's own start can come here before the function is known. */
static void *too_early(void)
{
	errno = ENOMEM;
	return NULL;
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t bytes)
{
	life_ready();
	if (!next.posix_memalign)
		return ENOMEM;

	bool nested = next_begin();
	int err = next.posix_memalign(block, alignment, bytes);

	next_end(nested);
	entry_aligned(err ? NULL : *block, bytes, next_span(bytes, alignment, next.mixed));
	return err;
}

static void *forward_aligned(void *(*const *function)(size_t alignment, size_t bytes),
			     size_t alignment, size_t bytes)
{
	life_ready();
	if (!*function)
		return too_early();

	bool nested = next_begin();
	void *block = (*function)(alignment, bytes);

	next_end(nested);
	return entry_aligned(block, bytes, next_span(bytes, alignment, next.mixed));
}

EXPORT void *aligned_alloc(size_t alignment, size_t bytes)
{
	return forward_aligned(&next.aligned_alloc, alignment, bytes);
}

EXPORT void *memalign(size_t alignment, size_t bytes)
{
	return forward_aligned(&next.memalign, alignment, bytes);
}

/* These two may be libc's even where malloc is not. */
static void *forward_paged(void *(*const *function)(size_t bytes), size_t bytes)
{
	life_ready();
	if (!*function)
		return too_early();

	bool nested = next_begin();
	void *block = (*function)(bytes);

	next_end(nested);
	return track_alloc(block, bytes, TABLE_SPAN_UNKNOWN, 0);
}

EXPORT void *valloc(size_t bytes)
{
	return forward_paged(&next.valloc, bytes);
}

EXPORT void *pvalloc(size_t bytes)
{
	return forward_paged(&next.pvalloc, bytes);
}
