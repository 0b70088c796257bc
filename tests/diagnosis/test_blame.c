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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(neither_start_up_nor_luck_gets_a_site_blamed),
		cmocka_unit_test(a_sampled_figure_carries_its_error),
	};

	return cmocka_run_group_tests_name("blame", tests, NULL, NULL);
}
