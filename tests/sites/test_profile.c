/* Which site grows, which made the peak, and how a peak that was missed is reconstructed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "sources/sites/peak.h"

static int64_t growth(struct profile_stack then, struct profile_stack now)
{
	struct profile *profile = profile_new();

	then.id = now.id = 1;
	g_array_append_val(profile->stacks, then);

	struct profile_checkpoint *checkpoint = profile_checkpoint_new(profile);
	int64_t bytes = profile_growth(checkpoint, &now);

	g_atomic_rc_box_release(checkpoint);
	profile_free(profile);
	return bytes;
}

#define STACK(live, peak, allocated)                                                               \
	((struct profile_stack){                                                                   \
		.live_bytes = (live), .peak_bytes = (peak), .allocated_bytes = (allocated) })

static void only_a_lasting_rise_is_growth(void **state)
{
	struct profile_stack noisy = STACK(63, 63, 500);

	(void)state;
	noisy.variance = 16;
	assert_int_equal(growth(STACK(10, 10, 10), STACK(50, 50, 50)), 40);	/* a leak */
	assert_int_equal(growth(STACK(10, 10, 20), STACK(50, 50, 100)), 40);	/* a queue */
	assert_int_equal(growth(STACK(10, 900, 910), STACK(50, 900, 950)), 40); /* after a spike */
	assert_int_equal(growth(STACK(10, 60, 130), STACK(50, 60, 290)), 0);	/* a cycle */
	assert_int_equal(growth(STACK(10, 60, 130), STACK(90, 90, 330)), 30);	/* which widens */
	assert_int_equal(growth(STACK(10, 60, 130), noisy), 0);			/* by chance */
	assert_int_equal(growth(STACK(50, 60, 170), STACK(10, 60, 250)), -40);
}

static void add(struct sites *sites, enum site_kind kind, uint32_t id, int64_t live, figure grown,
		figure allocated)
{
	struct site *site = sites_add(sites, kind);

	site->stack_id = id;
	site->live_bytes = live;
	site->growth_bytes = grown;
	site->allocated_bytes = allocated;
	sites_sort(sites);
}

static void the_leaking_site_is_one_that_never_frees(void **state)
{
	struct sites *sites = sites_new();

	(void)state;
	assert_null(sites_leaking(NULL));
	add(sites, SITE_OTHER, 0, 9000, 9000, 9000);
	add(sites, SITE_SAMPLED, 1, 5000, 0, 5000);
	add(sites, SITE_SAMPLED, 2, 5000, FIGURE_ABSENT, 5000);
	assert_null(sites_leaking(sites));
	add(sites, SITE_SAMPLED, 3, 600, 120, 7000);
	add(sites, SITE_SAMPLED, 4, 200, 100, 200);
	assert_int_equal(sites_leaking(sites)->stack_id, 4);
	/* A queue frees too, and is the cause if it grows far faster. */
	add(sites, SITE_SAMPLED, 5, 2000, 1000, 4000);
	assert_int_equal(sites_leaking(sites)->stack_id, 5);
	sites_unref(sites);
}

static void the_cause_of_a_peak_is_what_has_gone_since(void **state)
{
	struct sites *peak = sites_new(), *now = sites_new();

	(void)state;
	assert_null(sites_cause_of_peak(NULL, now));
	add(peak, SITE_SAMPLED, 1, 500, 0, 0);
	add(peak, SITE_SAMPLED, 2, 300, 0, 0);
	add(now, SITE_SAMPLED, 1, 490, 0, 0);
	assert_int_equal(sites_cause_of_peak(peak, now)->stack_id, 2);
	assert_int_equal(sites_cause_of_peak(peak, peak)->stack_id, 1);
	assert_int_equal(sites_cause_of_peak(peak, NULL)->stack_id, 1);
	sites_unref(peak);
	sites_unref(now);
}

/* Against a simulated heap, whose true figures at its peak are known. */
static void a_reconstructed_peak_errs_by_no_more_than_it_says(void **state)
{
	enum { STACKS = 5, STEPS = 12 };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	(void)state;
	for (int round = 0; round < 2000; round++) {
		struct profile *profile = profile_new();
		int64_t live[STACKS] = { 0 }, truth[STACKS] = { 0 }, total = 0, peak = -1;
		const struct profile_stack *leader = NULL;

		for (uint32_t i = 0; i < STACKS; i++)
			g_array_append_vals(profile->stacks, &(struct profile_stack){ .id = i }, 1);
		for (int step = 0; step < STEPS; step++) {
			int i = g_rand_int_range(random, 0, STACKS);
			int64_t bytes = live[i] ? 0 : g_rand_int_range(random, 1, 1000);
			struct profile_stack *stack = profile_at(profile, i);

			total += bytes - live[i];
			live[i] = bytes;
			if (bytes > stack->peak_bytes) {
				stack->peak_bytes = bytes;
				stack->peak_time_s = step;
				leader = !leader || bytes >= leader->peak_bytes ? stack : leader;
			}
			if (total > peak) {
				peak = total;
				memcpy(truth, live, sizeof(live));
			}
		}
		peak_reconstruct(profile, leader->peak_time_s, peak);
		total = 0;
		for (unsigned i = 0; i < STACKS; i++) {
			const struct profile_stack *stack = profile_at(profile, i);

			total += stack->live_bytes;
			assert_true((double)ABS(stack->live_bytes - truth[i]) <=
				    sqrt(stack->variance));
		}
		assert_int_equal(total, peak);
		profile_free(profile);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_lasting_rise_is_growth),
		cmocka_unit_test(the_leaking_site_is_one_that_never_frees),
		cmocka_unit_test(the_cause_of_a_peak_is_what_has_gone_since),
		cmocka_unit_test(a_reconstructed_peak_errs_by_no_more_than_it_says),
	};

	return cmocka_run_group_tests_name("profile", tests, NULL, NULL);
}
