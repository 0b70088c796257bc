#include "sources/sites/peak.h"

#include <math.h>

#include "base/clock.h"

struct peak_search {
	double after_s, time_s;
	int64_t fall_bytes;
};

static bool consider_stack(void *context, const struct segment_stack *stack)
{
	struct peak_search *search = context;
	double time_s = clock_from_monotonic_ns(stack->peak_ns);
	int64_t fall_bytes = stack->peak_bytes - stack->live_bytes;
	bool is_late = time_s > search->after_s, best_is_late = search->time_s > search->after_s;

	if (fall_bytes > 0 &&
	    (is_late == best_is_late ? fall_bytes > search->fall_bytes : is_late)) {
		search->time_s = time_s;
		search->fall_bytes = fall_bytes;
	}
	return true;
}

double peak_find_time(const struct segment *segment, double after_s)
{
	struct peak_search search = { after_s, NAN, 0 };

	return segment_visit_stacks(segment, consider_stack, &search) ? NAN : search.time_s;
}

static int by_distance(const void *left, const void *right, void *context)
{
	const struct profile *profile = context;
	double a =
		fabs(profile_at(profile, *(const unsigned *)left)->peak_time_s - profile->time_s);
	double b =
		fabs(profile_at(profile, *(const unsigned *)right)->peak_time_s - profile->time_s);

	return (a > b) - (a < b);
}

static int64_t certain_bytes(const struct profile_stack *stack)
{
	return stack->live_bytes - stack->recent_bytes;
}

static int64_t highest_bytes(const struct profile_stack *stack)
{
	return MAX(stack->peak_bytes, stack->live_bytes);
}

/* The variance of a sum of sampled blocks of this stack's mean size. */
static double sampling_variance(double bytes, double block_bytes, int64_t sample_bytes)
{
	return sample_bytes > 1 ? bytes * block_bytes / expm1(block_bytes / (double)sample_bytes)
				: 0;
}

static void set_live(struct profile_stack *stack, int64_t bytes, double doubt_bytes,
		     int64_t sample_bytes)
{
	double block_bytes = stack->allocs ? (double)stack->allocated_bytes / (double)stack->allocs
					   : (double)stack->live_bytes / stack->live_blocks;

	block_bytes = isfinite(block_bytes) ? fmax(block_bytes, 1) : 1;
	if (bytes != stack->live_bytes) {
		stack->live_blocks = bytes ? fmax((double)bytes / block_bytes, 1) : 0;
		stack->variance = sampling_variance((double)bytes, block_bytes, sample_bytes);
	}
	stack->live_bytes = bytes;
	stack->variance += doubt_bytes * doubt_bytes;
	stack->age_s = 0;
}

void peak_reconstruct(struct profile *profile, double time_s, int64_t peak_bytes)
{
	g_autoptr(GArray) order =
		g_array_sized_new(FALSE, FALSE, sizeof(unsigned), profile->stacks->len);
	double unassigned_bytes = (double)peak_bytes, excess_bytes = -(double)peak_bytes;

	for (unsigned i = 0; i < profile->stacks->len; i++) {
		unassigned_bytes -= (double)certain_bytes(profile_at(profile, i));
		excess_bytes += (double)highest_bytes(profile_at(profile, i));
		g_array_append_val(order, i);
	}
	profile->time_s = time_s;
	profile->has_residency = false;
	g_array_sort_with_data(order, by_distance, profile);
	for (unsigned i = 0; i < order->len; i++) {
		struct profile_stack *stack =
			profile_at(profile, g_array_index(order, unsigned, i));
		double room_bytes = (double)(highest_bytes(stack) - certain_bytes(stack));
		/* The first is the stack that gave the time, and it was at its highest then. */
		double added_bytes = i ? CLAMP(unassigned_bytes, 0, room_bytes) : room_bytes;
		/*
		 * The truth is at most its highest, and below that by no more than all the highs
		 * together exceed the peak.
		 */
		double spare_bytes = room_bytes - added_bytes;
		double doubt_bytes =
			fmax(CLAMP(excess_bytes - spare_bytes, 0, added_bytes), spare_bytes);

		unassigned_bytes -= added_bytes;
		set_live(stack, certain_bytes(stack) + (int64_t)added_bytes, doubt_bytes,
			 profile->sample_bytes);
	}
}
