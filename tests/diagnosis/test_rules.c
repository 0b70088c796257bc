/* Which verdict a history gets, and how soon. */
#include "diagnosis/stories.h"

static void a_leak_takes_seconds_and_no_less(void **state)
{
	(void)state;
	assert_true(expect((struct story){ leak, 10, 1, false }, VERDICT_HEAP_GROWTH) < 3);
	assert_true(expect((struct story){ leak, 10, 0, false }, VERDICT_HEAP_GROWTH) < 3);
	expect((struct story){ leak, 1.5, 1, false }, VERDICT_UNKNOWN);
}

static void a_leak_is_found_in_any_disguise(void **state)
{
	(void)state;
	expect((struct story){ tiny_blocks, 10, 1, false }, VERDICT_HEAP_GROWTH);
	expect((struct story){ slow_leak, 5000, 60, false }, VERDICT_HEAP_GROWTH);
	for (int length_s = 17; length_s < 30; length_s++)
		assert_int_equal(play((struct story){ leaky_pool, length_s, 1, false }).last,
				 VERDICT_HEAP_GROWTH);
	expect((struct story){ stairs, 600, 5, false }, VERDICT_HEAP_GROWTH);
	expect((struct story){ leak_after_spike, 10, 1, false }, VERDICT_HEAP_GROWTH);
}

static void a_rise_too_small_to_count_is_not_denied(void **state)
{
	(void)state;
	expect((struct story){ young_leak, 10, 1, false }, VERDICT_UNKNOWN);
	expect((struct story){ young_leak, 30, 1, false }, VERDICT_HEAP_GROWTH);
	assert_false(play((struct story){ young_leak, 10, 1, false }).denies_growth);
	assert_false(play((struct story){ young_mmap_leak, 10, 1, false }).denies_growth);
	assert_true(play((struct story){ small_share, 10, 1, false }).denies_growth);
	assert_true(play((struct story){ our_growth, 10, 1, false }).denies_growth);
}

static void as_jvm(struct process *process)
{
	g_strlcpy(process->runtime.name, "jvm", sizeof(process->runtime.name));
}

static void only_a_slow_rise_is_drift(void **state)
{
	(void)state;
	expect((struct story){ slow_creep, 60, 1, false }, VERDICT_STEADY);
	assert_true(play((struct story){ quick_creep, 20, 1, false }).last_s[VERDICT_STEADY] < 4);
	assert_true(
		play((struct story){ creep_beside_files, 20, 1, false }).last_s[VERDICT_STEADY] <
		4);
	assert_true(play((struct story){ lumps, 29, 1, false }).last_s[VERDICT_STEADY] < 21);
	assert_true(play_amended((struct story){ native_leak, 8, 1, false }, as_jvm)
			    .last_s[VERDICT_STEADY] == 0);
}

static void a_doubt_about_rss_is_none_about_an_exact_heap(void **state)
{
	(void)state;
	assert_true(play((struct story){ creep_beside_heap, 10, 1, false }).said.clears_heap);
	assert_false(play((struct story){ creep_beside_heap, 10, 1, true }).said.clears_heap);
	assert_false(play((struct story){ young_leak, 10, 1, false }).said.clears_heap);
}

static void a_leak_that_takes_weeks_is_found_in_minutes(void **state)
{
	(void)state;
	expect((struct story){ leak_of_weeks, 60, 10, false }, VERDICT_UNKNOWN);
	assert_true(expect((struct story){ leak_of_weeks, 1500, 10, false }, VERDICT_HEAP_GROWTH) <
		    1200);
}

static void a_few_teeth_do_not_rule_out_a_leak(void **state)
{
	(void)state;
	for (int length_s = 8; length_s < 40; length_s++)
		assert_false(play((struct story){ tall_teeth, length_s, 1, false }).denies_growth);
}

static void a_leak_that_readings_cannot_resolve_is_not_denied(void **state)
{
	struct outcome outcome = play((struct story){ fast_teeth, 20, 1, false });

	(void)state;
	assert_int_equal(outcome.last, VERDICT_STEADY);
	assert_false(outcome.denies_growth);
}

static void the_row_that_grows_most_is_named(void **state)
{
	(void)state;
	expect((struct story){ mmap_leak, 20, 1, false }, VERDICT_NON_HEAP_GROWTH);
	expect((struct story){ shared_leak, 20, 1, false }, VERDICT_NON_HEAP_GROWTH);
	assert_true(expect((struct story){ retaining, 20, 1, false }, VERDICT_RETENTION) < 3);
	assert_true(expect((struct story){ splintering, 20, 1, false }, VERDICT_FRAGMENTATION) < 3);
}

static void a_free_is_no_growth_of_the_row_that_it_fills(void **state)
{
	(void)state;
	expect((struct story){ built_and_freed, 6.8, 0.5, false }, VERDICT_HEAP_GROWTH);
	assert_int_equal(play((struct story){ built_and_freed, 8, 0.5, false }).last,
			 VERDICT_RETENTION);
	assert_true(play((struct story){ little_built_and_freed, 12, 0.5, false })
			    .first_s[VERDICT_RETENTION] == 0);
}

static void an_allocators_records_are_no_leak_once_its_heap_has_stopped(void **state)
{
	(void)state;
	allocator = "jemalloc";
	for (int every_s = 1; every_s < 7; every_s++)
		assert_true(play((struct story){ with_metadata, 30, every_s, false })
				    .first_s[VERDICT_NON_HEAP_GROWTH] == 0);
	expect((struct story){ mmap_leak_after_fill, 30, 1, false }, VERDICT_NON_HEAP_GROWTH);
	allocator = "glibc";
}

/* A cache fills and then evicts, and the holes that this leaves make RSS creep. */
static double filled_s, creep_per_s;
ROWS(evicting_cache, .live = 2 + 18 * fmin(t / filled_s, 1) + sin(t * t) / 16,
     .pinned = creep_per_s * fmax(t - filled_s, 0))

/* A leak of 1 MiB/s that runs for four seconds in every fourteen. */
ROWS(pausing, .live = 3 + 4 * floor(t / 14) + fmin(fmod(t, 14), 4))
ROWS(two_bursts, .live = 3 + fmin(t, 4) + CLAMP(t - 14, 0, 4))

static void a_pause_is_steady_only_once_it_is_longer_than_the_last(void **state)
{
	(void)state;
	assert_true(play((struct story){ pausing, 60, 1, false }).last_s[VERDICT_STEADY] < 16);
	assert_int_equal(play((struct story){ two_bursts, 40, 1, false }).last, VERDICT_STEADY);
}

static void a_heap_that_has_filled_is_not_blamed_for_a_later_creep(void **state)
{
	g_autoptr(GRand) dice = g_rand_new_with_seed(1);

	(void)state;
	for (int i = 0; i < 40; i++) {
		filled_s = g_rand_double_range(dice, 3, 20);
		creep_per_s = g_rand_double_range(dice, 0.2, 0.8) / filled_s;

		struct story story = { evicting_cache, 5 * filled_s,
				       filled_s * g_rand_double_range(dice, 0.02, 0.5), i % 2 };
		struct outcome outcome = play(story);

		assert_true(story.no_balance || outcome.first_s[VERDICT_HEAP_GROWTH] > 0);
		if (outcome.last_s[VERDICT_HEAP_GROWTH] > 2 * filled_s + story.census_every_s)
			fail_msg("full at %.1f s, but growing at %.1f s", filled_s,
				 outcome.last_s[VERDICT_HEAP_GROWTH]);
	}
}

ROWS(kept_and_then_freed, .live = t < 4 ? 10 : 0, .retained = 15 * fmin(t, 4))

static void growth_that_stands_for_a_moment_hides_no_larger_figure(void **state)
{
	struct outcome outcome = play((struct story){ kept_and_then_freed, 4.6, 2.1, false });

	(void)state;
	assert_non_null(strstr(outcome.said.finding, "60.0 MiB"));
}

static void censuses_may_be_minutes_apart(void **state)
{
	(void)state;
	expect((struct story){ late_mmap_leak, 590, 300, false }, VERDICT_UNKNOWN);
	expect((struct story){ late_mmap_leak, 800, 300, false }, VERDICT_NON_HEAP_GROWTH);
	expect((struct story){ emptied, 200, 300, false }, VERDICT_UNKNOWN);
	expect((struct story){ emptied, 310, 300, false }, VERDICT_RETENTION);
}

static void bounded_memory_is_steady(void **state)
{
	(void)state;
	assert_int_equal(play((struct story){ warm_up, 15, 1, false }).last, VERDICT_STEADY);
	expect((struct story){ one_step, 20, 1, false }, VERDICT_STEADY);
	expect((struct story){ pool, 120, 0.7, false }, VERDICT_STEADY);
	for (int length_s = 25; length_s < 200; length_s += 7)
		assert_int_equal(play((struct story){ slow_pool, length_s, 1, false }).last,
				 VERDICT_STEADY);
}

static void neither_our_memory_nor_files_count(void **state)
{
	(void)state;
	expect((struct story){ our_growth, 60, 0.5, false }, VERDICT_STEADY);
	expect((struct story){ file_growth, 60, 1, false }, VERDICT_STEADY);
}

static void a_row_must_be_large_in_share_and_in_bytes(void **state)
{
	(void)state;
	expect((struct story){ small_share, 10, 1, false }, VERDICT_STEADY);
	expect((struct story){ few_bytes, 10, 1, false }, VERDICT_STEADY);
	expect((struct story){ drifting, 25, 1, false }, VERDICT_UNKNOWN);
}

static void readings_alone_claim_no_more_than_they_show(void **state)
{
	(void)state;
	expect((struct story){ small_share, 30, 0, false }, VERDICT_STEADY);
	expect((struct story){ few_bytes, 30, 0, true }, VERDICT_STEADY);
	expect((struct story){ small_share, 30, 0, true }, VERDICT_UNKNOWN);
	expect((struct story){ emptied, 30, 0, false }, VERDICT_UNKNOWN);
	expect((struct story){ retaining, 30, 0, false }, VERDICT_UNKNOWN);
	expect((struct story){ leak, 30, 0, true }, VERDICT_HEAP_GROWTH);
	expect((struct story){ shared_leak, 30, 0, true }, VERDICT_NON_HEAP_GROWTH);
	expect((struct story){ file_growth, 30, 0, true }, VERDICT_STEADY);
}

static void a_process_opened_on_the_host_keeps_its_past(void **state)
{
	const struct settings settings = SETTINGS_DEFAULT;
	const struct story story = { slow_leak, 0, 0, false };
	struct process *process = process_new(1, ROLE_OPENED);
	void *judge;

	process->plan.attention = ATTENTION_CHOSEN;
	(void)state;
	for (int time_s = 1; time_s <= 3000; time_s++)
		take_reading(process, &story, time_s);
	judge = analysis_verdict.open(process, &settings);
	analysis_verdict.read(judge, process);
	assert_int_equal(process->verdict.kind, VERDICT_HEAP_GROWTH);
	analysis_verdict.close(judge);
	process_unref(process);
}

ROWS(burst_of_mappings, .live = 2, .mapped = 40 * fmin(t, 4) + t / 20)
ROWS(pool_of_threads, .live = 2, .mapped = 1)

static void take_ledgers_at(struct process *process, struct rows (*at)(double),
			    const double *times_s)
{
	double time_s = process->now.time_s;

	for (; *times_s > 0; times_s++) {
		if (fabs(time_s - *times_s) > 0.01)
			continue;
		ledger_free(process->ledger);
		process->ledger = ledger_of(at(time_s), time_s, process->now.rss_bytes);
	}
}

/* Ledgers come often at first, and then not until the end. */
static void with_a_long_gap(struct process *process)
{
	take_ledgers_at(process, burst_of_mappings, (double[]){ 0.1, 1, 2, 3, 20, 0 });
}

/* A store is filled, emptied and purged. Its allocator's records stay, and gain a page or two. */
static double emptied_by(double t)
{
	return 40 * CLAMP(t - 7, 0, 6.5);
}

ROWS(purged_store, .live = 42 * fmin(t, 7) - emptied_by(t), .retained = t < 15 ? emptied_by(t) : 0,
     .mapped = 2 + 1.5 * fmin(t, 7) + t / 1000)

static void with_ever_rarer_ledgers(struct process *process)
{
	take_ledgers_at(process, purged_store,
			(double[]){ 0.8, 1.5, 2.1, 2.8, 3.6, 4.6, 6.1, 9.6, 13.4, 19.6, 0 });
}

static void with_no_ledger_at_the_peak(struct process *process)
{
	take_ledgers_at(process, purged_store, (double[]){ 0.8, 1.5, 2.1, 2.8, 3.6, 4.6, 15.2, 0 });
}

static void a_purge_does_not_revive_a_rise_that_has_ended(void **state)
{
	struct story story = { purged_store, 25, 60, false };

	(void)state;
	allocator = "jemalloc";
	assert_true(play_amended(story, with_ever_rarer_ledgers).first_s[VERDICT_NON_HEAP_GROWTH] ==
		    0);
	assert_true(
		play_amended(story, with_no_ledger_at_the_peak).first_s[VERDICT_NON_HEAP_GROWTH] ==
		0);
	allocator = "glibc";
}

static void growth_that_stands_while_memory_falls_says_so(void **state)
{
	struct verdict said = play((struct story){ purged_store, 12, 1, false }).said;

	(void)state;
	assert_int_equal(said.kind, VERDICT_HEAP_GROWTH);
	assert_string_equal(strstr(said.finding, " Memory has been"),
			    " Memory has been freed since that was found.");
}

ROWS(store, .live = 42 * fmin(t, 7))
ROWS(lone_buffer, .live = 10 + exp2(floor(log2(1 + fmin(t, 7)))))

static void with_a_block_that_doubles(struct process *process)
{
	struct ledger *ledger = process->ledger;

	ledger->largest_block_growths = (int64_t)log2(1 + fmin(ledger->time_s, 7));
	ledger->largest_block_bytes = ledger->largest_block_resident_bytes =
		(int64_t)MIB << ledger->largest_block_growths;
}

static void a_table_that_doubled_as_its_store_filled_is_no_runaway_buffer(void **state)
{
	(void)state;
	assert_non_null(strstr(play_amended((struct story){ lone_buffer, 14, 0.5, false },
					    with_a_block_that_doubles)
				       .said.finding,
			       "keeps being enlarged"));
	assert_int_equal(
		play_amended((struct story){ store, 14, 0.5, false }, with_a_block_that_doubles)
			.last,
		VERDICT_STEADY);
}

static double threads_until_s;

static void with_an_old_count_of_stacks(struct process *process)
{
	struct ledger_region stacks = ledger_region_new(LEDGER_THREAD_STACKS, LEDGER_STACKS);

	process->now.threads = (figure)(10 * fmin(process->now.time_s, threads_until_s));
	process->ledger->threads = stacks.count = stacks.count_growth = 30;
	stacks.mapped_growth_bytes_per_s = (figure)MIB;
	if (!process->ledger->regions->len)
		g_array_append_val(process->ledger->regions, stacks);
}

ROWS(just_thinned, .live = t < 20 ? 130 : 60, .pinned = t < 20 ? 0 : 70)

static void as_read_from_outside(struct process *process)
{
	if (!process->ledger)
		return;
	process->ledger->source = "heap";
	series_add(&process->balance_history, process->now.time_s, process->ledger->live_bytes);
}

static void what_the_last_ledger_finds_freed_is_idle(void **state)
{
	(void)state;
	assert_int_equal(
		play_amended((struct story){ just_thinned, 20.5, 5, true }, as_read_from_outside)
			.last,
		VERDICT_FRAGMENTATION);
}

static void a_rise_that_ended_between_two_censuses_is_over(void **state)
{
	const struct story pool = { pool_of_threads, 20, 60, false };

	(void)state;
	assert_int_not_equal(
		play_amended((struct story){ burst_of_mappings, 20, 60, false }, with_a_long_gap)
			.last,
		VERDICT_NON_HEAP_GROWTH);
	threads_until_s = 3;
	assert_int_equal(play_amended(pool, with_an_old_count_of_stacks).last, VERDICT_STEADY);
	threads_until_s = 20;
	assert_int_equal(play_amended(pool, with_an_old_count_of_stacks).last,
			 VERDICT_NON_HEAP_GROWTH);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_leak_takes_seconds_and_no_less),
		cmocka_unit_test(a_leak_is_found_in_any_disguise),
		cmocka_unit_test(a_rise_too_small_to_count_is_not_denied),
		cmocka_unit_test(only_a_slow_rise_is_drift),
		cmocka_unit_test(a_doubt_about_rss_is_none_about_an_exact_heap),
		cmocka_unit_test(a_leak_that_takes_weeks_is_found_in_minutes),
		cmocka_unit_test(a_few_teeth_do_not_rule_out_a_leak),
		cmocka_unit_test(a_leak_that_readings_cannot_resolve_is_not_denied),
		cmocka_unit_test(the_row_that_grows_most_is_named),
		cmocka_unit_test(a_free_is_no_growth_of_the_row_that_it_fills),
		cmocka_unit_test(an_allocators_records_are_no_leak_once_its_heap_has_stopped),
		cmocka_unit_test(a_pause_is_steady_only_once_it_is_longer_than_the_last),
		cmocka_unit_test(a_heap_that_has_filled_is_not_blamed_for_a_later_creep),
		cmocka_unit_test(growth_that_stands_for_a_moment_hides_no_larger_figure),
		cmocka_unit_test(censuses_may_be_minutes_apart),
		cmocka_unit_test(a_rise_that_ended_between_two_censuses_is_over),
		cmocka_unit_test(a_purge_does_not_revive_a_rise_that_has_ended),
		cmocka_unit_test(growth_that_stands_while_memory_falls_says_so),
		cmocka_unit_test(a_table_that_doubled_as_its_store_filled_is_no_runaway_buffer),
		cmocka_unit_test(what_the_last_ledger_finds_freed_is_idle),
		cmocka_unit_test(bounded_memory_is_steady),
		cmocka_unit_test(neither_our_memory_nor_files_count),
		cmocka_unit_test(a_row_must_be_large_in_share_and_in_bytes),
		cmocka_unit_test(readings_alone_claim_no_more_than_they_show),
		cmocka_unit_test(a_process_opened_on_the_host_keeps_its_past),
	};

	return cmocka_run_group_tests_name("rules", tests, NULL, NULL);
}
