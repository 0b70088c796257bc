/*
 * ladder: a hash table that grows without moving anything, so it needs no lock.
 *
 * It is a series of rungs, each twice the one before. A key lives in its bucket of some rung
 * that had room. Any thread may add a key; only the key's owner may remove it. A key is never 0.
 */
#ifndef ACCOUNTD_LADDER_H
#define ACCOUNTD_LADDER_H

#include "base/compiler.h"
#include "layout.h"

struct ladder_entry {
	uint64_t *key; /* NULL for no entry */
	size_t index;  /* among all of the ladder's entries */
};

struct ladder_entry ladder_find(const struct layout_ladder *ladder, uint64_t key);

/* The entry's value is 0, or 1 if a key was removed from it. There is no entry if memory ran out.
 */
struct ladder_entry ladder_add(struct layout_ladder *ladder, uint64_t key);

/* How many of the kernel's pages its rungs could fill. */
size_t ladder_pages(const struct layout_ladder *ladder);

/*
 * Gives one of those pages back if it has had keys and has none now. It first calls forget() with
 * the page's entries, none of which can be taken meanwhile. One thread at a time.
 */
void ladder_release(struct layout_ladder *ladder, size_t page,
		    void (*forget)(size_t first_index, size_t count));

/* Only while no other thread uses it. */
void ladder_clear(struct layout_ladder *ladder);

static inline uint64_t *ladder_value(struct ladder_entry entry)
{
	return entry.key + LAYOUT_BUCKET_KEYS;
}

static inline void ladder_remove(struct ladder_entry entry)
{
	store_relaxed(ladder_value(entry), 1);
	store_release(entry.key, 0);
}

#endif
