/* The rules of the batched balance, and the table under threads. Each test has a new thread. */
#include "rig.h"

#include <math.h>
#include <pthread.h>

#include "core/api.h"
#include "core/publish.h"
#include "core/track.h"
#include "sites/chance.h"
#include "table/sweep.h"

enum { BATCH = 64 * 1024, THREADS = 4 };

static int64_t opening_bytes, seen_bytes;
static void *kept;

static int64_t settled(void)
{
	return (int64_t)api_table.balance() - opening_bytes;
}

static int64_t exact(void)
{
	return threads_exact_balance() - opening_bytes;
}

static void on_new_thread(void *(*work)(void *))
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, work, NULL), 0);
	pthread_join(thread, NULL);
}

static void run_on_new_thread(void **work)
{
	opening_bytes = (int64_t)api_table.balance();
	assert_int_equal(exact(), 0);
	on_new_thread(*work);
	assert_int_equal(settled(), exact());
}

static void *settles_upward_at_64_kib_and_not_before(void *unused)
{
	for (int i = 0; i < 255; i++)
		shim_malloc(256);
	shim_malloc(255);
	assert_int_equal(settled(), 0);
	assert_int_equal(exact(), BATCH - 1);
	shim_malloc(1);
	assert_int_equal(settled(), BATCH);
	assert_true(published->peak_balance_bytes >= opening_bytes + BATCH);
	return unused;
}

static void *settles_downward_at_64_kib_and_not_before(void *unused)
{
	void *most = shim_malloc(BATCH - 1), *last = shim_malloc(1);

	shim_free(most);
	assert_int_equal(settled(), BATCH);
	shim_free(last);
	assert_int_equal(settled(), 0);
	return unused;
}

static void *keep_100(void *unused)
{
	kept = shim_malloc(100);
	return unused;
}

static void *settles_at_thread_exit(void *unused)
{
	on_new_thread(keep_100);
	assert_int_equal(settled(), 100);
	return unused;
}

static void *reentrant_call_settles_directly(void *unused)
{
	struct thread *thread = thread_enter(true);

	shim_malloc(10);
	assert_int_equal(settled(), 10);
	thread_leave(thread, 0, (struct movement){ 0 });
	return unused;
}

static void allocate_after_teardown(void *unused)
{
	(void)unused;
	shim_malloc(7);
	seen_bytes = settled();
}

static void *leave_a_destructor(void *unused)
{
	pthread_key_t later_than_the_shims;

	pthread_key_create(&later_than_the_shims, allocate_after_teardown);
	pthread_setspecific(later_than_the_shims, shim_malloc(100));
	return unused;
}

static void *call_after_teardown_settles_directly(void *unused)
{
	on_new_thread(leave_a_destructor);
	assert_int_equal(seen_bytes, 107);
	return unused;
}

static void look(void)
{
	seen_bytes = exact();
}

static void *allocation_counts_after_success_and_free_before(void *unused)
{
	rig_during_call = look;
	assert_null(shim_malloc(RIG_MAX_BYTES + 1));

	void *block = shim_malloc(100);

	assert_int_equal(seen_bytes, 0);
	assert_int_equal(exact(), 100);
	seen_bytes = -1;
	shim_free(block);
	assert_int_equal(seen_bytes, 0);
	return unused;
}

static void *realloc_moves_by_the_difference_afterwards(void *unused)
{
	void *block = shim_malloc(BATCH - 100);

	rig_during_call = look;
	assert_null(shim_realloc(block, RIG_MAX_BYTES + 1));
	block = shim_realloc(block, BATCH - 1);
	assert_int_equal(seen_bytes, BATCH - 100);
	assert_int_equal(exact(), BATCH - 1);
	assert_int_equal(settled(), 0);
	block = shim_realloc(shim_realloc(block, 50), 30);
	assert_int_equal(seen_bytes, 50);
	shim_free(block);
	assert_int_equal(exact(), 0);
	return unused;
}

static void *free_kept(void *unused)
{
	shim_free(kept);
	return unused;
}

/* This runs first, when the balance is zero. */
static void *is_never_shown_negative(void *unused)
{
	assert_int_equal(opening_bytes, 0);
	kept = shim_malloc(1000);
	on_new_thread(free_kept);
	assert_int_equal(api_table.balance(), 0);
	return unused;
}

static void *each_forwarded_call_is_counted_before_it(void *unused)
{
	shim_free(shim_realloc(shim_malloc(1), 2));
	shim_free(NULL);
	assert_null(shim_malloc(RIG_MAX_BYTES + 1));
	assert_int_equal(
		*(uint64_t *)((char *)__builtin_thread_pointer() + published->calls_tls_offset), 5);
	return unused;
}

static void *places[32];
static uint64_t seeds;

/* The heap empties again and again, so that sweeps release pages that are about to be used. */
static void *churn(void *unused)
{
	uint64_t random = add_relaxed(&seeds, 1) << 32;
	struct accountd_pool *pool = api_table.pool_open("churn", 100);

	for (unsigned i = 0; i < 8000; i++) {
		uint64_t choice = sampler_mix(++random);
		size_t bytes = (choice >> 32) % (choice % 256 ? 8 << i / 500 % 10 : 100000);
		void *block = i / 250 % 2 ? NULL : shim_malloc(bytes);

		if (block && choice % 8 == 1)
			block = shim_realloc(block, bytes * 2 + 1);
		shim_free(__atomic_exchange_n(&places[(choice >> 8) % COUNT_OF(places)], block,
					      __ATOMIC_ACQ_REL));
		if (choice % 256 == 2) {
			api_table.pool_grow(pool, bytes);
			api_table.mark("churn");
			sweep_all();
		}
	}
	api_table.pool_close(pool);
	return unused;
}

static void *loses_nothing_to_sweeps_and_other_threads(void *unused)
{
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, churn, NULL);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < COUNT_OF(places); i++)
		shim_free(places[i]);
	assert_int_equal(exact(), 0);
	assert_int_equal(published->unknown_frees, 0);
	assert_int_equal(published->untracked_calls + published->lost_samples, 0);
	return unused;
}

static void chances_agree_with_libm(void **state)
{
	(void)state;
	for (uint64_t i = 1; i < 5000; i++) {
		uint64_t bits = sampler_mix(i) >> i % 40;
		double x = exp((double)i / 200 - 20);

		assert_true(fabs(chance_within(x) / -expm1(-x) - 1) < 1e-8);
		assert_true(fabs(chance_exponential(bits) + log((double)(bits | 1) * 0x1p-64)) <
			    1e-8);
	}
}

#define RULE(work)                                                                                 \
	{                                                                                          \
		.name = #work, .test_func = run_on_new_thread, .initial_state = (work)             \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RULE(is_never_shown_negative),
		RULE(settles_upward_at_64_kib_and_not_before),
		RULE(settles_downward_at_64_kib_and_not_before),
		RULE(settles_at_thread_exit),
		RULE(reentrant_call_settles_directly),
		RULE(call_after_teardown_settles_directly),
		RULE(allocation_counts_after_success_and_free_before),
		RULE(realloc_moves_by_the_difference_afterwards),
		RULE(each_forwarded_call_is_counted_before_it),
		RULE(loses_nothing_to_sweeps_and_other_threads),
		cmocka_unit_test(chances_agree_with_libm),
	};

	return cmocka_run_group_tests_name("rules", tests, NULL, NULL);
}
