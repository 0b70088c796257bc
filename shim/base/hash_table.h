/*
 * hash_table: a hash table that grows without moving anything, so it needs no lock.
 *
 * It is a series of levels, each twice the size of the one before. A key has one bucket of 8
 * entries in each level, and is stored in the newest level where that bucket has room. Any thread
 * may add a key; only the key's owner may remove it. A key is never 0.
 *
 * Example: with two levels, of 32 and 64 buckets, a new key tries its bucket in level 1 and then in
 * level 0. If both are full, level 2 is mapped and takes it. A lookup tries 2, 1, then 0.
 */
#ifndef ACCOUNTD_HASH_TABLE_H
#define ACCOUNTD_HASH_TABLE_H

#include "base/compiler.h"
#include "layout.h"

struct hash_entry {
	uint64_t *key; /* NULL for no entry */
	size_t index;  /* among all of the hash table's entries */
};

struct hash_entry hash_table_find(const struct layout_hash_table *table, uint64_t key);

/* The new entry's value is 0, or 1 if it was used before. Its key is NULL if memory ran out. */
struct hash_entry hash_table_add(struct layout_hash_table *table, uint64_t key);

/* Visits every key and its value. Keys that come and go meanwhile may be missed. */
void hash_table_visit(const struct layout_hash_table *table,
		      void (*visit)(uint64_t key, uint64_t value));

/* How many of the kernel's pages its levels could fill. */
size_t hash_table_pages(const struct layout_hash_table *table);

/*
 * Returns one of those pages to the kernel if it was used and is now empty. It first calls forget()
 * for the page's entries, which no thread can take meanwhile. One thread at a time.
 */
void hash_table_release(struct layout_hash_table *table, size_t page,
			void (*forget)(size_t first_index, size_t count));

/* Only while no other thread uses it. */
void hash_table_clear(struct layout_hash_table *table);

static inline uint64_t *hash_table_value(struct hash_entry entry)
{
	return entry.key + LAYOUT_BUCKET_KEYS;
}

static inline void hash_table_remove(struct hash_entry entry)
{
	store_relaxed(hash_table_value(entry), 1);
	store_release(entry.key, 0);
}

/* Spreads every bit of a number over all the others (the finaliser of SplitMix64). */
static inline uint64_t hash_mix(uint64_t value)
{
	value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
	return value ^ (value >> 31);
}

#endif
