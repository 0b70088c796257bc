/*
 * next: the functions that the preloaded shim stands in front of. Fixed once it has started.
 *
 * Finding them may allocate. Until then, blocks come from a small static arena, and are not
 * counted.
 */
#ifndef ACCOUNTD_NEXT_H
#define ACCOUNTD_NEXT_H

#include <link.h>

#include "core/life.h"
#include "state/thread.h"
#include "table/table.h"

/* Any but the first four may be NULL. */
struct next {
	void *(*malloc)(size_t bytes);
	void (*free)(void *block);
	void *(*calloc)(size_t count, size_t bytes);
	void *(*realloc)(void *block, size_t bytes);
	int (*posix_memalign)(void **block, size_t alignment, size_t bytes);
	void *(*aligned_alloc)(size_t alignment, size_t bytes);
	void *(*memalign)(size_t alignment, size_t bytes);
	void *(*valloc)(size_t bytes);
	void *(*pvalloc)(size_t bytes);
	void *(*reallocarray)(void *block, size_t count, size_t bytes); /* NULL for libc's */
	bool mixed; /* an allocator other than malloc's defines one of the aligned functions */
	bool mixed_mallocx;
};

extern INTERNAL struct next next;

/* The next definition of a symbol, and its module; or NULL. For the start only. */
const struct link_map *next_definer(const char *name);
void *next_find(const char *name);
bool next_has_own_reallocarray(void);

/* Each of these files finds its own functions, at the start. */
void exec_find_next(void);
void hooks_find_next(void);
void mappings_find_next(void);
void syscalls_find_next(void);

/* If the allocator is a sanitizer's, has calls go straight to it. Not during an allocation. */
void next_leave_to_sanitizer(void);

/* Whether a block came from the static arena. It is never freed. */
bool next_is_early(const void *block);
void *next_move_early(void *block, size_t bytes);

/* These go around each call to the allocator that is not one of the first four. */
static inline bool next_begin(void)
{
	bool nested = self.forwarding;

	self.calls++;
	self.forwarding = settings.form == LAYOUT_PLANES;
	compiler_fence();
	return nested;
}

static inline void next_end(bool nested)
{
	compiler_fence();
	self.forwarding = nested;
}

/* The span of an aligned block, for table.h. Given no bytes, jemalloc may ignore the alignment. */
static inline size_t next_span(size_t bytes, size_t alignment, bool mixed)
{
	if (mixed || bytes == 0 || alignment & (alignment - 1) || (bytes | alignment) > UINT32_MAX)
		return TABLE_SPAN_UNKNOWN;
	if (settings.form != LAYOUT_ROWS || alignment == 0)
		return bytes;
	return round_up(bytes, alignment);
}

#endif
