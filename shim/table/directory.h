/*
 * directory: a direct-mapped cache that takes the fast path from an address to its leaf's cells.
 *
 * Example: 0x400400050 is in leaf number 0x400400050 >> 22 = 4,097. If tags[4097] is 4,097, its
 * flat cell is at bases[4097] + 0x400400050 / 32 * 2. Otherwise the call takes the slow path.
 *
 * It lists open leaves only, so reclaim closes a leaf by removing its tag. A fork wipes the tags,
 * which sends the child's first call down the slow path. Two leaves a multiple of 256 GiB apart
 * share an entry: the first keeps it, and the other always takes the slow path.
 */
#ifndef ACCOUNTD_DIRECTORY_H
#define ACCOUNTD_DIRECTORY_H

#include "base/kernel.h"
#include "format.h"
#include "layout.h"

enum { DIRECTORY_ENTRIES = 1 << 16 };

/* A fork wipes whole pages. The margins ensure that only the fields between them are in those. */
struct directory {
	char margin[KERNEL_MAX_PAGE_BYTES];
	uint64_t owner; /* the segment's id; 0 before the start and after a fork */
	/* Light mode has no tags. An adapter finds its thread's slot here, so a fork stops it too.
	 */
	struct thread_counts *inline_slots[FORMAT_SLOTS];
	uint64_t tags[DIRECTORY_ENTRIES];
	char second_margin[KERNEL_MAX_PAGE_BYTES];
	uint64_t bases[DIRECTORY_ENTRIES];
};

extern INTERNAL struct directory directory;

void directory_start(void);

/* For a leaf that is open. A writer may do it between thread_enter() and thread_leave(). */
void directory_list(const struct layout_leaf *leaf);
void directory_remove(const struct layout_leaf *leaf);
bool directory_lists(const struct layout_leaf *leaf);

/* An empty entry has tag 0. That is safe because leaf 0, the lowest 4 MiB, is never used. */
HOT_INLINE uint64_t directory_tag(uintptr_t address, bool noted)
{
	return (address >> LAYOUT_LEAF_SHIFT) +
	       (noted ? (UINT64_C(1) << (64 - LAYOUT_LEAF_SHIFT)) + DIRECTORY_ENTRIES / 2 : 0);
}

/* Gives what leaf_base() does for the leaf, if it is listed. */
HOT_INLINE bool directory_find(uint64_t tag, uintptr_t *base)
{
	const struct directory *whole = opaque(&directory);
	size_t index = tag % DIRECTORY_ENTRIES;

	if (unlikely(peek(&whole->tags[index]) != tag))
		return false;
	compiler_fence();
	*base = peek(&whole->bases[index]);
	return true;
}

#endif
