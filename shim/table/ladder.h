/*
 * ladder: a hash table that grows without moving anything, so it needs no lock.
 *
 * It is a series of rungs, each twice the one before. A key lives in its bucket of some rung
 * that had room. Any thread may add a key; only the key's owner may remove it. A key is never 0.
 */
#ifndef ACCOUNTD_LADDER_H
#define ACCOUNTD_LADDER_H

#include "core/compiler.h"
#include "table/layout.h"

struct ladder_entry {
	uint64_t *key; /* NULL for no entry */
	size_t index;  /* among all of the ladder's entries */
};

struct ladder_entry ladder_find(const struct layout_ladder *ladder, uint64_t key);

/* The entry's value is 0. There is no entry if memory ran out. */
struct ladder_entry ladder_add(struct layout_ladder *ladder, uint64_t key);

/* Only while no other thread uses it. */
void ladder_clear(struct layout_ladder *ladder);

static inline uint64_t *ladder_value(struct ladder_entry entry)
{
	return entry.key + LAYOUT_BUCKET_KEYS;
}

static inline void ladder_remove(struct ladder_entry entry)
{
	store_relaxed(ladder_value(entry), 0);
	store_release(entry.key, 0);
}

#endif
