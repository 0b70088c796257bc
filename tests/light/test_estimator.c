/* When light mode's estimate trusts a walk of the heap over its samples. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>

#include "analysis/estimator.h"

static const double MEAN_BYTES = 512 * 1024, HEAP_BYTES = 200 << 20;

/* The error of the balance, if the samples of a heap with no rounding are so many deviations high.
 */
static double error_bytes(double deviations, double *bound_bytes)
{
	double variance = HEAP_BYTES * MEAN_BYTES,
	       sampled = HEAP_BYTES + deviations * sqrt(variance);
	const struct estimate_samples samples = {
		.mean_bytes = (int64_t)MEAN_BYTES,
		.measured = { sampled, sampled, variance, variance, variance },
		.measures_malloc = true,
	};
	struct process *process = process_new(1, ROLE_NAMED);

	process->now.balance_bytes = (figure)sampled;
	process->estimate.samples = samples;
	process->estimate.anchor = (struct estimate_anchor){ .valid = true,
							     .heap_bytes = HEAP_BYTES,
							     .samples = samples };
	estimator_update(process);

	double error = fabs((double)process->now.balance_bytes - HEAP_BYTES);

	*bound_bytes = (double)process->now.balance_error_bytes;
	process_unref(process);
	return error;
}

static void unlucky_samples_do_not_unseat_the_walk(void **state)
{
	double bound_bytes;

	(void)state;
	for (int deviations = -5; deviations <= 5; deviations++) {
		assert_true(error_bytes(deviations, &bound_bytes) <= bound_bytes);
		assert_true(bound_bytes < 0.03 * HEAP_BYTES);
	}
}

static void a_walk_of_other_blocks_is_set_aside(void **state)
{
	double bound_bytes;

	(void)state;
	assert_true(error_bytes(20, &bound_bytes) > 0.9 * HEAP_BYTES);
	assert_true(bound_bytes > 0.09 * HEAP_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unlucky_samples_do_not_unseat_the_walk),
		cmocka_unit_test(a_walk_of_other_blocks_is_set_aside),
	};

	return cmocka_run_group_tests_name("estimator", tests, NULL, NULL);
}
