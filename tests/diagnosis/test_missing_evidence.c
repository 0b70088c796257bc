/* The rules give a whole sentence, whichever sources are missing. */
#include "diagnosis/stories.h"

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

static double only_ledger_s, heap_share;

/* A leak goes straight to swap, and the collector can afford one ledger. */
static void into_swap(struct process *process)
{
	struct reading *now = &process->now;

	now->swap_bytes = (figure)(now->time_s * MIB);
	series_add(&process->swap_history, now->time_s, now->swap_bytes);
	if (now->time_s < only_ledger_s) {
		g_clear_pointer(&process->ledger, ledger_free);
	} else if (!figure_known(process->ledger->swapped_bytes)) {
		process->ledger->swapped_bytes = now->swap_bytes;
		process->ledger->heap_swapped_bytes = (figure)(heap_share * now->time_s * MIB);
	}
}

static void one_ledger_places_swap_only_if_it_saw_the_growth(void **state)
{
	const struct story story = { few_bytes, 20, 100, true };

	(void)state;
	for (int in_heap = 0; in_heap < 2; in_heap++) {
		heap_share = in_heap;
		only_ledger_s = 10;
		assert_int_equal(play_amended(story, into_swap).last,
				 in_heap ? VERDICT_HEAP_GROWTH : VERDICT_NON_HEAP_GROWTH);
		only_ledger_s = 0;

		struct outcome blind = play_amended(story, into_swap);

		assert_int_equal(blind.last, VERDICT_UNKNOWN);
		assert_non_null(strstr(blind.said.finding, "into swap"));
		assert_null(strstr(blind.said.finding, "the heap"));
	}
}

ROWS(heap_in_steps, .live = 10, .mapped = t < 3 ? 0 : 100)

static void with_page_tables(struct process *process)
{
	struct reading *now = &process->now;

	now->page_table_bytes = (figure)(now->time_s * MIB);
	series_add(&process->page_table_history, now->time_s, now->page_table_bytes);
}

/* V8 scatters its pages, so its page tables take a few percent of what its heap gains. */
static void page_tables_may_follow_memory_that_shows_no_trend(void **state)
{
	struct story story = { heap_in_steps, 6, 1, true };

	(void)state;
	assert_null(strstr(play_amended(story, with_page_tables).said.finding, "lie far apart"));
	story.at = few_bytes;
	assert_non_null(
		strstr(play_amended(story, with_page_tables).said.finding, "lie far apart"));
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
		cmocka_unit_test(call_sites_may_come_before_the_first_ledger),
		cmocka_unit_test(one_ledger_places_swap_only_if_it_saw_the_growth),
		cmocka_unit_test(page_tables_may_follow_memory_that_shows_no_trend),
		cmocka_unit_test(any_evidence_gives_a_whole_sentence),
	};

	return cmocka_run_group_tests_name("missing_evidence", tests, NULL, NULL);
}
