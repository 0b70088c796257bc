/* What is large or growing, and no other rule accounts for. */
#include "allocators/advice.h"
#include "allocators/backend.h"
#include "allocators/unread.h"
#include "analysis/rules.h"

static const struct ledger_region *foremost_region(const struct ledger *ledger, bool by_growth)
{
	const struct ledger_region *best = NULL;

	for (guint i = 0; ledger && i < ledger->regions->len; i++) {
		const struct ledger_region *region =
			&g_array_index(ledger->regions, struct ledger_region, i);

		if (region->kind != LEDGER_ANONYMOUS && region->kind != LEDGER_ALLOCATOR)
			continue;
		if (by_growth ? region->growth_bytes_per_s > (best ? best->growth_bytes_per_s : 0)
			      : !best)
			best = region;
	}
	return best;
}

static struct phrase place_of(const struct process *process, const struct ledger_region *region)
{
	const struct ledger *ledger = process->ledger;

	if (!ledger || !region)
		return phrase_of("%s", "");
	if (region->kind == LEDGER_ALLOCATOR)
		return phrase_of(
			" %s seems to be the heap of %s, whose structures are not read, so "
			"it may be in use or free.",
			units_bytes(region->bytes).text,
			backend_named(ledger->allocator) == &backend_other ? "an allocator"
									   : ledger->allocator);
	return phrase_of(" %s is in %s.%s", units_bytes(region->bytes).text,
			 phrase_region(region).text, hint_of_region(process, region).sentence);
}

/* It names only a step that would show more of this very process. */
static struct phrase next_step(const struct evidence *evidence, const struct ledger_region *region,
			       bool ledger_is_behind)
{
	const struct process *process = evidence->process;
	const struct ledger *ledger = process->ledger;
	struct phrase advice = { "" };

	if (hint_of_region(process, region).remedy[0])
		return phrase_of("%s", hint_of_region(process, region).remedy);
	if (process->plan.attention == ATTENTION_GLANCE)
		return phrase_of("Watch it with 'accountd --pid %d', which looks into its memory.",
				 process->pid);
	if (process->plan.heap_unread &&
	    (!ledger || backend_named(ledger->allocator) != &backend_other))
		return phrase_of("Light mode cannot split a heap that has not been read from "
				 "outside. Exact mode can.");
	if (!ledger)
		return phrase_of("Its memory has not been read. If that lasts, a note says why.");
	if (ledger_is_behind)
		return phrase_of("Watch for longer: to stay cheap, accountd looks into its "
				 "memory only now and then.");
	if (region && region->kind == LEDGER_ALLOCATOR && region->growth_bytes_per_s > 0 &&
	    (unread_backend(process) || backend_named(ledger->allocator) != &backend_other) &&
	    advice_offers_injection(process))
		return phrase_injection_advice(process);
	if (!figure_known(ledger->live_bytes) && backend_named(ledger->allocator) != &backend_other)
		advice = phrase_shim_advice(process, "To tell live blocks from free ones");
	if (advice.text[0])
		return advice;
	return phrase_of("The program manages this memory itself, as a pool or a runtime with a "
			 "heap of its own does. See its own statistics.");
}

static void add_growth(const struct evidence *evidence, struct growth growth, GArray *findings)
{
	const struct ledger *ledger = evidence->process->ledger;
	const struct ledger_region *region = foremost_region(ledger, true);
	struct finding finding = finding_of_growth(
		FINDING_UNEXPLAINED, VERDICT_UNKNOWN,
		region && evidence->census ? evidence->census->parts[PART_UNSPLIT] : growth.bytes,
		growth);

	finding.bound = BOUND_UNKNOWN;
	findings_add(findings, finding, next_step(evidence, region, !region).text,
		     "Memory %s, and I cannot explain why.%s%s",
		     phrase_grew(growth, FIGURE_ABSENT).text,
		     place_of(evidence->process, region).text,
		     region && region->kind == LEDGER_ANONYMOUS
			     ? blame_mapping(evidence, MAPPED_ANONYMOUS, &finding).text
			     : "");
}

static void add_size(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	const struct ledger *ledger = evidence->is_current ? process->ledger : NULL;
	const struct ledger_region *region = foremost_region(ledger, false);
	const struct finding *mapped = findings_find(findings, FINDING_MMAP_GROWTH);
	struct finding finding = finding_of_size(FINDING_UNEXPLAINED, VERDICT_UNKNOWN, 0);

	if (ledger && evidence->census) {
		finding.bytes =
			MAX(0, evidence->census->parts[PART_UNSPLIT] - evidence->reused_bytes) +
			(mapped ? 0 : evidence->census->parts[PART_MAPPED]);
	} else if (!evidence->moved_bytes && !evidence->heap.bytes && !evidence->memory.bytes) {
		finding.bytes = evidence->rss_bytes - figure_or_zero(process->now.rss_file_bytes) -
				MAX(0, series_swing(&process->balance_history, 5).high);
		if (figure_known(process->now.rss_anon_bytes))
			finding.bytes = MIN(finding.bytes,
					    process->now.rss_anon_bytes +
						    figure_or_zero(process->now.rss_shmem_bytes));
		finding.growth_bytes_per_s = process->ledger ? FIGURE_ABSENT : 0;
	}
	if (!evidence_is_large(evidence, finding.bytes))
		return;

	struct phrase why = place_of(process, region);

	if (!ledger && process->ledger)
		why = phrase_of(" Memory has moved since its ledger was taken, %s ago.",
				units_seconds(process_ledger_age_s(process)).text);
	findings_add(findings, finding, next_step(evidence, region, !ledger).text,
		     "I cannot explain %.0f%% of RSS (%s)%s.%s",
		     100.0 * (double)finding.bytes /
			     (double)MAX(process->now.rss_bytes, finding.bytes),
		     units_bytes(finding.bytes).text,
		     ledger ? ", though that part is not growing" : "", why.text);
}

static bool any_grows(const GArray *findings)
{
	for (guint i = 0; i < findings->len; i++) {
		if (g_array_index(findings, struct finding, i).growth_bytes_per_s > 0)
			return true;
	}
	return false;
}

void rule_unexplained(const struct evidence *evidence, GArray *findings)
{
	const struct finding *swap = findings_find(findings, FINDING_SWAP);
	struct growth growth = evidence->parts[PART_UNSPLIT];

	/* With no ledger at all, what the readings showed is the best account that there is. */
	if (!evidence->census && (findings_find(findings, FINDING_HEAP_GROWTH) ||
				  findings_find(findings, FINDING_SHARED_MEMORY)))
		return;
	/* So it is for growth into swap, while the ledgers show no region that grows. */
	if (swap && swap->growth_bytes_per_s > 0 &&
	    (!evidence->census || ((double)swap->growth_bytes_per_s > growth.bytes_per_s / 2 &&
				   !foremost_region(evidence->process->ledger, true))))
		return;
	/* The call sites have explained a heap that cannot be read. */
	if (growth.bytes && source_is_since_attach(evidence->process->source) &&
	    !figure_known(evidence->process->now.allocator_bytes) &&
	    findings_find(findings, FINDING_HEAP_GROWTH))
		return;
	/* No part may grow unreported, even one that has no rule. */
	for (enum part part = 0; part < PART_COUNT && !growth.bytes && !any_grows(findings);
	     part++) {
		if (evidence->parts[part].bytes &&
		    (part != PART_MAPPED || !mapped_growth_is_metadata(evidence)))
			growth = evidence->parts[part];
	}
	if (growth.bytes)
		add_growth(evidence, growth, findings);
	else
		add_size(evidence, findings);
}
