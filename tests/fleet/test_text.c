/* The one rule of display width, and the paragraphs and tables that are laid out by it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/text.h"

static void wide_and_combining_characters_line_up(void **state)
{
	g_autoptr(GString) out = g_string_new(NULL);
	struct text_table table = { out, 0, (const int[]){ -6, 4, 0 } };

	(void)state;
	text_row(table, "日本\t1\tlast");
	text_row(table, "e\xcc\x81\t±2\t");
	text_row(table, "too-long\t3\tcaught up");
	assert_string_equal(out->str, "日本      1  last\n"
				      "e\xcc\x81        ±2\n"
				      "too-long  3  caught up\n");
}

static void what_passes_the_edge_goes_on_the_next_line(void **state)
{
	g_autoptr(GString) out = g_string_new(NULL);

	(void)state;
	text_row((struct text_table){ out, 16, (const int[]){ 8, 0 } }, "1\tfunction < caller");
	text_wrap(out, "> ", "日本語のテキスト", 9);
	assert_string_equal(out->str, "       1\n      function <\n      caller\n"
				      "> 日本語\n  のテキ\n  スト\n");
}

static void no_word_is_broken_in_a_file(void **state)
{
	g_autoptr(GString) out = g_string_new(NULL);
	g_autofree char *name = g_strnfill(300, 'x');
	g_autofree char *text = g_strdup_printf("in %s now", name);
	g_autofree char *expected = g_strdup_printf("in\n%s\nnow\n", name);

	(void)state;
	text_wrap(out, "", text, 0);
	assert_string_equal(out->str, expected);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(wide_and_combining_characters_line_up),
		cmocka_unit_test(what_passes_the_edge_goes_on_the_next_line),
		cmocka_unit_test(no_word_is_broken_in_a_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
