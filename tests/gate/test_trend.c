#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "gate/track.h"
#include "gate/trend.h"

enum { MAX_POINTS = 2000, TRIALS = 2000 };

struct shape {
	size_t count;
	double leak;	      /* bytes a point */
	double tooth;	      /* its height */
	double period, phase; /* in points */
	double step, step_at; /* bytes, and the fraction of the run before it */
	double noise;
	bool timed;
	double shutdown_at; /* the fraction after which all is freed; 0 for never */
};

static GRand *dice;

static double between(double low, double high)
{
	return g_rand_double_range(dice, low, high);
}

static double rate_of(struct shape shape)
{
	static struct trend_point points[MAX_POINTS];

	for (size_t i = 0; i < shape.count; i++) {
		double x = (double)i, part = x / (double)shape.count;
		double bytes = 1e9 + shape.leak * x + shape.noise * between(0, 1);

		if (shape.tooth)
			bytes += shape.tooth * fmod(x + shape.phase, shape.period) / shape.period;
		if (part > shape.step_at)
			bytes += shape.step;
		if (shape.shutdown_at && part > shape.shutdown_at)
			bytes = 0;
		points[i] = (struct trend_point){ x, bytes };
	}
	return trend_rate(points, shape.count, shape.timed);
}

static size_t any_count(int least)
{
	return g_rand_int_range(dice, least, g_rand_boolean(dice) ? least + 40 : MAX_POINTS);
}

static void a_leak_is_measured_exactly_across_a_step(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct shape shape = { .count = any_count(TREND_MIN_POINTS),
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
		struct shape stepped = {
			.count = any_count(32), .leak = 40, .step = -1e7, .step_at = between(0, 1)
		};
		struct shape cleaned = { .count = any_count(32),
					 .leak = 40,
					 .shutdown_at = between(0.7, 1) };

		assert_in_range(rate_of(stepped), 20, 41);
		assert_float_equal(rate_of(cleaned), 40, 1e-3);
	}
}

static struct shape any_sawtooth(int least_teeth)
{
	struct shape shape = { .count = any_count(200), .tooth = 1e7 };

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
		struct shape shape = any_sawtooth(6);

		shape.step = between(-3e7, 3e7);
		shape.step_at = between(0, 1);
		assert_float_equal(rate_of(shape), 0, 0);
	}
}

static void readings_that_drift_along_the_teeth_are_no_leak(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct shape shape = { .count = any_count(60), .tooth = 1e7, .timed = true };

		shape.period = g_rand_int_range(dice, 2, 20) + between(-0.05, 0.05);
		shape.phase = between(0, shape.period);
		assert_float_equal(rate_of(shape), 0, 0);
	}
}

static void a_leak_shows_under_far_taller_teeth(void **state)
{
	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct shape shape = any_sawtooth(5);

		shape.leak = 40;
		assert_float_equal(rate_of(shape), 40, 1e-3);
	}
}

static void noise_is_seldom_any_growth_at_all(void **state)
{
	int alarms = 0;

	(void)state;
	for (int i = 0; i < TRIALS; i++) {
		struct shape shape = { .count = any_count(32), .noise = 1e6 };
		double gained = rate_of(shape) * (double)shape.count;

		alarms += gained > 0;
		assert_true(gained < shape.noise / 4);
	}
	assert_in_range(alarms, 0, TRIALS / 100);
}

static void a_full_track_keeps_its_floor(void **state)
{
	struct track track = { 0 };

	(void)state;
	for (int i = 0; i < 1000000; i++)
		track_add(&track, (struct track_point){ i, i, i % 16 == 5 ? 7 : 1000, 0 });
	assert_in_range(track.count, 8192, 16384);
	for (size_t i = 0; i < track.count; i++)
		assert_int_equal(track.points[i].balance_bytes, 7);
	assert_in_range(track.points[track.count - 1].iteration, 999900, 1000000);
	track_clear(&track);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_leak_is_measured_exactly_across_a_step),
		cmocka_unit_test(a_leak_shows_across_a_fall),
		cmocka_unit_test(sawtooth_is_no_leak),
		cmocka_unit_test(sawtooth_with_a_step_is_no_leak),
		cmocka_unit_test(readings_that_drift_along_the_teeth_are_no_leak),
		cmocka_unit_test(a_leak_shows_under_far_taller_teeth),
		cmocka_unit_test(noise_is_seldom_any_growth_at_all),
		cmocka_unit_test(a_full_track_keeps_its_floor),
	};

	dice = g_rand_new_with_seed(1);
	return cmocka_run_group_tests_name("trend", tests, NULL, NULL);
}
