#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>
#include <utime.h>

#include "elf/names.h"
#include "elf/perf_map.h"

static void check_title(struct perf_map *map, uint64_t address, const char *expected)
{
	struct frame frame;
	g_autofree char *title = perf_map_find(map, address, &frame) ? frame_title(&frame) : NULL;

	assert_string_equal(title ?: "", expected);
}

static void each_runtime_s_lines_are_read(void **state)
{
	struct perf_map *map = perf_map_new(*state);

	perf_map_set_text(map,
			  g_strdup("0x0000000000001000 0x0000000000000010 void a.B.c(int, d.E)\n"
				   "\n"
				   "  2000 10 JS:*load /my app/main.js:3:14 \r\n"
				   "3000 10 LazyCompile:~get size file:///app/a.mjs:3\n"
				   "4000 10 JS:^ node:internal/buffer:1:1\n"
				   "5000 10 StubRoutines (1)\n"
				   "6000 10 red\x1b[31m\n"
				   "7000 10\nnonsense\n8000 ffffffffffffffff vast\n"
				   "9000 10 unfinis"));
	check_title(map, 0x100f, "a.B.c");
	check_title(map, 0x1010, "");
	check_title(map, 0x2000, "load (main.js)");
	check_title(map, 0x3000, "get size (a.mjs)");
	check_title(map, 0x4000, "<anonymous> (node:internal/buffer)");
	check_title(map, 0x5000, "(StubRoutines (1))");
	check_title(map, 0x6000, "(red?[31m)");
	for (uint64_t address = 0x7000; address <= 0x9000; address += 0x1000)
		check_title(map, address, "");
	perf_map_free(map);
}

static void an_address_that_was_used_again_has_no_name(void **state)
{
	struct perf_map *map = perf_map_new(*state);

	perf_map_set_text(map, g_strdup("1000 100 JS:^old /a.js:1\n1010 10 JS:^new /a.js:9\n"
					"1080 10 JS:*old /a.js:1\n"));
	check_title(map, 0x1010, "");
	check_title(map, 0x1040, "old (a.js)");
	check_title(map, 0x1080, "old (a.js)");
	perf_map_free(map);
}

static void the_file_of_an_earlier_process_is_ignored(void **state)
{
	g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", getpid());
	struct perf_map *map = perf_map_new(*state);
	time_t now = time(NULL);

	assert_true(g_file_set_contents(path, "1000 10 void a.b()\n", -1, NULL));
	utime(path, &(struct utimbuf){ now - 3600, now - 3600 });
	check_title(map, 0x1000, "");
	utime(path, &(struct utimbuf){ now + 1, now + 1 });
	perf_map_expire(map);
	check_title(map, 0x1000, "a.b");
	unlink(path);
	perf_map_free(map);
}

static void jni_names_read_as_java(void **state)
{
	static const char *const cases[][2] = {
		{ "Java_org_apache_comet_Native_executePlan",
		  "org.apache.comet.Native.executePlan" },
		{ "Java_a_B_00024C_do_1it__ILjava_lang_String_2", "a.B$C.do_it" },
		{ "Java_a_B__1hidden", "a.B._hidden" },
		{ "Java_a_gr_000f6_000dfe", "a.größe" },
		{ "Java_version", "Java_version" },
	};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *name = names_readable(cases[i][0]);

		assert_string_equal(name, cases[i][1]);
	}
}

static int open_self(void **state)
{
	return target_open(getpid(), (struct target **)state);
}

static int close_self(void **state)
{
	target_unref(*state);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_runtime_s_lines_are_read),
		cmocka_unit_test(an_address_that_was_used_again_has_no_name),
		cmocka_unit_test(the_file_of_an_earlier_process_is_ignored),
		cmocka_unit_test(jni_names_read_as_java),
	};

	return cmocka_run_group_tests(tests, open_self, close_self);
}
