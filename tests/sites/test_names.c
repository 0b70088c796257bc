#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <unistd.h>

#include "elf/names.h"
#include "elf/symbolizer.h"
#include "outputs/sites/table.h"

static void symbols_read_as_in_their_language(void **state)
{
	static const char *const cases[][2] = {
		{ "_ZN4shop4Cart3addEi", "shop::Cart::add(int)" },
		{ "_ZN4shop4Cart3addEi.cold", "shop::Cart::add(int)" },
		{ "_ZN4shop4cart3add17h0123456789abcdefE", "shop::cart::add" },
		{ "_ZN26_$LT$shop..cold..Store$GT$3add17h0123456789abcdefE",
		  "<shop::cold::Store>::add" },
		{ "_RNvNtCs1234_4shop4cart3add", "shop::cart::add" },
		{ "parse.constprop.0", "parse" },
		{ "red\x1b[31m\xff", "red?[31m\xef\xbf\xbd" },
	};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *name = names_readable(cases[i][0]);

		assert_string_equal(name, cases[i][1]);
	}
}

static void check_wrappers(const char *names, bool expected)
{
	g_auto(GStrv) split = g_strsplit(names, "|", -1);

	for (char **name = split; *name; name++) {
		if (names_is_wrapper(&(struct frame){ .function = *name }) != expected)
			fail_msg("%s", *name);
	}
}

static void wrappers_are_told_from_callers(void **state)
{
	(void)state;
	check_wrappers("zmalloc|ztrymalloc_usable|xrealloc|g_malloc0_n|g_strdup|CRYPTO_zalloc|"
		       "PyMem_RawMalloc|_sdsnewlen|ngx_palloc|operator new(unsigned long)|"
		       "std::vector<int>::push_back(int&&)|alloc::raw_vec::RawVec<T,A>::grow_one|"
		       "arrow::memory_pool::internal::JemallocAllocator::AllocateAligned(long)|"
		       "arrow::BaseMemoryPoolImpl<T>::Allocate(long)|arrow::AllocateBuffer(long)|"
		       "<alloc::alloc::Global as core::alloc::Allocator>::allocate|__rust_alloc",
		       true);
	check_wrappers(
		"main|dictAdd|allocate_session|malloc_trim_test|shop::Cart::add(int)|"
		"<shop::Cart as core::clone::Clone>::clone|arrow::Concatenate(int)|stdin_reader",
		false);
}

static void a_long_cxx_name_is_shortened_in_a_title(void **state)
{
	struct frame frame = {
		.function = "shop::Cart<std::pair<int, long>, std::allocator<char> >::add("
			    "std::__cxx11::basic_string<char> const&) const",
		.file = "/src/cart.cc",
		.line = 7,
	};
	g_autofree char *title = frame_title(&frame);

	(void)state;
	assert_string_equal(title, "shop::Cart<…>::add(…) const (cart.cc:7)");
}

__attribute__((noinline)) static char *name_my_caller(const struct target *self)
{
	char *volatile name = symbols_name_caller(self, (uintptr_t)__builtin_return_address(0));

	return name;
}

static void a_caller_is_named_from_the_mappings(void **state)
{
	struct target *self;

	(void)state;
	assert_int_equal(target_open(getpid(), &self), 0);

	g_autofree char *name = name_my_caller(self);
	g_autofree char *nowhere = symbols_name_caller(self, 0x10);

	assert_true(g_str_has_prefix(name, "a_caller_is_named_from_the_mappings (test_names"));
	assert_string_equal(nowhere, "0x10");
	target_unref(self);
}

static void a_table_is_ordered_and_wrapped_to_its_width(void **state)
{
	struct sites *sites = sites_new();
	g_autoptr(GString) out = g_string_new(NULL);

	(void)state;
	for (int i = 1; i <= 3; i++) {
		struct site *site = sites_add(sites, SITE_SAMPLED);
		g_autofree char *name = g_strdup_printf("größe_%d_of_a_long_name", i);

		site->live_bytes = 1024 * i;
		site->error_bytes = 256;
		site->growth_bytes = 2 - i;
		sites_add_frame(sites, site, &(struct frame){ .function = name });
	}
	assert_int_equal(sites_write_table(out, sites, SITES_BY_GROWTH, 5, 56), 1);
	assert_string_equal(strchr(out->str, '\n') + 1, "  1.00 KiB  ±25%       +1 B    0 ms\n"
							"      größe_1_of_a_long_name\n");
	assert_int_equal(sites_write_table(out, sites, SITES_BY_ALLOCATED, 5, 0), 0);
	sites_unref(sites);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(symbols_read_as_in_their_language),
		cmocka_unit_test(wrappers_are_told_from_callers),
		cmocka_unit_test(a_long_cxx_name_is_shortened_in_a_title),
		cmocka_unit_test(a_caller_is_named_from_the_mappings),
		cmocka_unit_test(a_table_is_ordered_and_wrapped_to_its_width),
	};

	return cmocka_run_group_tests_name("names", tests, NULL, NULL);
}
