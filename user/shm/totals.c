/* Reads what is read at every interval: the totals, the pools and the marks. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "shm/access.h"

enum { CHUNK = 64, MAX_PASSES = 4 };

_Static_assert((int)PAGE_MAX_SHARES == (int)FORMAT_SHARES, "every share has room");

struct sums {
	struct format_counts all;
	uint64_t share_bytes[FORMAT_SHARES];
};

static int sum_slots(const struct page *page, uint32_t used, struct sums *sums)
{
	struct format_slot slots[CHUNK];

	*sums = (struct sums){ 0 };
	for (uint32_t first = 0; first < used; first += CHUNK) {
		uint32_t count = MIN(used - first, CHUNK);
		int err = page_copy_head(page, offsetof(struct format_head, slots[first]), slots,
					 count * sizeof(*slots));

		if (err)
			return err;
		for (const struct format_slot *slot = slots; slot < slots + count; slot++) {
			format_add_slot(&sums->all, slot);
			for (size_t i = 1; i < FORMAT_SHARES; i++)
				sums->share_bytes[i] += slot->share_bytes[i];
		}
	}
	return 0;
}

/* Bytes in and bytes out only rise, so what moved between two passes bounds the error of either. */
static int64_t moved_between(const struct sums *earlier, const struct sums *later)
{
	uint64_t in = later->all.allocated_bytes - earlier->all.allocated_bytes;
	uint64_t out = in - (later->all.net_bytes - earlier->all.net_bytes);

	return MAX(page_clamp((int64_t)in, PAGE_MAX_BYTES),
		   page_clamp((int64_t)out, PAGE_MAX_BYTES));
}

/* Gives the best of a few passes. A thread that took a new slot meanwhile calls for another. */
static int read_steadily(const struct page *page, struct format_header *header, struct sums *best,
			 int64_t *error_bytes)
{
	struct sums earlier, later;
	int err = page_copy_header(page, header);

	*error_bytes = INT64_MAX;
	for (int pass = 0; !err && *error_bytes > 0 && pass < MAX_PASSES; pass++) {
		uint32_t used = header->slots_used;

		if (used > FORMAT_SLOTS)
			return -EPROTO;
		if ((err = sum_slots(page, used, &earlier)) ||
		    (err = sum_slots(page, used, &later)) || (err = page_copy_header(page, header)))
			break;

		bool grew = header->slots_used != used && pass + 1 < MAX_PASSES;

		if (!grew && moved_between(&earlier, &later) < *error_bytes) {
			*error_bytes = moved_between(&earlier, &later);
			*best = later;
		}
	}
	return err;
}

/* A process with one allocator has no shares to show. */
static void list_shares(const struct page *page, const struct format_header *header,
			const struct sums *sums, struct page_totals *totals)
{
	uint64_t others_bytes = 0;
	bool any = false;

	for (size_t i = 1; i < FORMAT_SHARES; i++) {
		others_bytes += sums->share_bytes[i];
		any = any || sums->share_bytes[i] || header->share_names[i][0];
	}
	for (size_t i = page->info.preloaded ? 0 : 1; any && i < FORMAT_SHARES; i++) {
		uint64_t bytes = i ? sums->share_bytes[i] : sums->all.net_bytes - others_bytes;

		if (!bytes && !header->share_names[i][0])
			continue;

		struct share *share = &totals->shares[totals->share_count++];

		text_copy(share->name, sizeof(share->name), header->share_names[i],
			  sizeof(header->share_names[i]));
		share->balance_bytes = page_clamp((int64_t)bytes, PAGE_MAX_BYTES);
	}
}

int page_read_totals(const struct page *page, struct page_totals *totals)
{
	struct format_header header;
	struct sums sums = { 0 };
	int64_t error_bytes;
	int err = read_steadily(page, &header, &sums, &error_bytes);

	if (err)
		return err;

	int64_t balance = (int64_t)sums.all.net_bytes;

	if (balance > PAGE_MAX_BYTES || balance < -PAGE_MAX_BYTES)
		return -EPROTO;
	*totals = (struct page_totals){
		.balance_bytes = MAX(balance, 0),
		.error_bytes = error_bytes,
		.peak_balance_bytes = MAX(page_clamp(header.peak_balance_bytes, PAGE_MAX_BYTES),
					  balance - error_bytes),
		.allocs = page_clamp((int64_t)sums.all.allocs, PAGE_MAX_COUNT),
		.frees = page_clamp((int64_t)sums.all.frees, PAGE_MAX_COUNT),
		.allocated_bytes = page_clamp((int64_t)sums.all.allocated_bytes, PAGE_MAX_COUNT),
		.untracked_calls = page_clamp(header.untracked_calls, PAGE_MAX_BYTES),
		.unknown_frees = page_clamp(header.unknown_frees, PAGE_MAX_BYTES),
		.lost_samples = page_clamp(header.lost_samples, PAGE_MAX_BYTES),
		.lost_handoffs = page_clamp(header.lost_handoffs, PAGE_MAX_BYTES),
		.lost_pools = page_clamp(header.lost_pools, PAGE_MAX_BYTES),
		.peak_threads = page_clamp((int64_t)header.slots_used - 1, FORMAT_SLOTS),
		.marks = MIN(header.marks, PAGE_MAX_BYTES),
		.exit_peak_rss_bytes = header.exit_peak_rss_bytes > 0
					       ? MIN(header.exit_peak_rss_bytes, PAGE_MAX_BYTES)
					       : FIGURE_ABSENT,
	};
	totals->peak_balance_bytes = MAX(totals->peak_balance_bytes, totals->balance_bytes);
	list_shares(page, &header, &sums, totals);
	return 0;
}

static int64_t add_clamped(int64_t sum, int64_t more)
{
	return MIN(sum + page_clamp(more, PAGE_MAX_BYTES), PAGE_MAX_BYTES);
}

/* Pools of one name add up, and have a limit only if each open one has. */
static void add_pool(GArray *pools, guint first, const struct format_pool *raw)
{
	struct pool fresh = { .limit_bytes = FIGURE_ABSENT }, *pool = NULL;
	bool open = raw->state == FORMAT_POOL_OPEN;

	text_copy(fresh.name, sizeof(fresh.name), raw->name, sizeof(raw->name));
	for (guint i = first; i < pools->len && !pool; i++) {
		if (strcmp(g_array_index(pools, struct pool, i).name, fresh.name) == 0)
			pool = &g_array_index(pools, struct pool, i);
	}
	if (!pool) {
		fresh.limit_bytes =
			raw->limit_bytes > 0 ? add_clamped(0, raw->limit_bytes) : FIGURE_ABSENT;
		g_array_append_val(pools, fresh);
		pool = &g_array_index(pools, struct pool, pools->len - 1);
	} else if (open) {
		pool->limit_bytes = raw->limit_bytes > 0 && figure_known(pool->limit_bytes)
					    ? add_clamped(pool->limit_bytes, raw->limit_bytes)
					    : FIGURE_ABSENT;
	}
	pool->reserved_bytes = add_clamped(pool->reserved_bytes, open ? raw->reserved_bytes : 0);
	pool->peak_bytes =
		MAX(MAX(pool->peak_bytes, add_clamped(0, raw->peak_bytes)), pool->reserved_bytes);
	pool->underflows = add_clamped(pool->underflows, raw->underflows);
	pool->overruns = add_clamped(pool->overruns, raw->overruns);
}

int page_read_pools(const struct page *page, GArray *pools)
{
	struct format_header header;
	struct format_pool raw[FORMAT_POOLS];
	guint first = pools->len;
	int err = page_copy_header(page, &header);

	if (err || header.pools_used == 0)
		return err;
	if (header.pools_used > FORMAT_POOLS)
		return -EPROTO;
	err = page_copy_head(page, offsetof(struct format_head, pools), raw,
			     header.pools_used * sizeof(*raw));
	for (uint32_t i = 0; !err && i < header.pools_used; i++) {
		if (raw[i].state == FORMAT_POOL_OPEN)
			add_pool(pools, first, &raw[i]);
	}
	for (uint32_t i = 0; !err && i < header.pools_used; i++) {
		if (raw[i].state == FORMAT_POOL_CLOSED && (raw[i].underflows || raw[i].overruns))
			add_pool(pools, first, &raw[i]);
	}
	return err;
}

static void add_mark(GArray *marks, const struct format_mark *raw)
{
	struct mark mark = { .time_s = clock_from_monotonic_ns(MIN(raw->time_ns, PAGE_MAX_COUNT)),
			     .iteration = (int64_t)raw->number,
			     .balance_bytes = page_clamp(raw->balance_bytes, PAGE_MAX_BYTES) };

	text_copy(mark.label, sizeof(mark.label), raw->label, sizeof(raw->label));
	g_array_append_val(marks, mark);
}

int page_read_marks(const struct page *page, uint64_t *seen, GArray *marks)
{
	struct format_mark raw[CHUNK], again[CHUNK];
	struct format_header header;
	struct format_region region;
	int err = page_copy_header(page, &header);

	if (err || header.marks <= *seen)
		return err;
	if (header.marks > PAGE_MAX_BYTES)
		return -EPROTO;
	err = page_find_region(page, &header, FORMAT_REGION_MARKS, FORMAT_MARKS * sizeof(*raw),
			       &region);

	uint64_t ring = region.capacity_bytes / sizeof(*raw),
		 held = region.used_bytes / sizeof(*raw);
	uint64_t next = MAX(*seen, header.marks - MIN(header.marks, ring));

	while (!err && next < header.marks && next % ring < held) {
		size_t count = MIN(MIN(header.marks - next, held - next % ring), CHUNK);
		uint64_t offset = next % ring * sizeof(*raw);

		if ((err = page_copy_region(page, &region, offset, raw, count * sizeof(*raw))) ||
		    (err = page_copy_region(page, &region, offset, again, count * sizeof(*raw))))
			break;
		for (size_t i = 0; i < count; i++) {
			/* One that is being written is left for the next reading, if it is recent.
			 */
			if (raw[i].number <= next && header.marks - next <= FORMAT_SLOTS)
				return 0;
			*seen = ++next;
			if (raw[i].number == next && again[i].number == next)
				add_mark(marks, &again[i]);
		}
	}
	return err;
}
