/* What is said of a runtime's heap and of its call sites, on made-up histories and stacks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "analysis/runtime_words.h"
#include "model/ledger_history.h"
#include "model/source.h"

/* In MiB. A Go heap has stacks, and no figure for what survives. */
struct heap_state {
	double resident, used, surviving, stacks;
};

static struct ledger *ledger_at(struct heap_state heap, double time_s)
{
	struct ledger *ledger = ledger_new();
	struct ledger_region region = ledger_region_new(
		heap.stacks > 0 ? LEDGER_GO_HEAP : LEDGER_JAVA_HEAP, LEDGER_RUNTIME);

	region.bytes = (int64_t)(heap.resident * MIB);
	region.used_bytes = (int64_t)(heap.used * MIB);
	region.surviving_bytes = heap.stacks > 0 ? FIGURE_ABSENT : (int64_t)(heap.surviving * MIB);
	region.stack_bytes = (int64_t)(heap.stacks * MIB);
	g_array_append_val(ledger->regions, region);
	ledger->time_s = time_s;
	ledger->source = "heap";
	ledger->allocator = "glibc";
	ledger->rss_bytes = ledger->other_anon_bytes = region.bytes;
	ledger->live_bytes = 0;
	return ledger;
}

static void assert_has(const char *text, const char *words)
{
	if (!strstr(text, words))
		fail_msg("no '%s' in '%s'", words, text);
}

/* The verdict after 20 s, with a ledger each second until ledgers_until_s. */
static void expect_from(struct heap_state (*at)(double), int ledgers_until_s,
			enum verdict_kind kind, const char *words)
{
	const struct settings settings = SETTINGS_DEFAULT;
	struct process *process = process_new(1, ROLE_NAMED);
	struct ledger_history history = { 0 };
	void *judge;

	process->plan.attention = ATTENTION_PRINCIPAL;
	judge = analysis_verdict.open(process, &settings);
	for (int time_s = 1; time_s <= 20; time_s++) {
		if (time_s <= ledgers_until_s) {
			ledger_free(process->ledger);
			process->ledger = ledger_at(at(time_s), time_s);
			ledger_history_add(&history, process->ledger);
		}
		process->now.time_s = time_s;
		process->now.rss_bytes = process->now.rss_anon_bytes = process->ledger->rss_bytes;
		analysis_verdict.read(judge, process);
	}
	assert_has(process->verdict.finding, words);
	assert_string_equal(verdict_names[process->verdict.kind], verdict_names[kind]);
	analysis_verdict.close(judge);
	ledger_history_clear(&history);
	process_unref(process);
}

static void expect(struct heap_state (*at)(double), enum verdict_kind kind, const char *words)
{
	expect_from(at, 20, kind, words);
}

#define HEAP(name, ...)                                                                            \
	static struct heap_state name(double t)                                                    \
	{                                                                                          \
		(void)t;                                                                           \
		return (struct heap_state){ __VA_ARGS__ };                                         \
	}

HEAP(garbage, 100 + 5 * t, 30 + 10 * fmod(t, 7), 30, 0)
HEAP(uncollected, 100 + 5 * t, 30 + 5 * t, 30, 0)
HEAP(rarely_collected, 100 + 5 * t, 30 + 5 * t, t < 15 ? 30 : 100, 0)
HEAP(oversized, 1000, 30 + 100 * fmod(t, 7), 30, 0)
HEAP(at_rest, 150, 120, 5, 0)
HEAP(young_leak, 100, 10 + 10 * fmod(t, 7), 2 + 3 * floor(t / 7), 0)
HEAP(warmed_up, 100, 10 + 10 * fmod(t, 4), 2 + 3 * fmin(floor(t / 4), 3), 0)
HEAP(piling_up, 300, 150 + 10 * fmod(t, 3), 20 + 5 * t, 0)
HEAP(promoted_garbage, 300, 150 + 10 * fmod(t, 3), t < 18 ? 20 + 5 * t : 75, 0)
HEAP(enlarged_twice, 8 * fmin(t, 14) + (t > 18 ? 9 : 0), 10 + 10 * fmod(t, 4), 5, 0)
HEAP(waiting_goroutines, 300, 40, 0, 250)
HEAP(leaked_goroutines, 10 + 5 * t, t, 0, 4 * t)

static void a_rise_is_garbage_only_once_a_collection_has_shown_it(void **state)
{
	(void)state;
	expect(garbage, VERDICT_STEADY, "room for new objects");
	expect(oversized, VERDICT_STEADY, "Only 30.0 MiB has outlived");
	expect(uncollected, VERDICT_UNKNOWN, "No collection was seen");
	expect(enlarged_twice, VERDICT_UNKNOWN, "Java heap");
	expect(rarely_collected, VERDICT_NON_HEAP_GROWTH, "rose by 70.0 MiB");
}

static void survivors_that_rise_at_each_collection_are_not_steady(void **state)
{
	(void)state;
	expect(young_leak, VERDICT_UNKNOWN, "each collection: 6.00 MiB more over the last few");
	expect(warmed_up, VERDICT_STEADY, "Nothing keeps growing");
}

static void survivors_pile_up_only_while_ledgers_show_it(void **state)
{
	(void)state;
	expect(piling_up, VERDICT_NON_HEAP_GROWTH, "grows by 5.00 MiB/s");
	expect(promoted_garbage, VERDICT_STEADY, "Nothing keeps growing");
	expect_from(piling_up, 6, VERDICT_UNKNOWN, "That was at a look 14.0 s earlier.");
}

static void only_a_collection_shows_that_a_heap_is_in_use(void **state)
{
	(void)state;
	expect(at_rest, VERDICT_STEADY, "how much of the 150 MiB of RSS is garbage is not known.");
	expect(oversized, VERDICT_STEADY, "no large part of the 1000 MiB of RSS lies idle.");
}

static void the_stacks_of_goroutines_are_in_use(void **state)
{
	(void)state;
	expect(waiting_goroutines, VERDICT_STEADY, "250 MiB in goroutines' stacks");
	expect(leaked_goroutines, VERDICT_NON_HEAP_GROWTH, "80.0 MiB in goroutines' stacks");
}

static struct site *add_site(struct sites *sites, const struct frame *frames)
{
	struct site *site = sites_add(sites, SITE_SAMPLED);

	site->live_bytes = site->growth_bytes = MIB;
	for (; frames->function || frames->module; frames++)
		sites_add_frame(sites, site, frames);
	return site;
}

static void what_the_jvm_allocates_is_sent_to_its_own_tools(void **state)
{
	static const struct {
		struct frame frames[3];
		const char *remedy;
	} cases[] = {
		{ { { "Unsafe_AllocateMemory0", .module = "/libjvm.so" } }, "MaxDirectMemorySize" },
		{ { { "deflateInit2_", .module = "/libz.so.1" },
		    { "java.util.zip.Deflater.init", .module = "/libzip.so" } },
		  "Call end()" },
		{ { { "Dictionary::Dictionary()", .module = "/libjvm.so" },
		    { "java.lang.ClassLoader.defineClass1", .module = "/libjava.so" } },
		  "classloader_stats" },
		{ { { "G1CardSet::add()", .module = "/libjvm.so" } }, "NativeMemoryTracking" },
	};
	struct process *process = process_new(1, ROLE_NAMED);
	struct sites *sites = sites_new();

	(void)state;
	g_strlcpy(process->runtime.name, "jvm", sizeof(process->runtime.name));
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_has(words_site_remedy(process, add_site(sites, cases[i].frames)).text,
			   cases[i].remedy);
	assert_false(words_site_remedy(
			     process,
			     add_site(sites, (struct frame[2]){ { "Engine.run",
								  .module = "/libengine.so" } }))
			     .text[0]);
	sites_unref(sites);
	process_unref(process);
}

static void a_site_in_a_package_is_named_with_the_programs_own_line(void **state)
{
	struct frame frames[4] = { { "new_array", .module = "/site-packages/numpy/core.so" },
				   { "ones", "/site-packages/numpy/numeric.py", .line = 232 },
				   { "load", "/srv/app.py", .line = 7 } };
	struct sites *sites = sites_new();

	(void)state;
	assert_string_equal(phrase_site(add_site(sites, frames)).text,
			    "new_array (core.so) under load (app.py:7)");
	frames[2].file = "/usr/bin/launcher";
	assert_has(phrase_site(add_site(sites, frames)).text, "under ones");
	sites_unref(sites);
}

static void calls_that_are_named_alike_are_summed(void **state)
{
	struct frame frames[2] = { { "deflateInit2_", .module = "/libz.so.1" } };
	struct sites *sites = sites_new();

	(void)state;
	add_site(sites, frames);
	frames[0].offset = 64;
	assert_int_equal(site_with_namesakes(sites, add_site(sites, frames)).live_bytes, 2 * MIB);
	sites_unref(sites);
}

static void a_stripped_library_is_one_site_for_each_call_into_it(void **state)
{
	struct frame frames[3] = { { .module = "/libcrypto.so.3" },
				   { "connect", "/srv/app.py", .line = 7 } };
	struct sites *sites = sites_new();

	(void)state;
	assert_string_equal(phrase_site(add_site(sites, frames)).text,
			    "libcrypto.so.3 under connect (app.py:7)");
	frames[0].offset = 64;
	assert_int_equal(site_with_namesakes(sites, add_site(sites, frames)).live_bytes, 2 * MIB);
	frames[1].line++;
	assert_int_equal(site_with_namesakes(sites, add_site(sites, frames)).live_bytes, MIB);
	sites_unref(sites);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_rise_is_garbage_only_once_a_collection_has_shown_it),
		cmocka_unit_test(survivors_that_rise_at_each_collection_are_not_steady),
		cmocka_unit_test(survivors_pile_up_only_while_ledgers_show_it),
		cmocka_unit_test(only_a_collection_shows_that_a_heap_is_in_use),
		cmocka_unit_test(the_stacks_of_goroutines_are_in_use),
		cmocka_unit_test(what_the_jvm_allocates_is_sent_to_its_own_tools),
		cmocka_unit_test(a_site_in_a_package_is_named_with_the_programs_own_line),
		cmocka_unit_test(calls_that_are_named_alike_are_summed),
		cmocka_unit_test(a_stripped_library_is_one_site_for_each_call_into_it),
	};

	return cmocka_run_group_tests_name("words", tests, NULL, NULL);
}
