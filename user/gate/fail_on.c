#include "gate/fail_on.h"

#define BIT(index) (1U << (index))

enum {
	LEDGER_CAUSES = BIT(FINDING_THREAD_CACHES) | BIT(FINDING_RUNTIME_HEAP) |
			BIT(FINDING_MMAP_GROWTH) | BIT(FINDING_THREAD_STACKS) |
			BIT(FINDING_MAPPED_FILES) | BIT(FINDING_SHARED_MEMORY) |
			BIT(FINDING_HUGE_PAGES) | BIT(FINDING_LAZY_FREE),
};

bool fail_on_add(struct fail_on *fail_on, const char *word)
{
	/* Three words are both. As verdicts they cover their own cause, and more. */
	for (unsigned kind = VERDICT_HEAP_GROWTH; kind < VERDICT_COUNT; kind++) {
		if (g_str_equal(word, verdict_names[kind])) {
			fail_on->verdicts |= BIT(kind);
			return true;
		}
	}
	for (unsigned cause = 0; cause < FINDING_CAUSES; cause++) {
		if (g_str_equal(word, finding_cause_names[cause])) {
			fail_on->causes |= BIT(cause);
			return true;
		}
	}
	return false;
}

const char *fail_on_unseen_cause(struct fail_on fail_on)
{
	if (fail_on.causes & BIT(FINDING_KERNEL_MEMORY))
		return finding_cause_names[FINDING_KERNEL_MEMORY];
	return fail_on.causes & BIT(FINDING_PAGE_CACHE) ? finding_cause_names[FINDING_PAGE_CACHE]
							: NULL;
}

struct ruling fail_on_findings(struct fail_on fail_on, const GArray *findings)
{
	for (guint i = 0; i < findings->len; i++) {
		const struct finding *finding = &g_array_index(findings, struct finding, i);

		if (fail_on.causes & BIT(finding->cause))
			return (struct ruling){ RULING_FAILS, finding_cause_names[finding->cause],
						finding_to_verdict(finding) };
		if (fail_on.verdicts & BIT(finding->verdict) && !finding_is_event(finding))
			return (struct ruling){ RULING_FAILS, verdict_names[finding->verdict],
						finding_to_verdict(finding) };
	}
	return (struct ruling){ .outcome = RULING_NONE };
}

static bool was_measured(struct fail_on fail_on, const struct process *process)
{
	return !(fail_on.causes & LEDGER_CAUSES && !process->ledger) &&
	       !(fail_on.causes & BIT(FINDING_OPEN_FILES) &&
		 !figure_known(process->now.open_file_bytes)) &&
	       !(fail_on.causes & BIT(FINDING_SOCKET_BUFFERS) &&
		 !figure_known(process->now.socket_bytes));
}

/* Whether a finding that gives no verdict could turn out to be one of those named. */
static bool may_be_named(struct fail_on fail_on, const struct process *process,
			 const struct finding *finding)
{
	/* A managed heap's rise may be garbage or not, but is nothing else. */
	if (finding->cause == FINDING_RUNTIME_HEAP)
		return fail_on.verdicts & BIT(VERDICT_NON_HEAP_GROWTH);
	/* Memory that stands still, outside a heap that was read, is none of them. */
	return finding->cause != FINDING_UNEXPLAINED || finding->growth_bytes_per_s != 0 ||
	       !process->ledger || !figure_known(process->ledger->retained_bytes);
}

static bool is_in_doubt(struct fail_on fail_on, const struct process *process)
{
	bool has_finding = false;

	for (guint i = 0; i < process->findings->len; i++) {
		const struct finding *finding =
			&g_array_index(process->findings, struct finding, i);

		if (finding_is_event(finding))
			continue;
		if (finding->verdict == VERDICT_UNKNOWN && may_be_named(fail_on, process, finding))
			return true;
		has_finding = true;
	}
	if (has_finding || process->verdict.kind != VERDICT_UNKNOWN)
		return false;
	return !process->verdict.clears_heap || fail_on.causes ||
	       fail_on.verdicts != BIT(VERDICT_HEAP_GROWTH);
}

struct ruling fail_on_process(struct fail_on fail_on, const struct process *process)
{
	struct ruling ruling = fail_on_findings(fail_on, process->findings);

	if (ruling.outcome == RULING_NONE && !is_in_doubt(fail_on, process) &&
	    was_measured(fail_on, process))
		ruling = (struct ruling){ RULING_PASSES, verdict_names[process->verdict.kind],
					  process->verdict };
	else if (ruling.outcome == RULING_NONE)
		ruling.verdict = process->verdict;
	return ruling;
}
