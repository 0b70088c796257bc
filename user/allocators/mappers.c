#include "allocators/mappers.h"

/* Every allocator is named within this many frames of its mmap, inlined ones included. */
enum { NEAREST_FRAMES = 8 };

/* A module's path, or a function of an allocator that is linked into a larger file. */
static const char pattern[] =
	"/lib(jemalloc|mimalloc|tcmalloc)[^/]*$"
	"|^(sysmalloc|(alloc_)?new_heap|mremap_chunk)"		 /* glibc */
	"|^\\w*(pages_map|pages_commit_impl|extent_alloc_mmap)$" /* jemalloc, with any prefix */
	"|^_?mi_(unix_mmap|prim_alloc|os_)"			 /* mimalloc */
	"|^(TCMalloc_SystemAlloc|MmapSysAllocator::)";		 /* tcmalloc */

bool mappers_is_allocator(const GArray *frames)
{
	static GRegex *compiled;

	if (g_once_init_enter(&compiled))
		g_once_init_leave(&compiled, g_regex_new(pattern, 0, 0, NULL));
	for (guint i = 0; i < MIN(frames->len, NEAREST_FRAMES); i++) {
		const struct frame *frame = &g_array_index(frames, struct frame, i);

		if ((frame->module && g_regex_match(compiled, frame->module, 0, NULL)) ||
		    (frame->function && g_regex_match(compiled, frame->function, 0, NULL)))
			return true;
	}
	return false;
}
