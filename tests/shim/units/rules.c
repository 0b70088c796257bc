/* The rules of the batched balance, and the table under threads. Each test has a new thread. */
#include "rig.h"

#include <math.h>
#include <pthread.h>

#include "base/hash_table.h"
#include "core/api.h"
#include "core/track.h"
#include "sites/chance.h"
#include "state/publish.h"
#include "state/reclaim.h"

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
	struct thread_counts *thread = thread_enter(true);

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

/* A flow has 30 bits for its bytes. */
static void *counts_past_the_end_of_a_flow(void *unused)
{
	enum { CALLS = 20000, BYTES = 1000, KEPT_EVERY = 1000 };
	struct format_counts before = { 0 }, after = { 0 };

	shim_free(shim_malloc(1));

	struct format_slot *slot = thread_slot(self.thread);
	struct thread_counts *thread = thread_enter(true);

	/* Both flows are put just short of their ends, as a long life would leave them. */
	const struct format_total old = { UINT64_C(5) << 30, UINT64_C(1) << 34 };
	const struct format_total start = { old.bytes - CALLS * BYTES / 2, old.calls - CALLS / 2 };
	const struct format_flow flow = { start.bytes + start.calls * FORMAT_FLOW_CALL,
					  format_flow_coarse(start) };

	slot->net_bytes +=
		(int64_t)(format_flow_total(slot->in).bytes - format_flow_total(slot->out).bytes);
	slot->in = slot->out = flow;
	thread_leave(thread, 0, (struct movement){ 0 });
	format_add_slot(&before, slot);
	for (int i = 0; i < CALLS; i++) {
		void *block = shim_malloc(BYTES);

		if (i % KEPT_EVERY)
			shim_free(block);
	}
	format_add_slot(&after, slot);
	assert_int_equal(after.allocs - before.allocs, CALLS);
	assert_int_equal(after.frees - before.frees, CALLS - CALLS / KEPT_EVERY);
	assert_int_equal(after.allocated_bytes - before.allocated_bytes, CALLS * BYTES);
	assert_int_equal(exact(), CALLS / KEPT_EVERY * BYTES);
	return unused;
}

static void *leaves_that_share_a_directory_entry_stay_apart(void *unused)
{
	char *near = (char *)(UINT64_C(0x11) << 40);
	char *far = near + (size_t)DIRECTORY_ENTRIES * LAYOUT_LEAF_SPAN;

	for (int round = 0; round < 3; round++) {
		api_table.share_alloc(1, near, 10);
		api_table.share_alloc(1, far, 200);
		api_table.share_free(1, near);
		assert_int_equal(exact(), 200);
		api_table.share_free(1, far);
		assert_int_equal(exact(), 0);
	}
	return unused;
}

static void *places[32];
static uint64_t seeds;

/* The heap empties again and again, so that reclaims release pages that are about to be used. */
static void *churn(void *unused)
{
	uint64_t random = add_relaxed(&seeds, 1) << 32;
	struct accountd_pool *pool = api_table.pool_open("churn", 100);

	for (unsigned i = 0; i < 8000; i++) {
		uint64_t choice = hash_mix(++random);
		size_t bytes = (choice >> 32) % (choice % 256 ? 8 << i / 500 % 10 : 100000);
		void *block = i / 250 % 2 ? NULL : shim_malloc(bytes);

		if (block && choice % 8 == 1)
			block = shim_realloc(block, bytes * 2 + 1);
		shim_free(__atomic_exchange_n(&places[(choice >> 8) % COUNT_OF(places)], block,
					      __ATOMIC_ACQ_REL));
		if (choice % 256 == 2) {
			api_table.pool_grow(pool, bytes);
			api_table.mark("churn");
			reclaim_all();
		}
	}
	api_table.pool_close(pool);
	return unused;
}

static void *loses_nothing_to_reclaims_and_other_threads(void *unused)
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

/* Against plain division, for each offset that a pointer could have. */
static void check_binding(uintptr_t page, unsigned class_bytes, unsigned first, unsigned serial)
{
	enum { PLACE = 4000 };
	union layout_binding binding = rows_binding_for(page + first, class_bytes, PLACE, serial);
	unsigned slab_step = class_bytes & -class_bytes;

	assert_int_equal(layout_binding_class(binding), class_bytes);
	assert_int_equal(layout_row_of(binding, page).place, PLACE);
	assert_int_equal(layout_row_of(binding, page).first_offset, first);
	for (unsigned offset = 0; offset < LAYOUT_PAGE; offset += LAYOUT_ROW_UNIT) {
		uint32_t index = layout_index(binding, page + offset);
		bool fits = !(index & LAYOUT_INDEX_MISALIGNED);

		if (offset % slab_step == 0)
			assert_int_equal(fits, offset % class_bytes == first);
		if (offset % class_bytes == first)
			assert_int_equal(index / LAYOUT_INDEX_ONE, PLACE + offset / class_bytes);
		if (fits)
			assert_in_range(index / LAYOUT_INDEX_ONE, PLACE,
					PLACE + layout_row_cells(class_bytes) - 1);
	}
}

/* The finest classes that jemalloc can be built with. */
static size_t fine_class_of(size_t bytes, int flags)
{
	size_t spacing = 8;

	while (bytes > spacing * 8)
		spacing *= 2;
	return round_up(bytes, spacing) + flags;
}

/* This runs last, as it changes the classes. */
static void a_binding_fits_its_own_slab_and_no_other(void **state)
{
	(void)state;
	assert_true(rows_learn_classes(fine_class_of));
	for (unsigned bytes = 8; bytes <= LAYOUT_ROW_MAX_CLASS;
	     bytes = fine_class_of(bytes + 1, 0)) {
		for (unsigned first = 0; first < bytes; first += bytes & -bytes) {
			for (unsigned serial = 0; serial < LAYOUT_SERIALS; serial++)
				check_binding(hash_mix(first + serial) >> 29 << 12, bytes, first,
					      serial);
		}
	}
}

static void chances_agree_with_libm(void **state)
{
	(void)state;
	for (uint64_t i = 1; i < 5000; i++) {
		uint64_t bits = hash_mix(i) >> i % 40;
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
		RULE(counts_past_the_end_of_a_flow),
		RULE(leaves_that_share_a_directory_entry_stay_apart),
		RULE(loses_nothing_to_reclaims_and_other_threads),
		cmocka_unit_test(chances_agree_with_libm),
		cmocka_unit_test(a_binding_fits_its_own_slab_and_no_other),
	};

	return cmocka_run_group_tests_name("rules", tests, NULL, NULL);
}
