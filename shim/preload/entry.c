#include "preload/entry.h"

/* The armed slot, if the call is the program's own and the allocator one that is not known. */
HOT_INLINE struct thread_counts *entry_in_planes(void)
{
	return settings.form == LAYOUT_PLANES && !self.forwarding && !settings.light
		       ? thread_armed()
		       : NULL;
}

void *entry_allocated_slowly(void *block, size_t bytes)
{
	struct thread_counts *thread = entry_in_planes();

	if (thread && track_fast_alloc(thread, LAYOUT_PLANES, 0, block, bytes))
		return block;
	return track_alloc(block, bytes, bytes, 0);
}

void *entry_aligned(void *block, size_t bytes, size_t span)
{
	return span == bytes ? entry_allocated(block, bytes) : track_alloc(block, bytes, span, 0);
}

bool entry_freeing_slowly(void *block, enum track_step step)
{
	struct thread_counts *thread = entry_in_planes();

	if (self.forwarding)
		self.freed_inside = block;
	if (thread)
		step = track_fast_free(thread, LAYOUT_PLANES, 0, block);
	if (step == TRACK_RENEW)
		track_renew();
	else if (next_is_early(block))
		return false;
	else if (step == TRACK_DECLINED)
		track_free(block, 0);
	return true;
}
