/* Which ledgers may go ahead of their queue's pace. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "model/ledger_urgency.h"

static void read_rss(struct process *process, int64_t mib)
{
	process->now.time_s += 0.1;
	process->now.rss_bytes = mib << 20;
	series_add(&process->rss_history, process->now.time_s, process->now.rss_bytes);
}

static void a_long_move_leaves_some_allowance_for_its_end(void **state)
{
	struct process *process = process_new(1, ROLE_NAMED);
	int64_t mib = 100;
	int taken = 0;

	(void)state;
	process->verdict.kind = VERDICT_HEAP_GROWTH;
	process->ledger = ledger_new();
	process->ledger->rss_bytes = mib << 20;
	read_rss(process, mib);
	for (int step = 0; step < 200; step++) {
		read_rss(process, mib += 10);
		if (ledger_is_urgent(process, false)) {
			process->ledger->rss_bytes = process->now.rss_bytes;
			ledger_urgency_spend(0.1);
			taken++;
		}
	}
	assert_in_range(taken, 3, 4);
	for (int step = 0; step < 10; step++)
		read_rss(process, mib);
	assert_true(ledger_is_urgent(process, false));
	ledger_urgency_spend(1);
	assert_false(ledger_is_urgent(process, true));
	process_unref(process);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_move_leaves_some_allowance_for_its_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
