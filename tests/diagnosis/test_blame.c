/* Which call site a finding names, and what it says of it. */
#include "diagnosis/stories.h"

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

static void a_sampled_figure_carries_its_error(void **state)
{
	struct outcome table =
		play_amended((struct story){ leak_after_fill, 20, 1, false }, with_a_table);

	(void)state;
	assert_non_null(strstr(table.said.finding, "which holds 4.00 MiB (±35%)"));
}

static void with_an_index_loaded_once(struct process *process)
{
	struct site *index;

	begin_sites(process, process->now.time_s);
	index = add_site(process, "load_index", 30, 30);
	index->live_blocks = 1;
	index->error_bytes = 0;
	add_site(process, "culprit", 15, 15);
}

static void one_block_is_not_blamed_for_a_trend(void **state)
{
	struct verdict said =
		play_amended((struct story){ leak, 20, 1, false }, with_an_index_loaded_once).said;

	(void)state;
	assert_non_null(strstr(said.finding, "grows is culprit"));
	assert_non_null(strstr(said.finding, "never freed"));
	assert_null(strstr(said.finding, "load_index"));
}

ROWS(small_leak, .live = 10 + t / 20)

static void with_one_sample(struct process *process)
{
	begin_sites(process, process->now.time_s);
	add_site(process, "suspect", 0.5, 0.5);
}

static void one_sample_does_not_show_that_nothing_is_freed(void **state)
{
	struct verdict said =
		play_amended((struct story){ small_leak, 20, 1, false }, with_one_sample).said;

	(void)state;
	assert_non_null(strstr(said.finding, "suspect (m), which holds 512 KiB (±100%)."));
}

/* Each second, 10 MiB of blocks are allocated, and a hundredth of that is written. */
ROWS(sparse_blocks, .live = 1 + t / 10)
ROWS(sparse_blocks_and_mappings, .live = 1 + t / 10, .mapped = 3 * t)

static void with_untouched_blocks(struct process *process)
{
	struct series *history = &process->balance_history;

	process->ledger->untouched_bytes = (figure)(9.9 * MIB * process->ledger->time_s);
	process->now.balance_bytes += (figure)(9.9 * MIB * process->now.time_s);
	history->points[history->count - 1].low = history->points[history->count - 1].high =
		process->now.balance_bytes;
}

static void blocks_that_are_never_written_count_for_what_they_add_to_rss(void **state)
{
	struct story alone = { sparse_blocks, 10, 1, false };
	struct story beside = { sparse_blocks_and_mappings, 10, 1, false };

	(void)state;
	assert_non_null(strstr(play_amended(alone, with_untouched_blocks).said.finding,
			       "never written, so it adds only 102 KiB/s to RSS."));
	assert_int_equal(play_amended(beside, with_untouched_blocks).last, VERDICT_NON_HEAP_GROWTH);
}

static void add_content(struct process *process, const char *type, double gain, figure bytes_per_s)
{
	struct content content = { .time_s = process->now.time_s,
				   .heap = CONTENT_MALLOC,
				   .blocks = 1000,
				   .bytes = (int64_t)(gain * MIB),
				   .growth_bytes = (figure)(gain * MIB),
				   .growth_bytes_per_s = bytes_per_s,
				   .growth_span_s = process->now.time_s };

	g_strlcpy(content.type, type, sizeof(content.type));
	g_array_append_val(process->contents, content);
}

ROWS(leak_after_cache, .live = 10 * fmin(t, 10) + t / 5)

static void with_a_full_cache(struct process *process)
{
	g_array_set_size(process->contents, 0);
	add_content(process, "Wandering", 60, 1024);
	add_content(process, "Unmeasured", 40, FIGURE_ABSENT);
	add_content(process, "Leaked", 5, (figure)(MIB / 5));
}

static void the_type_that_is_named_is_the_one_that_still_grows(void **state)
{
	struct story story = { leak_after_cache, 25, 1, false };

	(void)state;
	assert_non_null(
		strstr(play_amended(story, with_a_full_cache).said.finding, "Leaked objects"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(neither_start_up_nor_luck_gets_a_site_blamed),
		cmocka_unit_test(a_sampled_figure_carries_its_error),
		cmocka_unit_test(one_block_is_not_blamed_for_a_trend),
		cmocka_unit_test(one_sample_does_not_show_that_nothing_is_freed),
		cmocka_unit_test(blocks_that_are_never_written_count_for_what_they_add_to_rss),
		cmocka_unit_test(the_type_that_is_named_is_the_one_that_still_grows),
	};

	return cmocka_run_group_tests_name("blame", tests, NULL, NULL);
}
