#include "analysis/estimator.h"

#include <math.h>

#include "allocators/backend.h"

/* In standard errors: the bound, and a difference that chance does not explain. */
static const double BOUND = 1.96, SIGNIFICANT = 3.5;
/* To set a walk aside takes more: the samples alone are at their worst just when they differ most.
 */
static const double DISAGREEMENT = 5.5;
/* The shim keeps a sample's rounded size to this precision. */
static const double PRECISION = 0.002;
/* Requested over rounded size, for a heap that is too small to have a sample. */
static const double USUAL_RATIO = 0.8;

struct interval {
	double bytes;
	double error;
};

static double square(double value)
{
	return value * value;
}

/* Few samples understate their own variance. With none at all, three means could still be live. */
static double sampling_bound(double variance, double mean)
{
	return BOUND * sqrt(variance + square(mean)) + mean;
}

static struct interval from_samples(const struct sample_sums *sums, double mean)
{
	return (struct interval){ sums->requested, sampling_bound(sums->requested_variance, mean) };
}

/* False if the heap and the samples disagree too much to be of the same blocks. */
static bool at_walk(const struct estimate_anchor *anchor, double mean, struct interval *result)
{
	const struct sample_sums *sums = &anchor->samples.measured;
	/* One imagined sample keeps the slope defined. Beside an exact share it would only add
	 * noise. */
	double ratio = anchor->samples.exact_bytes && !sums->requested ? 0 : USUAL_RATIO;
	double rounded_variance = sums->rounded_variance + square(mean);
	double covariance = sums->covariance + ratio * square(mean);
	double slope = MIN(covariance / rounded_variance, 1);
	double excess = anchor->heap_bytes - sums->rounded, deviation = sqrt(rounded_variance);
	double variance = sums->requested_variance + square(ratio * mean) - slope * covariance;

	if (fabs(excess) > DISAGREEMENT * deviation + 2 * mean + anchor->doubt_bytes)
		return false;
	result->bytes = CLAMP(sums->requested + slope * excess, 0, anchor->heap_bytes);

	/* Two means allow for a kind of block that no sample has hit. */
	double chance = hypot(BOUND * sqrt(MAX(variance, 0)), 2 * mean);
	double cached = CLAMP(excess + BOUND * deviation, 0, anchor->cache_bytes);

	result->error = chance + slope * cached + PRECISION * result->bytes;
	/* The truth lies between nothing and the whole heap. */
	result->error = MIN(result->error, MAX(result->bytes, anchor->heap_bytes - result->bytes)) +
			anchor->doubt_bytes;
	return true;
}

/*
 * Follows the samples since the walk. Where blocks were replaced, their samples were drawn anew,
 * and the total moved by chance. Such a move is taken only as far as it stands out from that noise.
 */
static void follow(const struct estimate *estimate, double mean, struct interval *interval)
{
	const struct estimate_samples *now = &estimate->samples, *then = &estimate->anchor.samples;
	double before = then->measured.requested_variance, after = now->measured.requested_variance;
	double retired = CLAMP(now->retired_variance - then->retired_variance, 0, before);
	double added = MAX(after - before + retired, 0);
	double moved = now->measured.requested - then->measured.requested;

	if (!moved && !retired)
		return;

	double noise = SIGNIFICANT * sqrt(2 * MIN(added, retired));
	double taken = fabs(moved) > noise ? moved * (1 - square(noise / moved)) : 0;
	double error = sampling_bound(MAX(added + retired, fabs(after - before)), mean) - mean;

	interval->bytes = MAX(interval->bytes + taken, 0);
	interval->error = hypot(interval->error, hypot(error, moved - taken));
}

static struct interval measured_part(const struct estimate *estimate, double mean)
{
	struct interval alone = from_samples(&estimate->samples.measured, mean), anchored;

	if (!estimate->anchor.valid || !at_walk(&estimate->anchor, mean, &anchored))
		return alone;
	follow(estimate, mean, &anchored);
	/* After the heap has shrunk a great deal, the walk is only a source of error. */
	if (anchored.error > 2 * alone.error)
		return alone;
	anchored.error = MIN(anchored.error, fabs(anchored.bytes - alone.bytes) + alone.error);
	return anchored;
}

static int64_t whole(double bytes)
{
	return llround(CLAMP(bytes, 0, 0x1p60));
}

/*
 * The shim keeps the peak of the samples' total, which no reading may have seen. Where samples come
 * and go, part of that peak is only their luck, so it counts only if it stands out.
 */
static void update_peak(struct process *process, struct interval now, double sampled_bytes)
{
	struct estimate *estimate = &process->estimate;
	double mean = (double)estimate->samples.mean_bytes;
	double peak = MAX((double)estimate->samples.peak_bytes, sampled_bytes);
	double bound =
		sampling_bound(MAX(peak - (double)estimate->samples.exact_bytes, 0) * mean, mean);
	double luck = 2 * MIN(bound, BOUND * sqrt(estimate->samples.retired_variance));

	if (now.bytes - now.error >= estimate->top_bytes - estimate->top_error_bytes ||
	    !estimate->top_error_bytes) {
		estimate->top_bytes = now.bytes;
		estimate->top_error_bytes = now.error;
	}
	estimate->top_sampled_bytes = MAX(estimate->top_sampled_bytes, sampled_bytes);

	double unseen = peak - estimate->top_sampled_bytes;
	double best = MAX(estimate->top_bytes + (unseen > luck ? unseen : 0), now.bytes);
	double low = MAX(estimate->top_bytes - estimate->top_error_bytes, peak - bound - luck);
	double high = MAX(peak + bound, now.bytes + now.error);

	process->now.peak_balance_bytes = whole(best);
	process->peak_balance_error_bytes = whole(MAX(high - best, best - low));
}

/* So that the shares add up to the balance. */
static void correct_largest_share(struct process *process)
{
	int largest = process->estimate.samples.largest_share;
	struct share *shares = (struct share *)process->shares->data;
	int64_t rest_bytes = process->now.balance_bytes;

	if (largest < 0 || (guint)largest >= process->shares->len)
		return;
	for (int i = 0; i < (int)process->shares->len; i++)
		rest_bytes -= i == largest ? 0 : shares[i].balance_bytes;
	shares[largest].balance_bytes = MAX(rest_bytes, 0);
}

static bool is_sampled(const struct process *process, const struct heap *heap)
{
	const struct estimate_samples *samples = &process->estimate.samples;
	const struct allocator *allocator = process_allocator_of(process, heap);

	return allocator && allocator->covered &&
	       (allocator->prefix[0] ? samples->measures_prefixed : samples->measures_malloc);
}

/* At every reading, since which heaps were sampled may be known only after the walk. */
static void update_anchor(struct process *process)
{
	const struct estimate_walk *walk = &process->estimate.walk;
	const struct sample_sums *before = &walk->before.measured, *after = &walk->after.measured;
	/* The walk saw the heap at some time between the two looks at the samples. */
	struct estimate_anchor anchor = { .samples = walk->after,
					  .doubt_bytes =
						  fabs(after->rounded - before->rounded) / 2 };

	if (!walk->before.mean_bytes || !walk->after.mean_bytes || process->plan.injected)
		return;
	anchor.samples.measured.requested = (before->requested + after->requested) / 2;
	anchor.samples.measured.rounded = (before->rounded + after->rounded) / 2;
	for (size_t i = 0; i < process->heaps->len; i++) {
		const struct heap *heap = &g_array_index(process->heaps, struct heap, i);

		if (!is_sampled(process, heap))
			continue;
		if (!figure_known(heap->allocator_bytes))
			return;
		anchor.valid = true;
		anchor.heap_bytes += (double)heap->allocator_bytes;
		anchor.doubt_bytes += (double)figure_or_zero(heap->error_bytes);
		anchor.cache_bytes += (double)walk->threads *
				      (double)backend_named(heap->name)->thread_cache_bytes;
	}
	if (anchor.valid)
		process->estimate.anchor = anchor;
}

static void update_rate(struct estimate *estimate, double now_s)
{
	if (now_s < estimate->allocs_time_s + 1)
		return;
	if (estimate->allocs_time_s)
		estimate->allocs_per_s = (double)(estimate->samples.allocs - estimate->allocs) /
					 (now_s - estimate->allocs_time_s);
	estimate->allocs = estimate->samples.allocs;
	estimate->allocs_time_s = now_s;
}

void estimator_update(struct process *process)
{
	struct estimate *estimate = &process->estimate;
	const struct estimate_samples *samples = &estimate->samples;
	double mean = (double)samples->mean_bytes, exact = (double)samples->exact_bytes;

	update_rate(estimate, process->now.time_s);
	if (!samples->mean_bytes || !figure_known(process->now.balance_bytes))
		return;

	struct interval balance = { 0 };

	update_anchor(process);
	if (samples->measures_malloc || samples->measures_prefixed)
		balance = measured_part(estimate, mean);
	if (samples->has_unmeasured) {
		struct interval rest = from_samples(&samples->unmeasured, mean);

		balance = (struct interval){ balance.bytes + rest.bytes,
					     hypot(balance.error, rest.error) };
	}
	balance.bytes += exact;
	balance.error += (double)samples->exact_error_bytes;
	process->now.balance_bytes = whole(balance.bytes);
	process->now.balance_error_bytes = MAX(whole(balance.error), 1);
	estimate->sampling_error_bytes = whole(sampling_bound(
		samples->measured.requested_variance + samples->unmeasured.requested_variance,
		mean));
	update_peak(process, balance,
		    exact + samples->measured.requested + samples->unmeasured.requested);
	correct_largest_share(process);
}
