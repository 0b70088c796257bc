/* malloc: the C library's entry points. Each forwards its arguments untouched, exactly once. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "preload/entry.h"

/* SIZE_MAX if it overflows. */
HOT_INLINE size_t product(size_t count, size_t size)
{
	size_t bytes;

	return unlikely(__builtin_mul_overflow(count, size, &bytes)) ? SIZE_MAX : bytes;
}

/* These are apart so that light mode's fast paths need no stack frame, and end in a jump. */
OUTLINED static void *malloc_sampled(size_t bytes)
{
	return light_reached(next.malloc(bytes), bytes, bytes, 0);
}

OUTLINED static void *calloc_sampled(size_t count, size_t size)
{
	size_t bytes = product(count, size);

	return light_reached(next.calloc(count, size), bytes, bytes, 0);
}

OUTLINED static void *realloc_sampled(void *old, size_t bytes)
{
	return light_reached(next.realloc(old, bytes), bytes, bytes, 0);
}

EXPORT HOT void *malloc(size_t bytes)
{
	if (entry_count_is_light())
		return unlikely(light_charge(bytes)) ? malloc_sampled(bytes) : next.malloc(bytes);

	size_t kept_bytes = copied(bytes);

	return entry_allocated(next.malloc(bytes), kept_bytes);
}

EXPORT HOT void *calloc(size_t count, size_t size)
{
	if (entry_count_is_light())
		return unlikely(light_charge(product(count, size))) ? calloc_sampled(count, size)
								    : next.calloc(count, size);

	size_t bytes = product(copied(count), size);

	return entry_allocated(next.calloc(count, size), bytes);
}

/* The slow paths take the count back, since the audit expects it just before the real call. */
OUTLINED static void free_slowly(void *block, enum track_step step)
{
	self.calls--;
	if (entry_freeing_slowly(block, step)) {
		self.calls++;
		next.free(block);
	}
}

OUTLINED static void free_near_sample(void *block)
{
	if (filter_may_have(block))
		free_slowly(block, TRACK_DECLINED);
	else
		next.free(block);
}

EXPORT HOT void free(void *block)
{
	if (entry_count_is_light()) {
		if (unlikely(filter_is_near(block))) {
			free_near_sample(block);
		} else {
			keep_apart("light");
			next.free(block);
		}
		return;
	}

	enum track_step step = entry_freeing(block);

	if (unlikely(step != TRACK_DONE) && block) {
		free_slowly(block, step);
		return;
	}
	keep_apart("exact");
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

	self.calls--;
	if (next_is_early(block))
		return next_move_early(block, bytes);
	track_remove(&old, block, 0);
	self.calls++;
	return reinsert(&old, next.realloc(block, bytes), bytes);
}

HOT_INLINE void *realloc_fast(enum layout_form form, void *old, size_t bytes)
{
	enum track_step step = TRACK_DECLINED;
	size_t old_bytes = 0;

	if (unlikely(!track_fast_remove(form, 0, old, &old_bytes)))
		return realloc_slowly(old, bytes);

	void *block = next.realloc(old, bytes);
	uintptr_t armed = self_anew.armed;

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
	if (entry_count_is_light()) {
		if (unlikely(filter_may_have(old)))
			return realloc_slowly(old, bytes);
		return unlikely(light_charge(bytes)) ? realloc_sampled(old, bytes)
						     : next.realloc(old, bytes);
	}
	old = copied(old);
	bytes = copied(bytes);
	if (!old)
		return entry_allocated(next.realloc(NULL, bytes), bytes);
	if (self.armed & LAYOUT_FLAT)
		return realloc_fast(LAYOUT_FLAT, old, bytes);
	if (self.armed & LAYOUT_ROWS)
		return realloc_fast(LAYOUT_ROWS, old, bytes);
	return realloc_slowly(old, bytes);
}

/* For an allocator that has its own reallocarray, which may not call realloc. */
static void *reallocarray_by_allocator(void *block, size_t count, size_t size, size_t bytes)
{
	struct removed_block old;

	track_remove(&old, block, 0);

	bool nested = next_begin();

	block = next.reallocarray(block, count, size);
	next_end(nested);
	return reinsert(&old, block, bytes);
}

/* libc's calls realloc through the PLT, and so does this, to reach an executable's own realloc. */
EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
	size_t bytes;
	bool overflows = __builtin_mul_overflow(count, size, &bytes);

	life_ready();
	if (next.reallocarray && settings.form == LAYOUT_PLANES && !next_is_early(block))
		return reallocarray_by_allocator(block, count, size, overflows ? SIZE_MAX : bytes);
	if (next.reallocarray && !next_is_early(block))
		return next.reallocarray(block, count, size);
	if (overflows) {
		errno = ENOMEM;
		return track_alloc(NULL, SIZE_MAX, TABLE_SPAN_UNKNOWN, 0);
	}
	return realloc(block, bytes);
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
	uint64_t calls = self.calls;
	void *block = (*function)(alignment, bytes);

	next_end(nested);
	/* Before 2.34, glibc's may call the allocator's __memalign_hook, which leads to the shim.
	 */
	if (unlikely(next.mixed && self.calls != calls) && block && track_is_mallocs(block))
		return block;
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
