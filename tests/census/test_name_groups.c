/* Which files are of one series. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/name_groups.h"

/* Both are lists with spaces between the names. Name i has the size i * size_step. */
static void assert_groups(const char *names, uint64_t size_step, const char *expected)
{
	g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(struct series_member));
	g_autoptr(GString) found = g_string_new(NULL);
	g_auto(GStrv) list = g_strsplit(names, " ", -1);
	GStringChunk *patterns;

	for (size_t i = 0; list[i]; i++) {
		struct series_member member = { list[i], i * size_step, NULL };

		g_array_append_val(members, member);
	}
	patterns = name_groups_find(members);
	for (size_t i = 0; i < members->len; i++)
		g_string_append_printf(found, "%s%s", i ? " " : "",
				       g_array_index(members, struct series_member, i).group);
	assert_string_equal(found->str, expected);
	g_string_chunk_free(patterns);
}

static void only_the_numbers_that_differ_are_left_out(void **state)
{
	(void)state;
	assert_groups("/x86_64/a9.so.2 /x86_64/a10.so.2 /x86_64/b9.so.2", 0,
		      "/x86_64/a*.so.2 /x86_64/a*.so.2 /x86_64/b9.so.2");
	assert_groups("1-1 1-22 333-1", 0, "*-* *-* *-*");
	assert_groups("a*1 a*1 a", 0, "a*1 a*1 a");
	assert_groups("", 0, "");
}

static void random_names_are_a_series_only_if_many_and_of_one_size(void **state)
{
	static const char names[] = "/t/aQw.x /t/aZ3.x /t/a0p.x /t/aLL.x /t/amn.x /t/aBw.x";

	(void)state;
	assert_groups(names, 0, "/t/a*.x /t/a*.x /t/a*.x /t/a*.x /t/a*.x /t/a*.x");
	assert_groups(names, 4096, names);
	assert_groups("/l/libc.so /l/libm.so /l/libz.so", 0, "/l/libc.so /l/libm.so /l/libz.so");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_numbers_that_differ_are_left_out),
		cmocka_unit_test(random_names_are_a_series_only_if_many_and_of_one_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
