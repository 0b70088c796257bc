#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "growth/replay.h"
#include "model/growth.h"

enum { MAX_POINTS = 2000, TRIALS = 1000 };

struct recipe {
	size_t count;
	double leak;	      /* bytes a point */
	double tooth;	      /* its height */
	double period, phase; /* in points */
	double step, step_at; /* bytes, and the fraction of the run before it */
	double noise;
	double spike, spike_at; /* a step that lasts for one point */
	bool timed;
	double shutdown_at; /* the fraction after which all is freed; 0 for never */
};

static GRand *dice;

static double between(double low, double high)
{
	return g_rand_double_range(dice, low, high);
}

static double rate_of(struct recipe shape)
{
	static struct series_point points[MAX_POINTS];

	for (size_t i = 0; i < shape.count; i++) {
		double x = (double)i, part = x / (double)shape.count;
		double bytes = 1e9 + shape.leak * x + shape.noise * between(0, 1);

		if (shape.tooth)
			bytes += shape.tooth * fmod(x + shape.phase, shape.period) / shape.period;
		if (part > shape.step_at)
			bytes += shape.step;
		if (i == (size_t)(shape.spike_at * (double)shape.count))
			bytes += shape.spike;
		if (shape.shutdown_at && part > shape.shutdown_at)
			bytes = 0;
		points[i] = (struct series_point){ x, llround(bytes), llround(bytes) };
	}
	return growth_measure(&(struct series){ .points = points, .count = shape.count },
			      (struct growth_query){ .marked = !shape.timed, .finished = true })
		.bytes_per_s;
}

static size_t any_count(int least)
{
	return g_rand_int_range(dice, least, g_rand_boolean(dice) ? least + 40 : MAX_POINTS);
}

static void a_leak_is_measured_exactly_across_a_step(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct recipe shape = { .count = any_count(GROWTH_MIN_POINTS),
					.step = 1e6,
					.step_at = between(0, 1) };

		assert_float_equal(rate_of(shape), 0, 0);
		shape.leak = 40;
		assert_float_equal(rate_of(shape), 40, 1e-3);
	}
}

static void a_leak_shows_across_a_fall(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct recipe stepped = {
			.count = any_count(32), .leak = 40, .step = -1e7, .step_at = between(0, 1)
		};
		struct recipe cleaned = { .count = any_count(32),
					  .leak = 40,
					  .shutdown_at = between(0.7, 1) };

		assert_in_range(rate_of(stepped), 20, 41);
		assert_float_equal(rate_of(cleaned), 40, 1e-3);
	}
}

static void a_spike_hides_no_leak(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct recipe shape = { .count = any_count(32),
					.leak = 40,
					.spike = pow(10, between(2, 8)),
					.spike_at = between(0, 1),
					.timed = true };

		assert_float_equal(rate_of(shape), 40, 1e-3);
	}
}

static struct recipe any_sawtooth(int least_teeth)
{
	struct recipe shape = { .count = any_count(200), .tooth = 1e7 };

	shape.period = floor((double)shape.count / between(least_teeth, 30));
	shape.phase = floor(between(0, shape.period));
	return shape;
}

static void sawtooth_is_no_leak(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++)
		assert_float_equal(rate_of(any_sawtooth(2)), 0, 0);
}

static void sawtooth_with_a_step_is_no_leak(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct recipe shape = any_sawtooth(6);

		shape.step = between(-3e7, 3e7);
		shape.step_at = between(0, 1);
		assert_float_equal(rate_of(shape), 0, 0);
	}
}

static void readings_that_drift_along_the_teeth_are_no_leak(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct recipe shape = { .count = any_count(60), .tooth = 1e7, .timed = true };

		shape.period = g_rand_int_range(dice, 2, 20) + between(-0.05, 0.05);
		shape.phase = between(0, shape.period);
		assert_float_equal(rate_of(shape), 0, 0);
	}
}

static void a_leak_shows_under_far_taller_teeth(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct recipe shape = any_sawtooth(5);

		shape.leak = 40;
		assert_float_equal(rate_of(shape), 40, 1e-3);
	}
}

static void readings_that_miss_the_troughs_still_show_a_leak(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct recipe shape = {
			.count = 200, .tooth = 6e7, .leak = 2e5, .noise = 1e6, .timed = true
		};

		shape.period = between(20, 40);
		shape.phase = between(0, shape.period);
		assert_float_equal(rate_of(shape), 2e5, 1e5);
	}
}

static void noise_is_seldom_any_growth_at_all(void **state)
{
	int alarms = 0;

	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct recipe shape = { .count = any_count(32), .noise = 1e6 };
		double gained = rate_of(shape) * (double)shape.count;

		alarms += gained > 0;
		assert_true(gained < shape.noise / 4);
	}
	assert_in_range(alarms, 0, TRIALS / 100);
}

static void a_full_series_keeps_its_floor(void **state)
{
	struct series series;

	(void)state;
	series_init(&series, 16384, INFINITY);
	for (int i = 0; i < 1000000; i++)
		series_add(&series, i, i % 16 == 5 ? 7 : 1000);
	assert_in_range(series.count, 8192, 16384);
	for (size_t i = 0; i + 1 < series.count; i++)
		assert_int_equal(series.points[i].low, 7);
	assert_in_range(series_span_s(&series), 999800, 1000000);
	series_clear(&series);
}

/* The end of a history of 200 points, which follows one slope until the bend and then another. */
static struct growth bent(int before, int bend, int after, struct growth_query query)
{
	struct series_point points[200];

	for (int i = 0; i < 200; i++) {
		int64_t bytes = before * MIN(i, bend) + after * MAX(0, i - bend);

		points[i] = (struct series_point){ i, bytes, bytes };
	}
	return growth_measure(&(struct series){ .points = points, .count = 200 }, query);
}

static void the_state_and_the_rate_are_those_of_the_end(void **state)
{
	const struct growth_query any = { 0 };

	(void)state;
	for (int bend = 0; bend <= 196; bend++) {
		assert_int_equal(bent(0, bend, 40, any).state, GROWTH_ONGOING);
		assert_float_equal(bent(0, bend, 40, any).bytes_per_s, 40, 1e-3);
		assert_float_equal(bent(0, bend, 40, any).from_s, bend, 1e-3);
		assert_true(bent(1, bend, 40, any).bytes_per_s > 20);
		assert_true(bent(39, bend, 41, (struct growth_query){ .min_bytes_per_s = 40 })
				    .bytes_per_s > 40);
		assert_float_equal(
			bent(0, bend, -40, (struct growth_query){ .falling = true }).bytes_per_s,
			40, 1e-3);
	}
	for (int bend = 60; bend <= 135; bend++)
		assert_int_equal(bent(40, bend, 0, any).state, GROWTH_LEVELLED);
}

static void a_start_up_is_no_part_of_the_growth_that_follows(void **state)
{
	(void)state;
	for (int bend = 1; bend <= 100; bend++) {
		struct growth growth = bent(100000, bend, 40, (struct growth_query){ 0 });

		assert_float_equal(growth.bytes_per_s, 40, 1e-3);
		assert_true(growth.from_s >= bend);
		assert_in_range(growth.bytes, 30 * (199 - bend), 40 * (199 - bend));
	}
}

/*
 * A cache fills, and then replaces its entries with others of random sizes. At some time its table
 * is enlarged. Returns the rate of growth at the end, by a gain of 1% or more.
 */
static double rate_beside_a_cache(double leak)
{
	struct series_point points[200];
	struct series series = { .points = points, .count = G_N_ELEMENTS(points) };
	double full_at = between(5, 50), step_at = between(60, 190), drift = 0;

	for (int i = 0; i < (int)series.count; i++) {
		drift += between(-40e3, 40e3) - drift / 30;

		int64_t bytes = llround(50e6 * MIN(i / full_at, 1) + drift + leak * i +
					(i > step_at ? 1.2e6 : 0));

		points[i] = (struct series_point){ i, bytes, bytes };
	}
	return growth_ongoing(&series, (struct growth_query){ .min_span_s = 10, .min_share = 0.01 })
		.bytes_per_s;
}

static void a_fill_and_a_step_together_are_no_trend(void **state)
{
	int alarms = 0, misses = 0, overstated = 0;

	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		double rate = rate_beside_a_cache(12e3);

		alarms += rate_beside_a_cache(0) > 0;
		misses += rate == 0;
		overstated += rate > 1.7 * 12e3;
	}
	assert_in_range(alarms, 0, TRIALS / 100);
	assert_in_range(misses, 0, TRIALS / 100);
	assert_in_range(overstated, 0, TRIALS / 10);
}

static void a_figure_that_is_measured_now_and_then_has_its_true_rate(void **state)
{
	struct series_point points[200];
	struct series series = { .points = points, .count = G_N_ELEMENTS(points) };

	(void)state;
	for (int every = 1; every <= 45; every++) {
		for (int i = 0; i < (int)series.count; i++)
			points[i] = (struct series_point){ i, 40 * (i - i % every),
							   40 * (i - i % every) };
		assert_float_equal(growth_measure(&series, (struct growth_query){ 0 }).bytes_per_s,
				   40, 1e-3);
	}
}

static void a_few_early_points_do_not_set_the_rate(void **state)
{
	struct series_point points[] = {
		{ 0, 0, 0 }, { 1, 40, 40 }, { 2, 80, 80 }, { 22, 280, 280 }
	};
	struct series series = { .points = points, .count = G_N_ELEMENTS(points) };

	(void)state;
	assert_float_equal(growth_measure(&series, (struct growth_query){ 0 }).bytes_per_s, 10,
			   1e-3);
}

static void check_shape(enum shape shape, bool leaks, double length_s, unsigned seed)
{
	struct replay replay = replay_begin(seed);
	struct process *process = replay.process;
	double rate = leaks ? LEAK_BYTES / length_s : 0;

	for (int i = 0; i <= 300; i++)
		replay_read(&replay, length_s * i / 300,
			    shape_bytes(shape, leaks, i / 300.0, &replay.seed));

	struct growth growth =
		growth_ongoing(&process->balance_history, (struct growth_query){ 0 });
	/* A cycle that is too slow to cut into windows is partly in the rate. */
	double tolerance = (shape == SLOW_CYCLE ? 1.3 : 0.3) * rate + NOISE_BYTES / length_s;
	enum verdict_kind kind = process->verdict.kind;
	/* Between readings that are far apart, a tooth moves too much to be called steady. */
	bool moving = !leaks && shape == SAWTOOTH && length_s > 30 && kind == VERDICT_UNKNOWN;

	if ((kind != (leaks ? VERDICT_HEAP_GROWTH : VERDICT_STEADY) && !moving) ||
	    (leaks && process->now.growth_bytes_per_s <= 0) ||
	    fabs((double)process->now.growth_bytes_per_s - rate) > tolerance ||
	    fabs(growth.bytes_per_s - rate) > tolerance)
		fail_msg("%s, leak of %.0f B/s, seed %u: the reading has %.0f, growth %.0f +/- "
			 "%.0f. %s",
			 shape_names[shape], rate, seed, (double)process->now.growth_bytes_per_s,
			 growth.bytes_per_s, growth.error_bytes_per_s, process->verdict.finding);
	replay_end(&replay);
}

static void readings_and_verdicts_agree_on_every_shape(void **state)
{
	(void)state;
	for (unsigned seed = 0; seed < 20; seed++) {
		for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
			check_shape(shape, false, seed % 2 ? 30 : 3000, seed);
			check_shape(shape, true, seed % 2 ? 30 : 3000, seed);
		}
	}
}

static void a_net_since_attach_decides_nothing(void **state)
{
	struct replay replay = replay_begin(0);

	(void)state;
	replay.process->source = replay.process->plan.balance = SOURCE_PROBES;
	replay.process->now.allocator_bytes = INT64_C(100) * MIB;
	for (int i = 0; i < 100; i++) {
		replay.process->now.time_s = i / 10.0;
		replay.process->now.balance_bytes = (figure)i * MIB;
		replay.process->now.rss_bytes = INT64_C(101) * MIB;
		derive_reading(&replay.derive, replay.process);
		analysis_verdict.read(replay.rules, replay.process);
	}
	assert_int_equal(replay.process->verdict.kind, VERDICT_STEADY);
	assert_int_equal(replay.process->now.growth_bytes_per_s, 0);
	replay_end(&replay);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_leak_is_measured_exactly_across_a_step),
		cmocka_unit_test(a_leak_shows_across_a_fall),
		cmocka_unit_test(a_spike_hides_no_leak),
		cmocka_unit_test(sawtooth_is_no_leak),
		cmocka_unit_test(sawtooth_with_a_step_is_no_leak),
		cmocka_unit_test(readings_that_drift_along_the_teeth_are_no_leak),
		cmocka_unit_test(a_leak_shows_under_far_taller_teeth),
		cmocka_unit_test(readings_that_miss_the_troughs_still_show_a_leak),
		cmocka_unit_test(noise_is_seldom_any_growth_at_all),
		cmocka_unit_test(a_full_series_keeps_its_floor),
		cmocka_unit_test(the_state_and_the_rate_are_those_of_the_end),
		cmocka_unit_test(a_start_up_is_no_part_of_the_growth_that_follows),
		cmocka_unit_test(a_fill_and_a_step_together_are_no_trend),
		cmocka_unit_test(a_figure_that_is_measured_now_and_then_has_its_true_rate),
		cmocka_unit_test(a_few_early_points_do_not_set_the_rate),
		cmocka_unit_test(readings_and_verdicts_agree_on_every_shape),
		cmocka_unit_test(a_net_since_attach_decides_nothing),
	};

	dice = g_rand_new_with_seed(1);
	return cmocka_run_group_tests_name("growth", tests, NULL, NULL);
}
