#include "sources/census/census.h"

#include <errno.h>

#include "base/clock.h"
#include "sources/census/blocks.h"
#include "sources/census/outside.h"
#include "target/rollup.h"

enum { MIB = 1 << 20, THREAD_CACHE_BYTES = 4 * MIB, SPARE_THREADS = 4 };

/* Another allocator's free pages cannot be told from other memory, so a tenth of it is enough. */
static enum owner main_owner(const struct block_totals *blocks)
{
	int64_t glibc = blocks->requested_bytes[OWNER_GLIBC];
	int64_t jemalloc = blocks->requested_bytes[OWNER_JEMALLOC];
	int64_t other = blocks->requested_bytes[OWNER_OTHER];

	if (blocks->brk_is_foreign || other > glibc + jemalloc ||
	    other > MAX(MIB, (glibc + jemalloc) / 9))
		return OWNER_OTHER;
	return jemalloc > glibc ? OWNER_JEMALLOC : OWNER_GLIBC;
}

/* The part of the seemingly free space that jemalloc has handed out, beyond its thread caches. */
static int64_t unseen_bytes(const struct segment *segment, const struct terrain *terrain,
			    const struct block_totals *blocks, int64_t free_bytes)
{
	int64_t unseen = terrain->jemalloc_used_bytes - blocks->jemalloc_rounded_bytes;
	struct segment_totals totals;

	if (!blocks->jemalloc_rounded_bytes)
		return terrain->extent_bytes[JEMALLOC_ACTIVE];
	if (segment_read_totals(segment, &totals) ||
	    unseen / THREAD_CACHE_BYTES < totals.peak_threads + SPARE_THREADS)
		return 0;
	return MIN(unseen, free_bytes);
}

static void split_heap(struct ledger *ledger, const struct segment *segment,
		       struct terrain *terrain, const struct block_totals *blocks)
{
	/* An active extent with no live block is held by a thread cache: a purge leaves it. */
	int64_t pinned = blocks->held_bytes - blocks->footprint_bytes +
			 terrain->extent_bytes[JEMALLOC_ACTIVE];
	int64_t unseen = unseen_bytes(segment, terrain, blocks, pinned);

	ledger->rounding_bytes = blocks->footprint_bytes - blocks->live_bytes;
	ledger->pinned_bytes = pinned - unseen;
	ledger->slack_bytes = ledger->rounding_bytes + ledger->pinned_bytes;
	ledger->trimmable_bytes = terrain->arena_bytes + terrain->extent_bytes[JEMALLOC_DIRTY] +
				  terrain->extent_bytes[JEMALLOC_MUZZY];
	ledger->retained_bytes = ledger->trimmable_bytes + terrain->extent_bytes[JEMALLOC_RETAINED];
	outside_report(terrain, unseen, ledger);
}

static void keep_what_holds_for_any_allocator(struct ledger *ledger)
{
	ledger->rounding_bytes = FIGURE_ABSENT;
	ledger->pinned_bytes = FIGURE_ABSENT;
	ledger->retained_bytes = FIGURE_ABSENT;
	ledger->trimmable_bytes = FIGURE_ABSENT;
	ledger->other_anon_bytes = FIGURE_ABSENT;
}

static void fill_ledger(struct ledger *ledger, const struct segment *segment,
			struct terrain *terrain, const struct block_totals *blocks)
{
	static const char *const names[] = { "glibc", "jemalloc", "other" };
	int64_t own_shared = terrain_own_shared_bytes(terrain), requested = 0;
	int64_t of_shmem = MIN(own_shared, ledger->shmem_bytes);
	enum owner owner = main_owner(blocks);

	for (size_t i = 0; i < OWNER_COUNT; i++)
		requested += blocks->requested_bytes[i];
	ledger->source = "census";
	ledger->allocator = names[owner];
	ledger->live_bytes = blocks->live_bytes;
	ledger->untouched_bytes = MAX(0, requested - blocks->live_bytes);
	split_heap(ledger, segment, terrain, blocks);

	/* The kernel's count of shared memory lags a little; what it lacks was taken for files. */
	ledger->own_bytes = terrain->own_bytes + own_shared;
	ledger->shmem_bytes -= of_shmem;
	ledger->file_bytes = MAX(0, ledger->file_bytes - (own_shared - of_shmem));

	/* No row is a remainder, so memory that moves during the sweep cannot land in a wrong one.
	 */
	ledger->rss_bytes = 0;
	for (size_t i = 0; i < LEDGER_ROWS; i++)
		ledger->rss_bytes += figure_get(ledger, &ledger_fields[i]);
	if (owner == OWNER_OTHER)
		keep_what_holds_for_any_allocator(ledger);
}

static int sweep(struct target *target, const struct segment *segment, const struct job *job,
		 struct terrain *terrain, struct ledger *ledger)
{
	g_autofree struct holders *holders = g_new(struct holders, 1);
	struct block_totals blocks;
	int err = holders_open(holders, segment);

	if (!err)
		err = blocks_count(target, segment, job, terrain, holders, &blocks);
	if (!err)
		err = terrain_finish(terrain);
	if (!err)
		err = rollup_start_ledger(target, ledger);
	/* A table page in swap reads as empty, and its blocks would pass for free space. */
	if (!err && ledger->swapped_bytes > 0 && terrain_own_is_swapped(terrain))
		err = -ENODATA;
	if (!err) {
		fill_ledger(ledger, segment, terrain, &blocks);
		holders_report(holders, ledger);
	}
	holders_close(holders);
	return err;
}

int census_take(struct target *target, const struct segment *segment, const struct job *job,
		struct ledger **ledger)
{
	struct terrain terrain;
	int err;

	*ledger = ledger_new();
	(*ledger)->time_s = clock_now_s();
	err = terrain_open(&terrain, target, segment);
	if (!err)
		err = sweep(target, segment, job, &terrain, *ledger);

	/* A process that is ending refuses in more ways than one. */
	if (terrain.residency) {
		int lasting = residency_check(terrain.residency);

		err = lasting ? lasting : err;
	}
	if (err && !target_alive(target))
		err = -ESRCH;
	terrain_close(&terrain);
	if (err)
		g_clear_pointer(ledger, ledger_free);
	return err;
}
