/* pools: each change goes to a private copy, which a fork passes on exactly, and to the segment. */
#include <string.h>

#include "core/api.h"
#include "core/life.h"
#include "state/publish.h"
#include "state/thread.h"

struct accountd_pool {
	struct format_pool own;
};

static struct accountd_pool pools[FORMAT_POOLS];
static uint32_t pools_used;

static struct format_pool *shown(const struct accountd_pool *pool)
{
	return &thread_area->head.pools[pool - pools];
}

void pools_fill_segment(struct format_head *head)
{
	for (uint32_t i = 0; i < pools_used; i++) {
		if (pools[i].own.state == FORMAT_POOL_OPEN) {
			head->pools[i] = pools[i].own;
			head->pools[i].peak_bytes = pools[i].own.reserved_bytes;
		}
	}
	head->header.pools_used = pools_used;
}

static bool has_reports(const struct accountd_pool *pool)
{
	return load_relaxed(&shown(pool)->underflows) || load_relaxed(&shown(pool)->overruns);
}

/* A closed pool with underflows or overruns to report is reused only when no other is free. */
static struct accountd_pool *claim(void)
{
	for (int spare_reports = 1; spare_reports >= 0; spare_reports--) {
		for (uint32_t i = 0; i < FORMAT_POOLS; i++) {
			uint64_t state = load_relaxed(&pools[i].own.state);

			if ((state == FORMAT_POOL_UNUSED || state == FORMAT_POOL_CLOSED) &&
			    !(spare_reports && has_reports(&pools[i])) &&
			    change(&pools[i].own.state, state, FORMAT_POOL_CHANGING)) {
				raise_to(&pools_used, i + 1);
				raise_to(&published->pools_used, i + 1);
				return &pools[i];
			}
		}
	}
	return NULL;
}

struct accountd_pool *pool_open(const char *name, size_t limit_bytes)
{
	if (!life_ready())
		return NULL;

	struct accountd_pool *pool = claim();

	if (!pool) {
		add_relaxed(&published->lost_pools, 1);
		return NULL;
	}

	add_relaxed(&published->lost_underflows, load_relaxed(&shown(pool)->underflows));
	add_relaxed(&published->lost_overruns, load_relaxed(&shown(pool)->overruns));

	struct format_pool *both[] = { shown(pool), &pool->own };

	for (size_t i = 0; i < COUNT_OF(both); i++) {
		__atomic_exchange_n(&both[i]->state, FORMAT_POOL_CHANGING, __ATOMIC_SEQ_CST);
		both[i]->reserved_bytes = 0;
		both[i]->peak_bytes = 0;
		both[i]->limit_bytes = clamp_bytes(limit_bytes);
		store_relaxed(&both[i]->underflows, 0);
		store_relaxed(&both[i]->overruns, 0);
		publish_text(both[i]->name, sizeof(both[i]->name), name);
		store_release(&both[i]->state, FORMAT_POOL_OPEN);
	}
	return pool;
}

/* Moves the reservation, within zero and the largest size. Returns where it would have gone. */
static int64_t move(struct accountd_pool *pool, int64_t bytes)
{
	int64_t before = load_relaxed(&pool->own.reserved_bytes), after;

	do
		after = before + bytes < 0 ? 0 : clamp_bytes(before + bytes);
	while (!swap_if(&pool->own.reserved_bytes, &before, after));
	add_relaxed(&shown(pool)->reserved_bytes, after - before);
	raise_to(&shown(pool)->peak_bytes, after);
	return before + bytes;
}

void pool_grow(struct accountd_pool *pool, size_t bytes)
{
	if (!pool || !bytes || !life_ready())
		return;
	if (move(pool, clamp_bytes(bytes)) > pool->own.limit_bytes && pool->own.limit_bytes)
		add_relaxed(&shown(pool)->overruns, 1);
}

void pool_shrink(struct accountd_pool *pool, size_t bytes)
{
	if (pool && life_ready() && move(pool, -clamp_bytes(bytes)) < 0)
		add_relaxed(&shown(pool)->underflows, 1);
}

void pool_close(struct accountd_pool *pool)
{
	if (!pool || !life_ready())
		return;
	store_release(&shown(pool)->state, FORMAT_POOL_CLOSED);
	store_release(&pool->own.state, FORMAT_POOL_CLOSED);
}
