/* mallocx: hooks on jemalloc's own entry points, where the process began with a jemalloc. */
#include "preload/entry.h"
#include "preload/loader.h"

enum { FLAG_LG_ALIGN = 0x3f };

static struct {
	void *(*mallocx)(size_t bytes, int flags);
	void *(*rallocx)(void *block, size_t bytes, int flags);
	size_t (*xallocx)(void *block, size_t bytes, size_t extra, int flags);
	void (*dallocx)(void *block, int flags);
	void (*sdallocx)(void *block, size_t bytes, int flags);
} real;

static size_t alignment_of(int flags)
{
	return (size_t)1 << (flags & FLAG_LG_ALIGN);
}

static void *hook_mallocx(size_t bytes, int flags)
{
	bool nested = next_begin();
	void *block = real.mallocx(bytes, flags);

	next_end(nested);
	return entry_aligned(block, bytes,
			     next_span(bytes, alignment_of(flags), next.mixed_mallocx));
}

static void *hook_rallocx(void *block, size_t bytes, int flags)
{
	struct removed_block old;

	track_remove(&old, block, 0);

	bool nested = next_begin();

	block = real.rallocx(block, bytes, flags);
	next_end(nested);
	track_reinsert(&old, block, bytes,
		       next_span(bytes, alignment_of(flags), next.mixed_mallocx));
	return block;
}

/* It has failed if the block is still smaller than asked. Else the extra counts as far as given. */
static size_t hook_xallocx(void *block, size_t bytes, size_t extra, int flags)
{
	struct removed_block old;
	bool nested = next_begin();
	size_t usable = real.xallocx(block, bytes, extra, flags);

	next_end(nested);
	/* The block never moves, so it stayed the caller's all along. */
	if (usable >= bytes) {
		track_remove(&old, block, 0);
		track_reinsert(&old, block, usable - bytes < extra ? usable : bytes + extra,
			       next.mixed_mallocx ? TABLE_SPAN_UNKNOWN : usable);
	}
	return usable;
}

/* Returns whether jemalloc is to free the block. */
HOT_INLINE bool freeing(void *block)
{
	enum track_step step = entry_freeing(block);

	return likely(step == TRACK_DONE) || entry_freeing_slowly(block, step);
}

static void hook_dallocx(void *block, int flags)
{
	if (freeing(block)) {
		bool nested = next_begin();

		real.dallocx(block, flags);
		next_end(nested);
	}
}

static void hook_sdallocx(void *block, size_t bytes, int flags)
{
	if (freeing(block)) {
		bool nested = next_begin();

		real.sdallocx(block, bytes, flags);
		next_end(nested);
	}
}

HOT static void *light_mallocx(size_t bytes, int flags)
{
	return (entry_allocates_lightly(bytes) ? real.mallocx : hook_mallocx)(bytes, flags);
}

HOT static void light_dallocx(void *block, int flags)
{
	(entry_frees_lightly(block) ? real.dallocx : hook_dallocx)(block, flags);
}

HOT static void light_sdallocx(void *block, size_t bytes, int flags)
{
	(entry_frees_lightly(block) ? real.sdallocx : hook_sdallocx)(block, bytes, flags);
}

void mallocx_hook(const struct link_map *definer, bool light)
{
	real.mallocx = loader_hook(definer, "mallocx", light ? light_mallocx : hook_mallocx);
	real.rallocx = loader_hook(definer, "rallocx", hook_rallocx);
	real.xallocx = loader_hook(definer, "xallocx", hook_xallocx);
	real.dallocx = loader_hook(definer, "dallocx", light ? light_dallocx : hook_dallocx);
	real.sdallocx = loader_hook(definer, "sdallocx", light ? light_sdallocx : hook_sdallocx);
}
