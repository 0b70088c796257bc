/*
 * extents: the runs of pages that a target's jemalloc manages, in address order.
 *
 * The target keeps running, so each extent is as it was when the cursor passed. One thread uses a
 * cursor at a time. Its memory is bounded, and it reads only resident pages. Errors are negative
 * errnos.
 */
#ifndef ACCOUNTD_ALLOCATORS_JEMALLOC_EXTENTS_H
#define ACCOUNTD_ALLOCATORS_JEMALLOC_EXTENTS_H

#include "target/target.h"

enum jemalloc_state { JEMALLOC_ACTIVE, JEMALLOC_DIRTY, JEMALLOC_MUZZY, JEMALLOC_RETAINED };

struct jemalloc_extent {
	uint64_t start; /* page-aligned, as is end; extents never overlap */
	uint64_t end;
	enum jemalloc_state state;
	int64_t region_bytes; /* the size class of an active slab, else 0 */
	int64_t used_bytes;   /* handed out, also to thread caches */
};

struct jemalloc_extents;

/*
 * Covers every jemalloc in the process. -ENOENT if there is none, -EPROTO if its layout is not
 * known. The target and its maps must outlive the cursor.
 */
int jemalloc_extents_open(const struct target *target, const GArray *maps,
			  struct jemalloc_extents **extents);

/* Returns 1 with the next extent, 0 after the last, or an error. */
int jemalloc_extents_next(struct jemalloc_extents *extents, struct jemalloc_extent *extent);

void jemalloc_extents_close(struct jemalloc_extents *extents); /* NULL is fine */

#endif
