#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <stdatomic.h>

#include "base/job.h"
#include "base/text.h"
#include "base/units.h"
#include "model/growth.h"
#include "target/proc_stat.h"
#include "target/target.h"

static void sizes_are_binary_alone_and_decimal_with_b(void **state)
{
	static const struct {
		const char *text;
		int64_t bytes;
	} sizes[] = { { "4096", 4096 },		  { "64K", 65536 },
		      { "64KiB", 65536 },	  { "1.5GB", 1500000000 },
		      { " 10 mb\r\n", 10000000 }, { "0", 0 },
		      { "2g", 2147483648 },	  { "9007199254740993", 9007199254740993 } };
	static const char *const bad[] = { "",	    "K",    "-1",     "1e3", "1,5M",
					   "1.2.3", "0x10", "5 bits", "." };
	int64_t bytes;

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		assert_int_equal(units_parse_size(sizes[i].text, &bytes), 0);
		assert_int_equal(bytes, sizes[i].bytes);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		assert_int_equal(units_parse_size(bad[i], &bytes), -EINVAL);
	assert_int_equal(units_parse_size("99999999T", &bytes), -ERANGE);
}

static void figures_read_well(void **state)
{
	(void)state;
	assert_string_equal(units_bytes(1023).text, "1023 B");
	assert_string_equal(units_bytes(-1536).text, "-1.50 KiB");
	assert_string_equal(units_bytes(1048575).text, "1.00 MiB");
	assert_string_equal(units_bytes(FIGURE_ABSENT).text, "-");
	assert_string_equal(units_count(-123456).text, "-123,456");
	assert_string_equal(units_seconds(7260).text, "2 h 1 min");
}

static void text_loses_controls_and_is_cut_between_characters(void **state)
{
	char text[8];

	(void)state;
	text_copy(text, sizeof(text), "a\033\xc2\x9b\n\xff", -1);
	assert_string_equal(text, "a???\xef\xbf\xbd");
	text_copy(text, sizeof(text), "ééééé", -1);
	assert_string_equal(text, "ééé");
}

static void a_full_series_keeps_its_extremes_and_its_span(void **state)
{
	struct series series;
	int64_t low = 0, high = 0;

	(void)state;
	series_init(&series, 16, 1e9);
	for (int i = 0; i < 10000; i++)
		series_add(&series, i, i == 777 ? 900 : i == 778 ? -900 : 0);
	assert_in_range(series.count, 8, 16);
	assert_true(series.points[0].time_s == 0);
	for (size_t i = 0; i < series.count; i++) {
		low = MIN(low, series.points[i].low);
		high = MAX(high, series.points[i].high);
	}
	assert_int_equal(low, -900);
	assert_int_equal(high, 900);
	series_clear(&series);
}

static void the_slope_is_that_of_the_floor(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct series series;

	(void)state;
	series_init(&series, 128, 3600);
	assert_int_equal(growth_measure(&series, (struct growth_query){ 0 }).state, GROWTH_UNKNOWN);
	for (int i = 0; i < 100000; i++)
		series_add(&series, i, 40 * i + (i % 5 ? g_rand_int_range(random, 0, 1000000) : 0));
	assert_float_equal(growth_measure(&series, (struct growth_query){ 0 }).bytes_per_s, 40,
			   0.1);
	assert_true(series.points[0].time_s > 100000 - 2 * 3600);
	series_clear(&series);
}

static void a_name_cannot_forge_the_fields_after_it(void **state)
{
	g_autoptr(GString) line = g_string_new("7 (a) Z 1 (b) S 22 7 33 0 -1 64");
	struct proc_stat stat;

	(void)state;
	assert_int_equal(proc_stat_parse(line->str, &stat), -EPROTO);
	for (int field = 10; field <= 52; field++)
		g_string_append_printf(line, " %d", field);
	assert_int_equal(proc_stat_parse(line->str, &stat), 0);
	assert_string_equal(stat.comm, "a) Z 1 (b");
	assert_int_equal(stat.ppid, 22);
	assert_int_equal(stat.start_ticks, 22);
	assert_true(stat.forked && !stat.zombie);
}

static void a_mapping_keeps_the_spaces_of_its_path(void **state)
{
	char line[] = "7f00-8f00 r-xp 00001000 fe:01 42    /my lib.so (deleted)";
	struct mapping mapping;

	(void)state;
	assert_true(target_parse_mapping(line, &mapping));
	assert_string_equal(mapping.path, "/my lib.so");
	assert_true(mapping.deleted && mapping.executable && !mapping.writable);
	assert_int_equal(mapping.offset, 0x1000);
	assert_int_equal(mapping.inode, 42);
}

enum stage { QUEUED, WORKING, DESTROYED };

static void work_until_cancelled(void *stage, const struct job *job)
{
	atomic_store((atomic_int *)stage, WORKING);
	while (!job_cancelled(job))
		g_usleep(100);
}

static void destroy(void *stage)
{
	atomic_store((atomic_int *)stage, DESTROYED);
}

static void closing_a_job_never_waits_and_always_destroys(void **state)
{
	static atomic_int first, second;
	struct job *running = job_start(QUEUE_SCAN, JOB_NOW, work_until_cancelled, &first, destroy);
	struct job *queued = job_start(QUEUE_SCAN, JOB_NOW, work_until_cancelled, &second, destroy);

	(void)state;
	while (atomic_load(&first) != WORKING)
		g_usleep(100);
	assert_null(job_result(running));
	job_close(queued);
	assert_int_equal(atomic_load(&second), DESTROYED);
	job_close(running);
	while (atomic_load(&first) != DESTROYED)
		g_usleep(100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_are_binary_alone_and_decimal_with_b),
		cmocka_unit_test(figures_read_well),
		cmocka_unit_test(text_loses_controls_and_is_cut_between_characters),
		cmocka_unit_test(a_full_series_keeps_its_extremes_and_its_span),
		cmocka_unit_test(the_slope_is_that_of_the_floor),
		cmocka_unit_test(a_name_cannot_forge_the_fields_after_it),
		cmocka_unit_test(a_mapping_keeps_the_spaces_of_its_path),
		cmocka_unit_test(closing_a_job_never_waits_and_always_destroys),
	};

	return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
