/* Which doubts keep --fail-on from passing. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "gate/fail_on.h"

static const struct finding GARBAGE = { .cause = FINDING_RUNTIME_HEAP, .growth_bytes_per_s = 9 };
static const struct finding SWAPPING = { .cause = FINDING_SWAP, .growth_bytes_per_s = 9 };
static const struct finding UNEXPLAINED = { .cause = FINDING_UNEXPLAINED, .growth_bytes_per_s = 9 };
static const struct finding IDLE = { .cause = FINDING_RETENTION, .verdict = VERDICT_RETENTION };

static bool passes(const char *word, struct finding first, struct finding second)
{
	struct process *process = process_new(1, ROLE_NAMED);
	struct fail_on fail_on = { 0 };

	assert_true(fail_on_add(&fail_on, word));
	g_array_append_val(process->findings, first);
	g_array_append_val(process->findings, second);
	process->verdict = finding_to_verdict(&first);

	struct ruling ruling = fail_on_process(fail_on, process);

	process_unref(process);
	return ruling.outcome == RULING_PASSES;
}

static void a_managed_heap_is_in_doubt_only_for_itself(void **state)
{
	(void)state;
	assert_true(passes("heap-growth", GARBAGE, IDLE));
	assert_false(passes("non-heap-growth", GARBAGE, IDLE));
}

static void no_finding_hides_a_doubt_behind_it(void **state)
{
	(void)state;
	assert_false(passes("heap-growth", GARBAGE, SWAPPING));
	assert_false(passes("heap-growth", IDLE, UNEXPLAINED));
	assert_false(passes("non-heap-growth", IDLE, GARBAGE));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_managed_heap_is_in_doubt_only_for_itself),
		cmocka_unit_test(no_finding_hides_a_doubt_behind_it),
	};

	return cmocka_run_group_tests_name("fail_on", tests, NULL, NULL);
}
