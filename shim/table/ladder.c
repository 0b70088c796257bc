#include "table/ladder.h"

#include <string.h>
#include <sys/mman.h>

#include "core/kernel.h"

enum { RUNGS_BACK = 2 };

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

HOT_INLINE struct ladder_entry find_in(const struct layout_ladder *ladder, unsigned rung,
				       uint64_t key)
{
	struct layout_bucket *buckets = load_acquire(&ladder->rungs[rung]);
	size_t bucket = bucket_of(key, rung);

	if (!buckets)
		return (struct ladder_entry){ 0 };
#pragma GCC unroll 8
	for (unsigned i = 0; i < LAYOUT_BUCKET_KEYS; i++) {
		if (unlikely(load_relaxed(&buckets[bucket].keys[i]) == key))
			return entry_at(buckets[bucket].keys, rung, bucket, i);
	}
	return (struct ladder_entry){ 0 };
}

/* Most keys are in the largest of the rungs that are full, which lie just below the latest. */
struct ladder_entry ladder_find(const struct layout_ladder *ladder, uint64_t key)
{
	unsigned latest = load_relaxed(&ladder->latest);
	struct ladder_entry entry = { 0 };

	for (unsigned rung = latest + 1; !entry.key && rung-- > 0;)
		entry = find_in(ladder, rung, key);
	for (unsigned rung = latest + 1;
	     !entry.key && rung < LAYOUT_RUNGS && load_acquire(&ladder->rungs[rung]); rung++)
		entry = find_in(ladder, rung, key);
	return entry;
}

static struct layout_bucket *open_rung(struct layout_ladder *ladder, unsigned rung)
{
	struct layout_bucket *theirs = NULL, *ours = kernel_map(rung_bytes(rung));

	if (!ours)
		return NULL;
	if (!swap_if(&ladder->rungs[rung], &theirs, ours)) {
		kernel_unmap(ours, rung_bytes(rung));
		return theirs;
	}
	kernel_list_own(ours, rung_bytes(rung));
	return ours;
}

static struct ladder_entry add_from(struct layout_ladder *ladder, unsigned first, uint64_t key)
{
	for (unsigned rung = first; rung < LAYOUT_RUNGS; rung++) {
		struct layout_bucket *buckets = load_acquire(&ladder->rungs[rung]);

		/* The ladder grows only for a key that has tried every rung. */
		if (!buckets && (first > 0 || !(buckets = open_rung(ladder, rung))))
			break;

		size_t bucket = bucket_of(key, rung);
		uint64_t *keys = buckets[bucket].keys;

#pragma GCC unroll 8
		for (unsigned i = 0; i < LAYOUT_BUCKET_KEYS; i++) {
			if (load_relaxed(&keys[i]) || !change(&keys[i], 0, key))
				continue;
			if (load_relaxed(&ladder->latest) != rung)
				store_relaxed(&ladder->latest, rung);
			return entry_at(keys, rung, bucket, i);
		}
	}
	return (struct ladder_entry){ 0 };
}

/* Starting a little below the latest skips the full rungs, and finds them again as they empty. */
struct ladder_entry ladder_add(struct layout_ladder *ladder, uint64_t key)
{
	unsigned latest = load_relaxed(&ladder->latest);
	struct ladder_entry entry = { 0 };

	if (latest > RUNGS_BACK)
		entry = add_from(ladder, latest - RUNGS_BACK, key);
	return entry.key ? entry : add_from(ladder, 0, key);
}

void ladder_clear(struct layout_ladder *ladder)
{
	for (unsigned rung = 0; rung < LAYOUT_RUNGS && ladder->rungs[rung]; rung++) {
		if (!kernel_advise(ladder->rungs[rung], rung_bytes(rung), MADV_DONTNEED))
			memset(ladder->rungs[rung], 0, rung_bytes(rung));
	}
}
