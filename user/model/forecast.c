#include "model/forecast.h"

#include <math.h>

enum { HISTORY_POINTS = 128, HISTORY_SPAN_S = 3600 };

/* Counters that the kernel keeps for each CPU lag, so no rate is known better than this. */
static const double LEAST_RATE_ERROR = 0.05;

/* At the limit the kernel first reclaims what it can, and only then kills. */
static const double KILL_DELAY_S = 0.5;

const struct growth_query CHARGE_GROWTH = { .min_span_s = 2,
					    .min_bytes = 4 << 20,
					    .min_share = 0.02 };

void forecast_init(struct forecast *forecast)
{
	series_init(&forecast->held, HISTORY_POINTS, HISTORY_SPAN_S);
	forecast->kernel = forecast->held_with_kernel = forecast->host_caches = forecast->held;
	forecast->kernel_grows_as_cache = false;
}

void forecast_clear(struct forecast *forecast)
{
	series_clear(&forecast->held);
	series_clear(&forecast->kernel);
	series_clear(&forecast->held_with_kernel);
	series_clear(&forecast->host_caches);
}

/* Under v1, kernel memory that grows is taken for cache if the host's caches grow with it. */
static bool kernel_leaks(struct forecast *forecast)
{
	struct growth kernel = growth_ongoing(&forecast->kernel, CHARGE_GROWTH);
	struct swing caches = series_swing(&forecast->host_caches, kernel.span_s);

	if (kernel.state != GROWTH_ONGOING)
		return false;
	forecast->kernel_grows_as_cache = caches.last - caches.first > kernel.bytes / 2;
	return !forecast->kernel_grows_as_cache;
}

/*
 * With 60 MiB of room and a growth of 2 ± 0.5 MiB/s, the time is 30 s. It may be as long as
 * 60 / 1.5 = 40 s, which makes the error 10 s, and the rounding and the delay are added. The room
 * is what lay above the recent peaks, as a figure that swings is killed at one of them.
 */
static void foretell(struct charge *charge, const struct series *history, struct growth growth,
		     int64_t capacity_bytes, int64_t doubtful_bytes)
{
	double rate = growth.bytes_per_s;
	double slowest = rate - MAX(growth.error_bytes_per_s, LEAST_RATE_ERROR * rate);
	double room_bytes =
		(double)MAX(0, capacity_bytes - series_swing(history, growth.span_s / 4).high);
	double time_s = room_bytes / rate;

	charge->time_to_limit_s = llround(time_s);
	charge->time_to_limit_error_s =
		(figure)ceil(room_bytes / MAX(slowest, rate / 4) + (double)doubtful_bytes / rate -
			     time_s + fabs(round(time_s) - time_s) + KILL_DELAY_S);
}

void forecast_update(struct forecast *forecast, double time_s, struct charge *charge,
		     figure capacity_bytes, figure host_cache_bytes)
{
	int64_t held_bytes = charge->unreclaimable_bytes + figure_or_zero(charge->swap_bytes);
	figure kernel_bytes = charge->rows[CHARGE_UNSPLIT_KERNEL];
	const struct series *history = &forecast->held;
	int64_t doubtful_bytes = figure_or_zero(kernel_bytes);

	series_add(&forecast->held, time_s, held_bytes);
	if (figure_known(kernel_bytes)) {
		series_add(&forecast->kernel, time_s, kernel_bytes);
		series_add(&forecast->held_with_kernel, time_s, held_bytes + kernel_bytes);
		series_add(&forecast->host_caches, time_s, host_cache_bytes);
		if (kernel_leaks(forecast)) {
			history = &forecast->held_with_kernel;
			doubtful_bytes = 0;
		}
	}

	struct growth growth = growth_ongoing(history, CHARGE_GROWTH);

	charge->unreclaimable_growth_bytes_per_s =
		growth.state == GROWTH_UNKNOWN ? FIGURE_ABSENT : llround(growth.bytes_per_s);
	charge->time_to_limit_s = charge->time_to_limit_error_s = FIGURE_ABSENT;
	if (growth.state == GROWTH_ONGOING && figure_known(capacity_bytes))
		foretell(charge, history, growth, capacity_bytes, doubtful_bytes);
}
