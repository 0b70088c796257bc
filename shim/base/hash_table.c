#include "base/hash_table.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/kernel.h"

/* This would be the key of a noted block at NULL, so no reader takes it for a block. */
#define PLACEHOLDER LAYOUT_KEY_NOTED

static size_t level_buckets(unsigned level)
{
	return (size_t)LAYOUT_FIRST_BUCKETS << level;
}

static size_t level_bytes(unsigned level)
{
	return level_buckets(level) * sizeof(struct layout_bucket);
}

/*
 * Each level hashes differently, or keys that overflowed one bucket would collide again. Addresses
 * in one page get neighbouring buckets, which the processor prefetches.
 */
static size_t bucket_of(uint64_t key, unsigned level)
{
	uint64_t hash = key / LAYOUT_PAGE * UINT64_C(0x9e3779b97f4a7c15);

	hash = (hash ^ (hash >> 32) ^ level) * UINT64_C(0xd6e8feb86659fd93);
	return ((hash >> 40) + key % LAYOUT_PAGE / 16) & (level_buckets(level) - 1);
}

static struct hash_entry entry_at(uint64_t *keys, unsigned level, size_t bucket, unsigned i)
{
	size_t earlier_buckets = level_buckets(level) - LAYOUT_FIRST_BUCKETS + bucket;

	return (struct hash_entry){ &keys[i], earlier_buckets * LAYOUT_BUCKET_KEYS + i };
}

/* A bit for each place that holds the key. A branch for each would often be mispredicted. */
HOT_INLINE unsigned places_of(const uint64_t *keys, uint64_t key)
{
	unsigned places = 0;

#pragma GCC unroll 8
	for (unsigned i = LAYOUT_BUCKET_KEYS; i-- > 0;)
		places = opaque(places * 2 + (peek(&keys[i]) == key));
	return places;
}

/* Keys go to the top level while it has room, and it is as large as all the others together. */
struct hash_entry hash_table_find(const struct layout_hash_table *table, uint64_t key)
{
	for (unsigned level = load_acquire(&table->level_count); level-- > 0;) {
		size_t bucket = bucket_of(key, level);
		uint64_t *keys = load_relaxed(&table->levels[level])[bucket].keys;
		unsigned places = places_of(keys, key);

		if (places)
			return entry_at(keys, level, bucket, __builtin_ctz(places));
	}
	return (struct hash_entry){ 0 };
}

OUTLINED static bool add_level(struct layout_hash_table *table, unsigned level)
{
	if (level == LAYOUT_LEVELS)
		return false;
	if (kernel_map_once((void **)&table->levels[level], level_bytes(level)))
		kernel_list_own(load_relaxed(&table->levels[level]), level_bytes(level));
	else if (!load_acquire(&table->levels[level]))
		return false;
	raise_to(&table->level_count, level + 1);
	return true;
}

struct hash_entry hash_table_add(struct layout_hash_table *table, uint64_t key)
{
	unsigned height;

	do {
		height = load_acquire(&table->level_count);
		for (unsigned level = height; level-- > 0;) {
			size_t bucket = bucket_of(key, level);
			uint64_t *keys = load_relaxed(&table->levels[level])[bucket].keys;

			for (unsigned places = places_of(keys, 0); places; places &= places - 1) {
				if (change(&keys[__builtin_ctz(places)], 0, key))
					return entry_at(keys, level, bucket, __builtin_ctz(places));
			}
		}
	} while (add_level(table, height));
	return (struct hash_entry){ 0 };
}

void hash_table_visit(const struct layout_hash_table *table,
		      void (*visit)(uint64_t key, uint64_t value))
{
	for (unsigned level = 0; level < table->level_count; level++) {
		for (size_t i = 0; i < level_buckets(level) * LAYOUT_BUCKET_KEYS; i++) {
			const struct layout_bucket *bucket =
				&table->levels[level][i / LAYOUT_BUCKET_KEYS];
			uint64_t key = load_relaxed(&bucket->keys[i % LAYOUT_BUCKET_KEYS]);

			if (key)
				visit(key, bucket->values[i % LAYOUT_BUCKET_KEYS]);
		}
	}
}

size_t hash_table_pages(const struct layout_hash_table *table)
{
	return (level_bytes(load_acquire(&table->level_count)) - level_bytes(0)) / getpagesize();
}

static bool was_emptied(const struct layout_bucket *buckets, size_t count)
{
	uint64_t values = 0;

	for (const struct layout_bucket *bucket = buckets; bucket < buckets + count; bucket++) {
		for (size_t i = 0; i < LAYOUT_BUCKET_KEYS; i++) {
			if (load_relaxed(&bucket->keys[i]))
				return false;
			values |= load_relaxed(&bucket->values[i]);
		}
	}
	return values;
}

static uint64_t *key_at(struct layout_bucket *buckets, size_t entry)
{
	return &buckets[entry / LAYOUT_BUCKET_KEYS].keys[entry % LAYOUT_BUCKET_KEYS];
}

/*
 * It fills the page with a placeholder key to keep writers out. Discarding the page clears those.
 */
void hash_table_release(struct layout_hash_table *table, size_t page,
			void (*forget)(size_t first_index, size_t count))
{
	size_t page_bytes = getpagesize(), count = page_bytes / sizeof(struct layout_bucket);
	size_t entries = count * LAYOUT_BUCKET_KEYS, filled = 0;
	unsigned level = 0;

	/* A level that is smaller than a page is left alone. */
	while (page >= level_bytes(level) / page_bytes)
		page -= level_bytes(level++) / page_bytes;

	struct layout_bucket *buckets = load_acquire(&table->levels[level]) + page * count;

	if (!was_emptied(buckets, count))
		return;
	while (filled < entries && change(key_at(buckets, filled), 0, PLACEHOLDER))
		filled++;
	if (filled == entries) {
		forget(entry_at(buckets->keys, level, page * count, 0).index, entries);
		if (kernel_advise(buckets, page_bytes, MADV_DONTNEED))
			return;
	}
	while (filled > 0)
		store_release(key_at(buckets, --filled), 0);
}

void hash_table_clear(struct layout_hash_table *table)
{
	for (unsigned level = 0; level < LAYOUT_LEVELS && table->levels[level]; level++) {
		if (!kernel_advise(table->levels[level], level_bytes(level), MADV_DONTNEED))
			memset(table->levels[level], 0, level_bytes(level));
	}
	table->level_count = 0;
}
