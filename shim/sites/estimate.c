#include "sites/estimate.h"

#include "base/kernel.h"
#include "sites/chance.h"
#include "state/publish.h"
#include "state/settings.h"

enum { SLACK_DIGITS = 6, TICK_SHIFT = 27, TICKS = 32 };

double estimate_chance(size_t bytes)
{
	if (bytes >= settings.giant_bytes || settings.estimate_bytes == 1)
		return 1;
	return chance_within((double)estimate_cost(bytes) / (double)settings.estimate_bytes);
}

/* A small floating-point number: exact below 128, and within 0.8% up to 4 GiB. */
static unsigned pack_slack(size_t bytes)
{
	uint64_t slack = bytes < UINT32_MAX ? bytes : UINT32_MAX;
	unsigned shift = 63 - __builtin_clzll(slack | 1 << SLACK_DIGITS) - SLACK_DIGITS;

	return 1 + (shift << SLACK_DIGITS) + ((slack + ((uint64_t)1 << shift >> 1)) >> shift);
}

static uint64_t unpack_slack(unsigned packed)
{
	unsigned exponent = (packed - 1) >> SLACK_DIGITS, shift = exponent ? exponent - 1 : 0;

	return (uint64_t)(packed - 1 - (shift << SLACK_DIGITS)) << shift;
}

static unsigned current_tick(void)
{
	return (kernel_now_ns() >> TICK_SHIFT) % TICKS;
}

union estimate_sample estimate_describe(size_t bytes, size_t rounded_bytes, unsigned share)
{
	return (union estimate_sample){
		.bytes = bytes,
		.slack = pack_slack(rounded_bytes > bytes ? rounded_bytes - bytes : 0),
		.tick = current_tick(),
		.share = share,
	};
}

static int64_t count(union estimate_sample sample, int64_t sign)
{
	if (sample.sized)
		return 0;

	struct format_light *light = &published->light;
	struct format_estimate *sums = &light->shares[sample.share];
	double chance = estimate_chance(sample.bytes), weight = 1 / chance;
	double requested = sample.claimed ? 0 : weight * (double)(int64_t)sample.bytes;
	double rounded = weight * (double)(int64_t)(sample.bytes + unpack_slack(sample.slack));
	double scale = (1 - chance) / (double)settings.estimate_bytes;
	int64_t bytes = (int64_t)(requested + 0.5);
	int64_t variance = (int64_t)(scale * requested * requested);

	add_shared(&sums->requested_bytes, sign * bytes);
	add_shared(&sums->rounded_bytes, sign * (int64_t)(rounded + 0.5));
	add_shared(&sums->requested_variance, sign * variance);
	add_shared(&sums->covariance, sign * (int64_t)(scale * requested * rounded));
	add_shared(&sums->rounded_variance, sign * (int64_t)(scale * rounded * rounded));
	if (sign > 0)
		add_shared(&light->allocs, (int64_t)weight);
	else if (sample.tick != current_tick())
		add_shared(&light->retired_variance, variance);
	return bytes;
}

int64_t estimate_add(union estimate_sample sample)
{
	return count(sample, 1);
}

int64_t estimate_remove(union estimate_sample sample)
{
	return count(sample, -1);
}

int64_t estimate_bytes(void)
{
	int64_t bytes = 0;

	for (size_t i = 0; i < FORMAT_SHARES; i++)
		bytes += load_relaxed(&published->light.shares[i].requested_bytes);
	return bytes;
}
