/*
 * directory: takes the quick paths from an address to its leaf's cells in one step.
 *
 * It lists open leaves only, so a sweep closes a leaf by striking it out. A fork wipes the tags,
 * which sends the child's first call down the slow path. Of two leaves that lie a multiple of
 * 256 GiB apart, the first keeps the entry for good, and calls for the other are not quick.
 */
#ifndef ACCOUNTD_DIRECTORY_H
#define ACCOUNTD_DIRECTORY_H

#include "base/kernel.h"
#include "layout.h"

enum { DIRECTORY_ENTRIES = 1 << 16 };

/* The margins take up the rest of the first and the last page that is wiped. */
struct directory {
	char margin[KERNEL_MAX_PAGE_BYTES];
	uint64_t owner; /* the page's id; 0 before the start and after a fork */
	uint64_t tags[DIRECTORY_ENTRIES];
	char second_margin[KERNEL_MAX_PAGE_BYTES];
	uint64_t bases[DIRECTORY_ENTRIES];
};

extern INTERNAL struct directory directory;

void directory_start(void);

/* For a leaf that is open. A writer may do it between thread_enter() and thread_leave(). */
void directory_list(const struct layout_leaf *leaf);
void directory_strike(const struct layout_leaf *leaf);
bool directory_lists(const struct layout_leaf *leaf);

/* The first leaf of addresses never opens, so the heap's tag 0 needs no entry. */
HOT_INLINE uint64_t directory_tag(uintptr_t address, bool noted)
{
	return (address >> LAYOUT_LEAF_SHIFT) +
	       (noted ? (UINT64_C(1) << (64 - LAYOUT_LEAF_SHIFT)) + DIRECTORY_ENTRIES / 2 : 0);
}

/* Gives what leaf_base() does for the leaf, if it is listed. */
HOT_INLINE bool directory_find(uint64_t tag, uintptr_t *base)
{
	const struct directory *whole = opaque(&directory);
	const uint64_t *entry = whole->tags + tag % DIRECTORY_ENTRIES;

	if (unlikely(peek(entry) != tag))
		return false;
	compiler_fence();
	*base = peek(entry + (whole->bases - whole->tags));
	return true;
}

#endif
