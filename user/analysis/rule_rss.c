/* Growth of a process on the host, of which nothing is known but the kernel's totals. */
#include "analysis/rules.h"

void rule_rss(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	const struct reading *now = &process->now;
	struct growth growth = evidence->memory;

	if (process->plan.attention != ATTENTION_GLANCE || process->balance_history.count ||
	    !growth.bytes)
		return;

	int64_t anon_bytes = figure_or_zero(now->rss_anon_bytes) + figure_or_zero(now->swap_bytes);
	bool is_shared = anon_bytes < growth.bytes / 2 && now->rss_shmem_bytes > anon_bytes;
	struct phrase remedy = phrase_of(
		"Watch it with 'accountd --pid %d', which looks into its memory.", process->pid);

	if (is_shared)
		findings_add(findings,
			     finding_of_growth(FINDING_SHARED_MEMORY, VERDICT_NON_HEAP_GROWTH,
					       now->rss_shmem_bytes, growth),
			     remedy.text, "Its shared memory %s, judging by RSS alone.",
			     phrase_grew(growth, now->rss_shmem_bytes).text);
	/* Where either could have grown by so much, the growth stays unexplained. */
	else if (now->rss_shmem_bytes < growth.bytes / 2)
		findings_add(findings,
			     finding_of_growth(FINDING_HEAP_GROWTH, VERDICT_HEAP_GROWTH, anon_bytes,
					       growth),
			     remedy.text,
			     "Its anonymous memory %s. That is judged by RSS alone: it is most "
			     "often the heap, but may be free pages or direct mappings.",
			     phrase_grew(growth, anon_bytes).text);
}
