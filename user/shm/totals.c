/* Reads what is read at every interval: the totals, the pools and the marks. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "shm/access.h"

enum { CHUNK = 64, MAX_PASSES = 7 };

_Static_assert((int)SEGMENT_MAX_SHARES == (int)FORMAT_SHARES, "every share has room");

struct slot_sums {
	struct format_counts all;
	uint64_t share_bytes[FORMAT_SHARES];
};

static int sum_slots(const struct segment *segment, uint32_t used, struct slot_sums *sums)
{
	struct format_slot slots[CHUNK];

	*sums = (struct slot_sums){ 0 };
	for (uint32_t first = 0; first < used; first += CHUNK) {
		uint32_t count = MIN(used - first, CHUNK);
		int err = segment_copy_head(segment, offsetof(struct format_head, slots[first]),
					    slots, count * sizeof(*slots));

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

static int64_t distance(uint64_t a, uint64_t b)
{
	return (int64_t)MIN(MIN(a - b, b - a), (uint64_t)SEGMENT_MAX_BYTES);
}

/* Bytes in and bytes out only rise, so what moved between two passes bounds the error of either. */
static int64_t moved_between(struct segment_pass earlier, struct segment_pass later)
{
	return MAX(distance(earlier.in_bytes, later.in_bytes),
		   distance(earlier.out_bytes, later.out_bytes));
}

/* Keeps the pass with the least error. A pass that missed a new slot does not count. */
static int read_steadily(const struct segment *segment, struct segment_pass *pass,
			 struct format_header *header, struct slot_sums *best, int64_t *error_bytes)
{
	*error_bytes = INT64_MAX;
	for (int count = 1; *error_bytes > 0 && count <= MAX_PASSES; count++) {
		const struct segment_pass earlier = *pass;
		struct slot_sums sums;
		int err = sum_slots(segment, earlier.slots, &sums);

		if (err || (err = segment_copy_header(segment, header)))
			return err;
		if (header->slots_used > FORMAT_SLOTS)
			return -EPROTO;
		*pass = (struct segment_pass){ header->slots_used, sums.all.allocated_bytes,
					       sums.all.allocated_bytes - sums.all.net_bytes };
		if ((pass->slots == earlier.slots || count == MAX_PASSES) &&
		    moved_between(earlier, *pass) < *error_bytes) {
			*error_bytes = moved_between(earlier, *pass);
			*best = sums;
		}
	}
	return 0;
}

static double sum_of(int64_t wire)
{
	return (double)segment_clamp(wire, SEGMENT_MAX_BYTES);
}

static void add_estimate(struct sample_sums *sums, const struct format_estimate *raw, double mean)
{
	sums->requested += sum_of(raw->requested_bytes);
	sums->rounded += sum_of(raw->rounded_bytes);
	sums->requested_variance += sum_of(raw->requested_variance) * mean;
	sums->covariance += sum_of(raw->covariance) * mean;
	sums->rounded_variance += sum_of(raw->rounded_variance) * mean;
}

/* Adds light mode's samples to the totals and to the slots' sums. */
static void add_samples(const struct segment *segment, const struct format_header *header,
			struct slot_sums *sums, struct segment_totals *totals)
{
	const struct format_light *light = &header->light;
	int64_t mean_bytes = CLAMP(light->mean_bytes, 1, INT32_MAX);
	struct estimate_samples *samples = &totals->samples;
	uint64_t rest_bytes = sums->all.net_bytes;
	bool is_sampled = false;

	*samples = (struct estimate_samples){
		.exact_bytes = totals->balance_bytes,
		.exact_error_bytes = totals->error_bytes,
		.peak_bytes = totals->peak_balance_bytes,
		.allocs = segment_clamp(light->allocs, SEGMENT_MAX_COUNT),
		.retired_variance = sum_of(light->retired_variance) * (double)mean_bytes,
		.largest_share = -1,
	};
	for (size_t i = 1; i < FORMAT_SHARES; i++)
		rest_bytes -= sums->share_bytes[i];
	sums->share_bytes[light->inline_share % FORMAT_SHARES] += rest_bytes;

	for (size_t i = 0; i < FORMAT_SHARES; i++) {
		const struct format_estimate *raw = &light->shares[i];
		int64_t bytes = segment_clamp(raw->requested_bytes, SEGMENT_MAX_BYTES);
		bool measured = light->measured_shares >> i & 1;
		bool in_use = i ? header->share_names[i][0] && !(light->sized_shares >> i & 1)
				: segment->info.preloaded;

		if (!in_use && !raw->rounded_bytes)
			continue;
		is_sampled = true;
		add_estimate(measured ? &samples->measured : &samples->unmeasured, raw,
			     (double)mean_bytes);
		samples->has_unmeasured |= !measured;
		samples->measures_malloc |= measured && i == 0;
		samples->measures_prefixed |= measured && i > 0;
		sums->share_bytes[i] += bytes;
		sums->all.net_bytes += bytes;
		totals->balance_bytes += bytes;
	}
	if (!is_sampled)
		return;
	/* With a mean of 1, every block is a sample. */
	samples->mean_bytes = mean_bytes > 1 ? mean_bytes : 0;
	totals->allocs = totals->frees = totals->allocated_bytes = FIGURE_ABSENT;
}

/* A process with one allocator has no shares to show. */
static void list_shares(const struct segment *segment, const struct format_header *header,
			const struct slot_sums *sums, struct segment_totals *totals)
{
	uint64_t others_bytes = 0;
	int64_t largest_bytes = -1;
	bool any = false;

	for (size_t i = 1; i < FORMAT_SHARES; i++) {
		others_bytes += sums->share_bytes[i];
		any = any || sums->share_bytes[i] || header->share_names[i][0];
	}
	for (size_t i = segment->info.preloaded ? 0 : 1; any && i < FORMAT_SHARES; i++) {
		uint64_t bytes = i ? sums->share_bytes[i] : sums->all.net_bytes - others_bytes;

		if (!bytes && !header->share_names[i][0])
			continue;

		struct share *share = &totals->shares[totals->share_count++];

		text_copy(share->name, sizeof(share->name), header->share_names[i],
			  sizeof(header->share_names[i]));
		share->balance_bytes = segment_clamp((int64_t)bytes, SEGMENT_MAX_BYTES);
		if (header->light.measured_shares >> i & 1 &&
		    share->balance_bytes > largest_bytes) {
			largest_bytes = share->balance_bytes;
			totals->samples.largest_share = (int)totals->share_count - 1;
		}
	}
}

int segment_read_totals(const struct segment *segment, struct segment_totals *totals)
{
	return segment_read_totals_since(segment, (struct segment_pass){ 0 }, totals);
}

int segment_read_totals_since(const struct segment *segment, struct segment_pass earlier,
			      struct segment_totals *totals)
{
	struct format_header header;
	struct slot_sums sums = { 0 };
	int64_t error_bytes;
	int err = read_steadily(segment, &earlier, &header, &sums, &error_bytes);

	if (err)
		return err;

	int64_t balance = (int64_t)sums.all.net_bytes;

	if (balance > SEGMENT_MAX_BYTES || balance < -SEGMENT_MAX_BYTES)
		return -EPROTO;
	*totals = (struct segment_totals){
		.pass = earlier,
		.balance_bytes = MAX(balance, 0),
		.error_bytes = error_bytes,
		.peak_balance_bytes =
			MAX(segment_clamp(header.peak_balance_bytes, SEGMENT_MAX_BYTES),
			    balance - error_bytes),
		.allocs = segment_clamp((int64_t)sums.all.allocs, SEGMENT_MAX_COUNT),
		.frees = segment_clamp((int64_t)sums.all.frees, SEGMENT_MAX_COUNT),
		.allocated_bytes =
			segment_clamp((int64_t)sums.all.allocated_bytes, SEGMENT_MAX_COUNT),
		.untracked_calls = segment_clamp(header.untracked_calls, SEGMENT_MAX_BYTES),
		.unseen_frees = segment_clamp(header.unseen_frees, SEGMENT_MAX_BYTES),
		.unknown_frees = segment_clamp(header.unknown_frees, SEGMENT_MAX_BYTES),
		.lost_samples = segment_clamp(header.lost_samples, SEGMENT_MAX_BYTES),
		.lost_handoffs = segment_clamp(header.lost_handoffs, SEGMENT_MAX_BYTES),
		.lost_pools = segment_clamp(header.lost_pools, SEGMENT_MAX_BYTES),
		.lost_handoff_cause = header.lost_handoff_cause,
		.python = header.python,
		.confinement = header.confinement,
		.has_second_libc = header.has_second_libc,
		.lost_underflows = segment_clamp(header.lost_underflows, SEGMENT_MAX_BYTES),
		.lost_overruns = segment_clamp(header.lost_overruns, SEGMENT_MAX_BYTES),
		.peak_threads = segment_clamp((int64_t)header.slots_used - 1, FORMAT_SLOTS),
		.mapped_bytes = CLAMP(header.mapped_bytes, -SEGMENT_MAX_BYTES, SEGMENT_MAX_BYTES),
		.marks = MIN(header.marks, SEGMENT_MAX_BYTES),
		.has_pools = header.pools_used > 0,
		.exit_peak_rss_bytes = header.exit_peak_rss_bytes > 0
					       ? MIN(header.exit_peak_rss_bytes, SEGMENT_MAX_BYTES)
					       : FIGURE_ABSENT,
	};
	if (segment->info.light)
		add_samples(segment, &header, &sums, totals);
	totals->peak_balance_bytes = MAX(totals->peak_balance_bytes, totals->balance_bytes);
	list_shares(segment, &header, &sums, totals);
	return 0;
}

static int64_t add_clamped(int64_t sum, int64_t more)
{
	return MIN(sum + segment_clamp(more, SEGMENT_MAX_BYTES), SEGMENT_MAX_BYTES);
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

int segment_read_pools(const struct segment *segment, GArray *pools)
{
	struct format_header header;
	struct format_pool raw[FORMAT_POOLS];
	guint first = pools->len;
	int err = segment_copy_header(segment, &header);

	if (err || header.pools_used == 0)
		return err;
	if (header.pools_used > FORMAT_POOLS)
		return -EPROTO;
	err = segment_copy_head(segment, offsetof(struct format_head, pools), raw,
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
	struct mark mark = { .time_s =
				     clock_from_monotonic_ns(MIN(raw->time_ns, SEGMENT_MAX_COUNT)),
			     .iteration = (int64_t)raw->number,
			     .balance_bytes =
				     segment_clamp(raw->balance_bytes, SEGMENT_MAX_BYTES) };

	text_copy(mark.label, sizeof(mark.label), raw->label, sizeof(raw->label));
	g_array_append_val(marks, mark);
}

int segment_read_marks(const struct segment *segment, uint64_t *seen, GArray *marks)
{
	struct format_mark raw[CHUNK], again[CHUNK];
	struct format_header header;
	struct format_region region;
	int err = segment_copy_header(segment, &header);

	if (err || header.marks <= *seen)
		return err;
	if (header.marks > SEGMENT_MAX_BYTES)
		return -EPROTO;
	err = segment_find_region(segment, &header, FORMAT_REGION_MARKS,
				  FORMAT_MARKS * sizeof(*raw), &region);

	uint64_t ring = region.capacity_bytes / sizeof(*raw),
		 held = region.used_bytes / sizeof(*raw);
	uint64_t next = MAX(*seen, header.marks - MIN(header.marks, ring));

	while (!err && next < header.marks && next % ring < held) {
		size_t count = MIN(MIN(header.marks - next, held - next % ring), CHUNK);
		uint64_t offset = next % ring * sizeof(*raw);

		if ((err = segment_copy_region(segment, &region, offset, raw,
					       count * sizeof(*raw))) ||
		    (err = segment_copy_region(segment, &region, offset, again,
					       count * sizeof(*raw))))
			break;
		for (size_t i = 0; i < count; i++) {
			/* A recent mark that is still being written waits for the next read. */
			if (raw[i].number <= next && header.marks - next <= FORMAT_SLOTS)
				return 0;
			*seen = ++next;
			if (raw[i].number == next && again[i].number == next)
				add_mark(marks, &again[i]);
		}
	}
	return err;
}
