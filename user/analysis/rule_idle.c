/* Memory that is resident although the program has no use for it. */
#include "allocators/advice.h"
#include "analysis/interpreters.h"
#include "analysis/rules.h"

/* Several kinds of waste that together make half of RSS count from this share each. */
static const double JOINT_SHARE = 0.5, LEAST_JOINT_SHARE = 0.15;

/* A script has no say in where its blocks lie. */
static const char REMEDY_FOR_SCRIPTS[] = "Do the work that makes many objects in a child process, "
					 "or in smaller batches. No trim can return these pages.";

static struct phrase live(const struct process *process)
{
	const struct ledger *ledger = process->ledger;
	/* The heap reader counts the blocks in threads' caches as live. */
	int64_t cached = g_str_equal(ledger->source, "heap")
				 ? figure_or_zero(ledger->thread_cache_bytes)
				 : 0;

	if (!figure_known(ledger->live_bytes))
		return phrase_of("%s", "");
	return phrase_of(" Live blocks hold %s.",
			 units_bytes(MAX(ledger->live_bytes - cached, 0)).text);
}

static struct phrase retained_is(const struct process *process)
{
	const struct ledger *ledger = process->ledger;

	return phrase_of("memory that was freed, but that %s keeps.%s%s",
			 advice_allocator_name(ledger), live(process).text,
			 figure_known(ledger->retained_bytes)
				 ? ""
				 : " This is an inference: the pages lie among the allocator's and "
				   "hold no live block, but its structures are not read.");
}

static struct phrase pinned_is(const struct process *process)
{
	const struct ledger *ledger = process->ledger;
	const struct site *site = NULL;

	if (ledger->pins->len && process->sites)
		site = sites_find(process->sites,
				  g_array_index(ledger->pins, struct ledger_pin, 0).stack_id);
	return phrase_of("free space in pages that a few live blocks keep resident%s%s.%s%s",
			 site ? ", above all those from " : "", site ? phrase_site(site).text : "",
			 live(process).text,
			 figure_known(ledger->pinned_bytes)
				 ? ""
				 : " This is an inference: the allocator's size classes are not "
				   "read.");
}

static struct phrase cached_is(const struct process *process)
{
	return phrase_of("freed blocks that %s keeps in the caches of %s.",
			 advice_allocator_name(process->ledger),
			 process->now.threads > 0
				 ? phrase_count(process->now.threads, "thread").text
				 : "its threads");
}

static struct phrase huge_is(const struct process *process)
{
	return phrase_of(
		"resident only because transparent huge pages round up what the program "
		"writes. This is estimated from the pages of zeros in its %s of huge pages.",
		units_bytes(process->ledger->huge_page_bytes).text);
}

static struct phrase lazy_is(const struct process *process)
{
	(void)process;
	return phrase_of("memory that was given back with MADV_FREE. It is no leak: the kernel "
			 "takes it as soon as memory is short.");
}

static const struct idle_kind {
	enum part part;
	enum finding_cause cause;
	enum verdict_kind verdict;
	enum finding_bound bound;
	struct phrase (*is)(const struct process *process);
} kinds[] = {
	{ PART_RETAINED, FINDING_RETENTION, VERDICT_RETENTION, BOUND_UNKNOWN, retained_is },
	{ PART_PINNED, FINDING_FRAGMENTATION, VERDICT_FRAGMENTATION, BOUND_UNKNOWN, pinned_is },
	{ PART_CACHED, FINDING_THREAD_CACHES, VERDICT_RETENTION, BOUND_EXISTS, cached_is },
	{ PART_HUGE, FINDING_HUGE_PAGES, VERDICT_RETENTION, BOUND_UNKNOWN, huge_is },
	{ PART_LAZY, FINDING_LAZY_FREE, VERDICT_STEADY, BOUND_EXISTS, lazy_is },
};

/* Free space that a cycle keeps using is not idle. */
static int64_t idle_bytes(const struct evidence *evidence, enum part part)
{
	bool is_reused = part == PART_RETAINED || part == PART_PINNED;

	return MAX(0,
		   evidence_part_bytes(evidence, part) - (is_reused ? evidence->reused_bytes : 0));
}

static bool is_large(const struct evidence *evidence, enum part part)
{
	double rss = (double)evidence->rss_bytes, all = 0;
	int64_t bytes = idle_bytes(evidence, part);

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		all += kinds[i].part == PART_LAZY ? 0 : (double)idle_bytes(evidence, kinds[i].part);
	return evidence_is_large(evidence, bytes) ||
	       (bytes >= LARGE_BYTES && all >= JOINT_SHARE * rss &&
		(double)bytes >= LEAST_JOINT_SHARE * rss);
}

static void add_kind(const struct evidence *evidence, const struct idle_kind *kind,
		     GArray *findings)
{
	struct growth growth = evidence->parts[kind->part];
	int64_t bytes = evidence->census->parts[kind->part];
	struct finding finding = finding_of_size(kind->cause, kind->verdict, bytes);
	g_autofree char *remedy =
		kind->cause == FINDING_FRAGMENTATION && interpreter_of(evidence->process, NULL)
			? g_strdup(REMEDY_FOR_SCRIPTS)
			: advice_on_idle(evidence->process, kind->cause, bytes);

	if (growth.bytes) {
		finding = finding_of_growth(kind->cause, kind->verdict, bytes, growth);
		finding.bound = kind->bound;
	}
	findings_add(findings, finding, remedy, "%s is %s%s", phrase_share(evidence, bytes).text,
		     kind->is(evidence->process).text,
		     growth.bytes ? phrase_of(" The idle part %s.",
					      phrase_grew(growth, FIGURE_ABSENT).text)
					    .text
				  : "");
}

void rule_idle(const struct evidence *evidence, GArray *findings)
{
	for (size_t i = 0; evidence->census && i < G_N_ELEMENTS(kinds); i++) {
		if (evidence->parts[kinds[i].part].bytes || is_large(evidence, kinds[i].part))
			add_kind(evidence, &kinds[i], findings);
	}
}
