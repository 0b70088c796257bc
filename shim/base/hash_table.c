#include "base/hash_table.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/kernel.h"

/* The key of a noted block at NULL, which no reader takes for a block. */
#define BARRED LAYOUT_KEY_NOTED

static size_t rung_buckets(unsigned rung)
{
	return (size_t)LAYOUT_FIRST_BUCKETS << rung;
}

static size_t rung_bytes(unsigned rung)
{
	return rung_buckets(rung) * sizeof(struct layout_bucket);
}

/*
 * Each rung scatters the pages afresh, or keys that overflowed together would do so again. Within a
 * page, neighbours get neighbouring buckets, which the processor prefetches.
 */
static size_t bucket_of(uint64_t key, unsigned rung)
{
	uint64_t hash = key / LAYOUT_PAGE * UINT64_C(0x9e3779b97f4a7c15);

	hash = (hash ^ (hash >> 32) ^ rung) * UINT64_C(0xd6e8feb86659fd93);
	return ((hash >> 40) + key % LAYOUT_PAGE / 16) & (rung_buckets(rung) - 1);
}

static struct ladder_entry entry_at(uint64_t *keys, unsigned rung, size_t bucket, unsigned i)
{
	size_t earlier_buckets = rung_buckets(rung) - LAYOUT_FIRST_BUCKETS + bucket;

	return (struct ladder_entry){ &keys[i], earlier_buckets * LAYOUT_BUCKET_KEYS + i };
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

/* Keys go to the top rung while it has room, and it is as large as all the others together. */
struct ladder_entry ladder_find(const struct layout_ladder *ladder, uint64_t key)
{
	for (unsigned rung = load_acquire(&ladder->height); rung-- > 0;) {
		size_t bucket = bucket_of(key, rung);
		uint64_t *keys = load_relaxed(&ladder->rungs[rung])[bucket].keys;
		unsigned places = places_of(keys, key);

		if (places)
			return entry_at(keys, rung, bucket, __builtin_ctz(places));
	}
	return (struct ladder_entry){ 0 };
}

OUTLINED static bool raise_ladder(struct layout_ladder *ladder, unsigned rung)
{
	if (rung == LAYOUT_RUNGS)
		return false;
	if (kernel_map_once((void **)&ladder->rungs[rung], rung_bytes(rung)))
		kernel_list_own(load_relaxed(&ladder->rungs[rung]), rung_bytes(rung));
	else if (!load_acquire(&ladder->rungs[rung]))
		return false;
	raise_to(&ladder->height, rung + 1);
	return true;
}

struct ladder_entry ladder_add(struct layout_ladder *ladder, uint64_t key)
{
	unsigned height;

	do {
		height = load_acquire(&ladder->height);
		for (unsigned rung = height; rung-- > 0;) {
			size_t bucket = bucket_of(key, rung);
			uint64_t *keys = load_relaxed(&ladder->rungs[rung])[bucket].keys;

			for (unsigned places = places_of(keys, 0); places; places &= places - 1) {
				if (change(&keys[__builtin_ctz(places)], 0, key))
					return entry_at(keys, rung, bucket, __builtin_ctz(places));
			}
		}
	} while (raise_ladder(ladder, height));
	return (struct ladder_entry){ 0 };
}

size_t ladder_pages(const struct layout_ladder *ladder)
{
	return (rung_bytes(load_acquire(&ladder->height)) - rung_bytes(0)) / getpagesize();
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

/* It bars each entry by taking it. The new page of zeros then frees them all at once. */
void ladder_release(struct layout_ladder *ladder, size_t page,
		    void (*forget)(size_t first_index, size_t count))
{
	size_t page_bytes = getpagesize(), count = page_bytes / sizeof(struct layout_bucket);
	size_t entries = count * LAYOUT_BUCKET_KEYS, barred = 0;
	unsigned rung = 0;

	/* A rung that is smaller than a page is left alone. */
	while (page >= rung_bytes(rung) / page_bytes)
		page -= rung_bytes(rung++) / page_bytes;

	struct layout_bucket *buckets = load_acquire(&ladder->rungs[rung]) + page * count;

	if (!was_emptied(buckets, count))
		return;
	while (barred < entries && change(key_at(buckets, barred), 0, BARRED))
		barred++;
	if (barred == entries) {
		forget(entry_at(buckets->keys, rung, page * count, 0).index, entries);
		if (kernel_advise(buckets, page_bytes, MADV_DONTNEED))
			return;
	}
	while (barred > 0)
		store_release(key_at(buckets, --barred), 0);
}

void ladder_clear(struct layout_ladder *ladder)
{
	for (unsigned rung = 0; rung < LAYOUT_RUNGS && ladder->rungs[rung]; rung++) {
		if (!kernel_advise(ladder->rungs[rung], rung_bytes(rung), MADV_DONTNEED))
			memset(ladder->rungs[rung], 0, rung_bytes(rung));
	}
	ladder->height = 0;
}
