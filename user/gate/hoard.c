#include "gate/hoard.h"

#include <math.h>

#include "base/clock.h"

enum { QUARTERS = 4 };

/* One doubling adds half of a buffer's last size, and is one step. Two add three quarters. */
static const double TWO_DOUBLINGS = 0.7;

struct birth_counter {
	const struct inventory *inventory;
	double times_s[QUARTERS + 1];
	double bytes[QUARTERS];
};

bool hoard_frees_nothing(const struct inventory *inventory, const struct profile_stack *stack)
{
	return inventory_counts(inventory, stack) && stack->recent_bytes &&
	       is_nearly_all_live(stack->live_bytes, stack->allocated_bytes);
}

static bool count_birth(void *context, const struct segment_sample *sample)
{
	struct birth_counter *counter = context;
	const struct profile_stack *stack =
		profile_find(counter->inventory->profile, sample->stack_id);
	double birth_s = clock_from_monotonic_ns(sample->birth_ns);

	if (!stack || !hoard_frees_nothing(counter->inventory, stack))
		return true;
	for (size_t i = 0; i < QUARTERS; i++) {
		if (birth_s > counter->times_s[i] && birth_s <= counter->times_s[i + 1])
			counter->bytes[i] += (double)sample->bytes;
	}
	return true;
}

static double kept_bytes(const struct inventory *inventory, const struct series_point *points,
			 size_t gaps)
{
	struct birth_counter counter = { .inventory = inventory };
	double least = INFINITY;

	for (size_t i = 0; i <= QUARTERS; i++)
		counter.times_s[i] = points[gaps * i / QUARTERS].time_s;
	if (segment_visit_samples(inventory->segment, count_birth, &counter))
		return 0;
	for (size_t i = 0; i < QUARTERS; i++) {
		size_t own_gaps = gaps * (i + 1) / QUARTERS - gaps * i / QUARTERS;

		least = fmin(least, counter.bytes[i] * (double)gaps / (double)own_gaps);
	}
	return least;
}

struct hoard hoard_of(const struct inventory *inventory, const struct series *balance, size_t first)
{
	struct hoard hoard = { 0 };
	bool has_keeper = false;

	if (inventory->profile->sample_bytes != 1 || first + QUARTERS >= balance->count)
		return hoard;

	size_t gaps = balance->count - 1 - first;
	double lately_s = balance->points[first + gaps / QUARTERS].time_s;

	for (unsigned i = 0; i < inventory->profile->stacks->len; i++) {
		const struct profile_stack *stack = profile_at(inventory->profile, i);

		has_keeper |= hoard_frees_nothing(inventory, stack);
		/* Its peak may be of two blocks, while the old one was copied. */
		if (inventory_counts(inventory, stack) && inventory_hoards(stack) &&
		    stack->live_blocks <= 1 && stack->peak_bytes < stack->allocated_bytes &&
		    stack->peak_time_s > lately_s)
			hoard.enlarged_bytes =
				MAX(hoard.enlarged_bytes,
				    MIN(stack->peak_bytes, stack->allocated_bytes / 2));
	}
	if (has_keeper)
		hoard.kept_bytes = kept_bytes(inventory, balance->points + first, gaps);
	return hoard;
}

struct growth hoard_growth(const struct hoard *hoard, const struct series *judged,
			   struct growth_query query)
{
	struct growth halves = growth_net(judged, query, 2);
	struct growth ends = growth_net(judged, query, judged->count);
	double span = series_span_s(judged), kept_rate = hoard->kept_bytes / span;

	/* New blocks that only replace those of another stack leave the floor where it was. */
	if (kept_rate > query.min_bytes_per_s &&
	    halves.bytes_per_s > fmax(query.min_bytes_per_s, kept_rate / 4))
		return (struct growth){ GROWTH_ONGOING, halves.from_s, span,
					(int64_t)fmin(hoard->kept_bytes, 0x1p62),
					.bytes_per_s = kept_rate };

	double buffer_bytes = (double)hoard->enlarged_bytes;

	if (ends.bytes_per_s > query.min_bytes_per_s &&
	    (double)ends.bytes >= TWO_DOUBLINGS * buffer_bytes &&
	    (double)ends.bytes <= 2 * buffer_bytes)
		return ends;
	return (struct growth){ .state = GROWTH_NONE };
}
