/* The verdict's rules, on made-up histories that would take real programs an hour. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "model/source.h"

static const double MIB = 1 << 20;

/* In MiB. */
struct rows {
	double live, rounding, pinned, retained, mapped, shared, own, file;
};

struct story {
	struct rows (*at)(double time_s);
	double length_s;
	double census_every_s; /* 0 for a process on the host, which gets none */
	bool no_balance;
};

struct outcome {
	enum verdict_kind last;
	struct verdict said;	       /* at the end */
	double steady_s;	       /* when it was last steady */
	bool denies_growth;	       /* in its last sentence */
	double first_s[VERDICT_COUNT]; /* when each was first given; 0 for never */
};

static const char *allocator = "glibc";
static void (*amend)(struct process *process); /* each reading, if not NULL */

static struct ledger *ledger_of(struct rows rows, double time_s, figure rss_bytes)
{
	struct ledger *ledger = ledger_new();

	ledger->time_s = time_s;
	ledger->source = "census";
	ledger->allocator = allocator;
	ledger->rss_bytes = rss_bytes;
	ledger->live_bytes = (figure)(rows.live * MIB);
	ledger->untouched_bytes = 0;
	ledger->pinned_bytes = (figure)(rows.pinned * MIB);
	ledger->slack_bytes = (figure)((rows.pinned + rows.rounding) * MIB);
	ledger->retained_bytes = (figure)(rows.retained * MIB);
	ledger->other_anon_bytes = (figure)(rows.mapped * MIB);
	ledger->shmem_bytes = (figure)(rows.shared * MIB);
	ledger->own_bytes = (figure)(rows.own * MIB);
	ledger->file_bytes = (figure)(rows.file * MIB);
	return ledger;
}

static void take_reading(struct process *process, const struct story *story, double time_s)
{
	struct rows rows = story->at(time_s);
	double anon = rows.live + rows.rounding + rows.pinned + rows.retained + rows.mapped;
	struct reading *now = &process->now;

	now->time_s = time_s;
	now->balance_bytes = story->no_balance ? FIGURE_ABSENT : (figure)(rows.live * MIB);
	now->rss_anon_bytes = (figure)((anon + rows.own) * MIB);
	now->rss_shmem_bytes = (figure)(rows.shared * MIB);
	now->rss_bytes = now->rss_anon_bytes + now->rss_shmem_bytes + (figure)(rows.file * MIB);
	series_add(&process->balance_history, time_s, now->balance_bytes);
	series_add(&process->rss_history, time_s, now->rss_bytes);
	if (story->census_every_s > 0 &&
	    (!process->ledger || time_s >= process->ledger->time_s + story->census_every_s)) {
		ledger_free(process->ledger);
		process->ledger = ledger_of(rows, time_s, now->rss_bytes);
	}
}

static struct outcome play(struct story story)
{
	const struct settings settings = SETTINGS_DEFAULT;
	struct process *process = process_new(1, story.census_every_s > 0 ? ROLE_NAMED : ROLE_HOST);
	void *judge;
	struct outcome outcome = { 0 };

	process->source = story.no_balance ? SOURCE_PROC : SOURCE_SHIM;
	process->plan = (struct plan){ .attention = story.census_every_s > 0 ? ATTENTION_PRINCIPAL
									     : ATTENTION_GLANCE,
				       .balance = process->source,
				       .ledger = process->source };
	judge = analysis_verdict.open(process, &settings);
	for (int tick = 1; tick <= story.length_s * 10; tick++) {
		take_reading(process, &story, tick / 10.0);
		if (amend)
			amend(process);
		analysis_verdict.read(judge, process);
		outcome.last = process->verdict.kind;
		outcome.said = process->verdict;
		if (outcome.last == VERDICT_STEADY)
			outcome.steady_s = tick / 10.0;
		if (outcome.first_s[outcome.last] == 0)
			outcome.first_s[outcome.last] = tick / 10.0;
		assert_true(g_str_has_suffix(process->verdict.finding, "."));
	}
	outcome.denies_growth = g_str_has_prefix(process->verdict.finding, "Nothing keeps growing");
	analysis_verdict.close(judge);
	process_unref(process);
	return outcome;
}

/* The story ends in this verdict, and never had another but unknown and steady. */
static double expect(struct story story, enum verdict_kind kind)
{
	struct outcome outcome = play(story);

	assert_string_equal(verdict_names[outcome.last], verdict_names[kind]);
	for (enum verdict_kind other = VERDICT_HEAP_GROWTH; other < VERDICT_COUNT; other++) {
		if (other != kind && outcome.first_s[other] > 0)
			fail_msg("%s at %.1f s", verdict_names[other], outcome.first_s[other]);
	}
	return outcome.first_s[kind];
}

#define ROWS(name, ...)                                                                            \
	static struct rows name(double t)                                                          \
	{                                                                                          \
		(void)t;                                                                           \
		return (struct rows){ __VA_ARGS__ };                                               \
	}

ROWS(leak, .live = 10 + t, .own = t / 16)
ROWS(tiny_blocks, .live = 1 + t / 4, .rounding = 1 + 7 * t)
ROWS(slow_leak, .live = 1000 + t / 50 + 20 * fmod(t, 3))
ROWS(young_leak, .live = 2000 + t)
ROWS(leak_of_weeks, .live = 10000 + t / 80) /* 1 GiB a day */
ROWS(young_mmap_leak, .live = 2000, .mapped = t)
ROWS(stairs, .live = 50 + 5 * floor(t / 30))
ROWS(leak_after_spike, .live = t < 1 ? 500 : 10 + t)
ROWS(mmap_leak, .live = 100 + t / 4, .mapped = 5 * t)
ROWS(late_mmap_leak, .live = 10000, .mapped = 5 * fmax(0, t - 350))
ROWS(shared_leak, .live = 10, .shared = 5 * t)
ROWS(retaining, .live = 100, .retained = 5 * t)
ROWS(splintering, .live = 100 + t / 4, .pinned = 5 * t)
ROWS(warm_up, .live = 50 * fmin(t, 10))
ROWS(one_step, .live = t < 10 ? 10 : 500)
ROWS(pool, .live = 10 + 100 * fmod(t, 1.5), .retained = 150 - 100 * fmod(t, 1.5))
ROWS(leaky_pool, .live = t / 2 + 20 * fmod(t, 3), .retained = 60 - 20 * fmod(t, 3))
ROWS(slow_pool, .live = 1000 + 5 * fmod(t, 20), .retained = 100 - 5 * fmod(t, 20))
ROWS(tall_teeth, .live = t / 2 + 12 * fmod(t, 5), .retained = 60 - 12 * fmod(t, 5))
ROWS(fast_teeth, .live = t / 50 + 50 * fmod(t, 1.37), .retained = 70 - 50 * fmod(t, 1.37))
ROWS(drifting, .live = 50, .rounding = t / 25, .retained = t / 16, .mapped = t / 25)
ROWS(our_growth, .live = 10, .own = 5 * t)
ROWS(file_growth, .live = 10, .file = 5 * t)
ROWS(emptied, .live = t < 5 ? 1000 : 100, .retained = t < 5 ? 0 : 900)
ROWS(built_and_freed, .live = t < 6 ? 20 * t : 0, .retained = t < 6 ? 0 : 120)
ROWS(little_built_and_freed, .live = t < 6 ? 2 * t : 0, .retained = t < 6 ? 0 : 12)
ROWS(with_metadata, .live = 25 * fmin(t, 12), .mapped = fmin(t, 12))
ROWS(mmap_leak_after_fill, .live = t < 0.5 ? 0 : 1000, .mapped = t)
ROWS(creep_beside_heap, .live = 50, .mapped = t / 10)
ROWS(small_share, .live = 1000, .retained = 100)
ROWS(quick_creep, .live = 200, .mapped = t / 12)
ROWS(creep_beside_files, .live = 20, .mapped = t / 12, .file = 100)
ROWS(slow_creep, .live = 200, .mapped = t / 100)
ROWS(lumps, .live = 30 + 3 * floor(t / 10))
ROWS(native_leak, .live = 15 + 2.9 * t)
ROWS(leak_after_fill, .live = t < 1 ? 0 : 150 + t / 5)
ROWS(few_bytes, .live = 1, .retained = 10)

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

static struct outcome play_amended(struct story story, void (*how)(struct process *))
{
	amend = how;

	struct outcome outcome = play(story);

	amend = NULL;
	return outcome;
}

static void as_jvm(struct process *process)
{
	g_strlcpy(process->runtime.name, "jvm", sizeof(process->runtime.name));
}

static void only_a_slow_rise_is_drift(void **state)
{
	(void)state;
	expect((struct story){ slow_creep, 60, 1, false }, VERDICT_STEADY);
	assert_true(play((struct story){ quick_creep, 20, 1, false }).steady_s < 4);
	assert_true(play((struct story){ creep_beside_files, 20, 1, false }).steady_s < 4);
	assert_true(play((struct story){ lumps, 29, 1, false }).steady_s < 21);
	assert_true(play_amended((struct story){ native_leak, 8, 1, false }, as_jvm).steady_s == 0);
}

static void a_doubt_about_rss_is_none_about_an_exact_heap(void **state)
{
	(void)state;
	assert_true(play((struct story){ creep_beside_heap, 10, 1, false }).said.clears_heap);
	assert_false(play((struct story){ creep_beside_heap, 10, 1, true }).said.clears_heap);
	assert_false(play((struct story){ young_leak, 10, 1, false }).said.clears_heap);
}

static struct site *add_site(struct process *process, const char *name, double live, double gain)
{
	struct site *site = sites_add(process->sites, SITE_SAMPLED);

	sites_add_frame(process->sites, site, &(struct frame){ .function = name, .module = "m" });
	site->live_bytes = site->allocated_bytes = (int64_t)(live * MIB);
	site->live_blocks = 1000;
	site->growth_bytes = (int64_t)(gain * MIB);
	site->error_bytes = (int64_t)(sqrt(live / 2) * MIB);
	site->age_s = process->now.time_s / 2;
	return site;
}

static void begin_sites(struct process *process, double span_s)
{
	sites_unref(process->sites);
	process->sites = sites_new();
	process->sites->time_s = process->now.time_s;
	process->sites->growth_span_s = span_s;
	process->sites->sample_bytes = 512 * 1024;
}

static void with_a_table(struct process *process)
{
	begin_sites(process, process->now.time_s);
	add_site(process, "table", 150, 150)->age_s = process->now.time_s - 1;
	add_site(process, "culprit", 4, 4);
}

static void with_a_lucky_cache(struct process *process)
{
	struct site *cache;

	begin_sites(process, process->now.time_s / 2);
	cache = add_site(process, "cache", 52, 12);
	cache->allocated_bytes *= 10;
	cache->age_s = 2;
	add_site(process, "culprit", 11, 5)->allocated_bytes *= 4;
}

static void neither_start_up_nor_luck_gets_a_site_blamed(void **state)
{
	struct outcome table =
		play_amended((struct story){ leak_after_fill, 20, 1, false }, with_a_table);
	struct outcome cache =
		play_amended((struct story){ leak, 20, 1, false }, with_a_lucky_cache);

	(void)state;
	assert_non_null(strstr(table.said.finding, "grows is culprit"));
	assert_null(strstr(table.said.finding, "table"));
	assert_non_null(strstr(cache.said.finding, "grows is culprit"));
}

static void as_just_injected(struct process *process)
{
	process->source = SOURCE_INJECTED;
	process->plan.injected = true;
	process->now.balance_bytes = process->now.rss_bytes;
	g_clear_pointer(&process->ledger, ledger_free);
	begin_sites(process, process->now.time_s);
	add_site(process, "culprit", 5 * process->now.time_s, 5 * process->now.time_s);
}

static void call_sites_may_come_before_the_first_ledger(void **state)
{
	(void)state;
	assert_int_equal(
		play_amended((struct story){ retaining, 5, 1, true }, as_just_injected).last,
		VERDICT_UNKNOWN);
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

static GRand *dice;

static bool one_in(int count)
{
	return g_rand_int_range(dice, 0, count) == 0;
}

static void add_regions(struct ledger *ledger)
{
	static const char *const names[] = { "anonymous", LEDGER_THREAD_STACKS,
					     LEDGER_ALLOCATOR_HEAP, LEDGER_JAVA_HEAP };

	for (enum ledger_region_kind kind = 0; kind <= LEDGER_RUNTIME; kind++) {
		struct ledger_region region = ledger_region_new(names[kind], kind);

		region.bytes = region.mapped_bytes = ledger->other_anon_bytes / 4;
		region.count = 1;
		if (!one_in(4))
			g_array_append_val(ledger->regions, region);
	}
}

/* Sources come and go in any order: sites may precede the first ledger, or outlast the last. */
static void with_anything_missing(struct process *process)
{
	static const char *const runtimes[] = { "", "jvm", "cpython", "go", "node" };
	static const char *const signs_of_absence[] = { "(null)", "nan", "inf ", "EiB", "-9,223" };

	for (size_t i = 0; i < G_N_ELEMENTS(signs_of_absence); i++) {
		if (strstr(process->verdict.finding, signs_of_absence[i]))
			fail_msg("%s", process->verdict.finding);
	}
	if (one_in(40)) {
		process->source = g_rand_int_range(dice, SOURCE_PROC, SOURCE_SHIM + 1);
		process->plan.injected = process->source == SOURCE_INJECTED;
		process->plan.balance = process->plan.injected ? SOURCE_SHIM : process->source;
		process->plan.ledger = one_in(2) ? SOURCE_SHIM : SOURCE_HEAP;
		g_strlcpy(process->runtime.name, runtimes[g_rand_int_range(dice, 0, 5)],
			  sizeof(process->runtime.name));
	}
	if (one_in(10))
		with_a_table(process);
	if (process->ledger && process->ledger->time_s == process->now.time_s) {
		add_regions(process->ledger);
		if (one_in(4))
			ledger_fold_heap(process->ledger);
	}
	if (one_in(30))
		g_clear_pointer(&process->ledger, ledger_free);
}

static void any_evidence_gives_a_whole_sentence(void **state)
{
	struct rows (*const shapes[])(double) = { leak,	       mmap_leak,     young_leak,
						  retaining,   pool,	      emptied,
						  shared_leak, with_metadata, tall_teeth };

	(void)state;
	dice = g_rand_new_with_seed(1);
	for (size_t round = 0; round < 20 * G_N_ELEMENTS(shapes); round++) {
		struct story story = { shapes[round % G_N_ELEMENTS(shapes)], 12,
				       g_rand_int_range(dice, 0, 4), one_in(2) };

		assert_string_not_equal(play_amended(story, with_anything_missing).said.finding,
					"");
	}
	g_rand_free(dice);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_leak_takes_seconds_and_no_less),
		cmocka_unit_test(a_leak_is_found_in_any_disguise),
		cmocka_unit_test(a_rise_too_small_to_count_is_not_denied),
		cmocka_unit_test(only_a_slow_rise_is_drift),
		cmocka_unit_test(neither_start_up_nor_luck_gets_a_site_blamed),
		cmocka_unit_test(call_sites_may_come_before_the_first_ledger),
		cmocka_unit_test(a_leak_that_takes_weeks_is_found_in_minutes),
		cmocka_unit_test(a_few_teeth_do_not_rule_out_a_leak),
		cmocka_unit_test(a_leak_that_readings_cannot_resolve_is_not_denied),
		cmocka_unit_test(the_row_that_grows_most_is_named),
		cmocka_unit_test(a_free_is_no_growth_of_the_row_that_it_fills),
		cmocka_unit_test(an_allocators_records_are_no_leak_once_its_heap_has_stopped),
		cmocka_unit_test(any_evidence_gives_a_whole_sentence),
		cmocka_unit_test(a_doubt_about_rss_is_none_about_an_exact_heap),
		cmocka_unit_test(censuses_may_be_minutes_apart),
		cmocka_unit_test(bounded_memory_is_steady),
		cmocka_unit_test(neither_our_memory_nor_files_count),
		cmocka_unit_test(a_row_must_be_large_in_share_and_in_bytes),
		cmocka_unit_test(readings_alone_claim_no_more_than_they_show),
		cmocka_unit_test(a_process_opened_on_the_host_keeps_its_past),
	};

	return cmocka_run_group_tests_name("verdict", tests, NULL, NULL);
}
