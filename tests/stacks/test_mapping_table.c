/* The table of mappings against a plain array of pages. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "model/mapping_table.h"

enum { PAGE = 4096, PAGES = 96, STACKS = 4 };

static void owners_of(struct mapping_table *table, uint32_t owners[PAGES])
{
	g_autoptr(GArray) ranges = mapping_table_list(table);

	for (guint i = 0; i < ranges->len; i++) {
		const struct mapped_range *range = &g_array_index(ranges, struct mapped_range, i);

		for (uint64_t page = range->start / PAGE; page < range->end / PAGE; page++) {
			assert_int_equal(owners[page], 0);
			owners[page] = range->stack_id;
		}
	}
}

static void random_calls_leave_each_page_with_its_last_mapper(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct mapping_table *table = mapping_table_new();
	uint32_t expected[PAGES] = { 0 };

	(void)state;
	for (int call = 0; call < 5000; call++) {
		uint64_t first = g_rand_int_range(random, 0, PAGES - 16);
		uint64_t count = g_rand_int_range(random, 1, 17);
		uint32_t stack_id = g_rand_int_range(random, 0, STACKS), found[PAGES] = { 0 };

		mapping_table_apply(
			table, (struct mapping_call){ stack_id, first * PAGE, count * PAGE, call });
		for (uint64_t page = first; page < first + count; page++)
			expected[page] = stack_id;
		owners_of(table, found);
		assert_memory_equal(found, expected, sizeof(found));
	}
	mapping_table_free(table);
}

static void an_unmap_that_is_reported_late_spares_the_next_mapping(void **state)
{
	struct mapping_table *table = mapping_table_new();
	uint32_t found[PAGES] = { 0 };

	(void)state;
	mapping_table_apply(table, (struct mapping_call){ 1, 0, 2UL * PAGE, 1.0 });
	mapping_table_apply(table, (struct mapping_call){ 2, 0, PAGE, 3.0 });
	mapping_table_apply(table, (struct mapping_call){ 0, 0, 2UL * PAGE, 2.0 });
	owners_of(table, found);
	assert_int_equal(found[0], 2);
	assert_int_equal(found[1], 0);
	mapping_table_free(table);
}

static void a_gap_forgets_only_the_stacks_that_unmap(void **state)
{
	struct mapping_table *table = mapping_table_new();
	uint32_t found[PAGES] = { 0 };

	(void)state;
	mapping_table_apply(table, (struct mapping_call){ 1, 0, PAGE, 0 });
	for (int i = 0; i < 10; i++) {
		mapping_table_apply(table, (struct mapping_call){ 0, PAGE, PAGE, i });
		mapping_table_apply(table, (struct mapping_call){ 2, PAGE, PAGE, i });
	}
	mapping_table_note_gap(table, 0.5);
	owners_of(table, found);
	assert_int_equal(found[0], 1);
	assert_int_equal(found[1], 0);
	mapping_table_free(table);
}

static void a_range_past_every_address_space_is_ignored(void **state)
{
	struct mapping_table *table = mapping_table_new();

	(void)state;
	mapping_table_apply(table, (struct mapping_call){ 1, PAGE, UINT64_MAX, 0 });
	mapping_table_apply(table, (struct mapping_call){ 1, UINT64_MAX, PAGE, 0 });

	g_autoptr(GArray) ranges = mapping_table_list(table);

	assert_int_equal(ranges->len, 0);
	mapping_table_free(table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_calls_leave_each_page_with_its_last_mapper),
		cmocka_unit_test(an_unmap_that_is_reported_late_spares_the_next_mapping),
		cmocka_unit_test(a_gap_forgets_only_the_stacks_that_unmap),
		cmocka_unit_test(a_range_past_every_address_space_is_ignored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
