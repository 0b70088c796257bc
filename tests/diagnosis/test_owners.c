/* Whether a remedy speaks to whoever can act: a script's author, or the owner of a server. */
#include "analysis/group.h"
#include "diagnosis/stories.h"

static const char *comm, *runtime;
static const struct frame *stack; /* of the site that grows; NULL for no sites */

static void as_told(struct process *process)
{
	struct site *site;

	g_strlcpy(process->comm, comm, sizeof(process->comm));
	g_strlcpy(process->runtime.name, runtime, sizeof(process->runtime.name));
	if (!stack)
		return;
	begin_sites(process, process->now.time_s);
	site = add_site(process, "", 3 * process->now.time_s, 3 * process->now.time_s);
	g_array_set_size(site->frames, 0);
	for (const struct frame *frame = stack; frame->function || frame->module; frame++)
		sites_add_frame(process->sites, site, frame);
}

static void each_leak_is_sent_to_what_can_mend_it(void **state)
{
	static const struct {
		const char *comm, *runtime, *remedy;
		struct frame frames[3];
	} cases[] = {
		{ "puma", "", "ObjectSpace", { { .module = "/lib/libruby-3.1.so.3.1" } } },
		{ "ruby", "", "Free what xmlNew", { { "xmlNew", .module = "/libxml2.so.2" } } },
		{ "ruby3.1", "", "ObjectSpace", { { 0 } } },
		{ "php-fpm8.2", "", "memory_get_usage", { { 0 } } },
		{ "php-exporter", "", "It is a leak", { { 0 } } },
		{ "job.pl", "", "weaken", { { "Perl_sv_grow", .module = "/usr/bin/perl" } } },
		{ "nginx", "", "collectgarbage", { { .module = "/libluajit-5.1.so.2" } } },
		{ "server", "", "debug symbols", { { .module = "/bin/server" } } },
		{ "app", "go", "C.free", { { "runtime.asmcgocall", .module = "/app" } } },
		{ "node",
		  "node",
		  "compression stream",
		  { { "node::CompressionStream::AllocForZlib()", .module = "/bin/node" } } },
		{ "python3",
		  "cpython",
		  "objects that load (app.py:7) makes",
		  { { .module = "/core.so" }, { "load", "/app.py", .line = 7 } } },
		{ "python3",
		  "cpython",
		  "Free what parse",
		  { { "parse", "ext.c", "/ext.so", .line = 9 },
		    { "load", "/app.py", .line = 7 } } },
	};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		comm = cases[i].comm;
		runtime = cases[i].runtime;
		stack = cases[i].frames[0].module ? cases[i].frames : NULL;

		struct outcome outcome =
			play_amended((struct story){ native_leak, 20, 1, false }, as_told);

		if (!strstr(outcome.said.remedy, cases[i].remedy))
			fail_msg("no '%s' in '%s'", cases[i].remedy, outcome.said.remedy);
	}
}

ROWS(garbage, .live = 40 + t)

static void what_may_be_garbage_is_neither_a_leak_nor_steady(void **state)
{
	static const char *const collectors[] = { "ruby", "lua5.4" };

	(void)state;
	runtime = "";
	stack = NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(collectors); i++) {
		comm = collectors[i];
		assert_int_equal(
			play_amended((struct story){ garbage, 20, 1, false }, as_told).last,
			VERDICT_UNKNOWN);
		assert_int_equal(
			play_amended((struct story){ garbage, 60, 1, false }, as_told).last,
			VERDICT_HEAP_GROWTH);
	}
}

ROWS(large_heap, .live = 200, .mapped = t / 100)

static void a_jvms_malloc_heap_is_called_native_memory(void **state)
{
	(void)state;
	comm = "java";
	runtime = "jvm";
	stack = NULL;
	assert_non_null(strstr(
		play_amended((struct story){ large_heap, 60, 1, false }, as_told).said.finding,
		"is native memory"));
}

static void processes_that_pile_up_are_named_with_their_parent(void **state)
{
	g_autoptr(GPtrArray) members =
		g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
	struct group_history *history = group_history_new();
	struct group *group = group_new(GROUP_TREE, "server");

	(void)state;
	for (int count = 1; count <= 50; count++) {
		struct process *member = process_new(100 + count, ROLE_NAMED);
		bool is_old = count <= 30;

		member->ppid = is_old ? 7 : 8;
		member->first_seen_s = MAX(count - 30, 0);
		g_strlcpy(member->comm, is_old ? "worker" : "helper", sizeof(member->comm));
		member->sharing.time_s = member->first_seen_s;
		member->now.pss_bytes = member->sharing.pss_bytes = (int64_t)(4 * MIB);
		g_ptr_array_add(members, member);
		group_analyse(history, group, members);
		if (is_old)
			assert_false(group_has_own_finding(group));
	}
	assert_true(group_has_own_finding(group));
	assert_true(g_regex_match_simple("Process 8 is the parent of .* \\(helper\\)",
					 group->verdict.finding, 0, 0));
	group_free(group);
	group_history_free(history);
}

static void a_tree_of_one_is_as_steady_as_its_process(void **state)
{
	g_autoptr(GPtrArray) members =
		g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
	struct group_history *history = group_history_new();
	struct group *group = group_new(GROUP_TREE, "server");
	struct process *member = process_new(100, ROLE_NAMED);

	(void)state;
	member->sharing.time_s = 1;
	member->now.pss_bytes = member->sharing.pss_bytes = (int64_t)(4000 * MIB);
	g_ptr_array_add(members, member);
	group_analyse(history, group, members);
	assert_int_equal(group->verdict.kind, VERDICT_UNKNOWN);
	member->verdict.kind = VERDICT_STEADY;
	group_analyse(history, group, members);
	assert_int_equal(group->verdict.kind, VERDICT_STEADY);
	group_free(group);
	group_history_free(history);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_leak_is_sent_to_what_can_mend_it),
		cmocka_unit_test(what_may_be_garbage_is_neither_a_leak_nor_steady),
		cmocka_unit_test(a_jvms_malloc_heap_is_called_native_memory),
		cmocka_unit_test(processes_that_pile_up_are_named_with_their_parent),
		cmocka_unit_test(a_tree_of_one_is_as_steady_as_its_process),
	};

	return cmocka_run_group_tests_name("owners", tests, NULL, NULL);
}
