/* Memory that the process causes, but that is not in its RSS. */
#include <string.h>

#include "analysis/rules.h"

/* A page table entry is 1/512 of its page, so dense memory needs far less than this share. */
static const double SPARSE_SHARE = 0.25;

static struct growth growth_of(const struct series *history)
{
	return evidence_growth(history, MIN_GROWTH_BYTES, 0.01);
}

/* False if the figure is neither growing nor large. Else the phrase says which, as a predicate. */
static bool judge(const struct evidence *evidence, struct growth growth, struct finding *finding,
		  struct phrase *size)
{
	if (!figure_known(finding->bytes))
		return false;
	if (growth.bytes) {
		*finding = finding_of_growth(finding->cause, VERDICT_NON_HEAP_GROWTH,
					     finding->bytes, growth);
		*size = phrase_grew(growth, finding->bytes);
		return true;
	}
	*size = phrase_of("hold %s", units_bytes(finding->bytes).text);
	return evidence_is_large(evidence, finding->bytes);
}

static const struct descriptor_group *largest_group(const struct process *process, bool of_files)
{
	for (guint i = 0; i < process->descriptors->len; i++) {
		const struct descriptor_group *group =
			&g_array_index(process->descriptors, struct descriptor_group, i);

		if (descriptor_is_file(group->kind) == of_files)
			return group;
	}
	return NULL;
}

void rule_open_files(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	const struct descriptor_group *group = largest_group(process, true);
	struct finding finding =
		finding_of_size(FINDING_OPEN_FILES, VERDICT_STEADY, process->now.open_file_bytes);
	const char *remedy = "Close each descriptor when it is done with: unmapping a file does "
			     "not free it.";
	struct phrase size;

	if (!group || !judge(evidence, growth_of(&process->open_file_history), &finding, &size))
		return;
	if (group->kind == DESCRIPTOR_MEMFD &&
	    g_str_equal(group->name, strchr(LEDGER_ZGC_FILE, ':') + 1)) {
		finding.cause = FINDING_RUNTIME_HEAP;
		finding.bound = BOUND_EXISTS;
		findings_add(findings, finding,
			     "Lower -Xms, -Xmx or -XX:SoftMaxHeapSize if that is too much.",
			     "Pages that ZGC has committed for the Java heap, but not yet used, "
			     "%s, outside RSS. They are bounded by -Xmx.",
			     size.text);
		return;
	}
	if (group->kind == DESCRIPTOR_TMPFS)
		remedy = "Delete or truncate the files, or keep them on a disk: a file on tmpfs is "
			 "memory, also after it is closed.";
	else if (group->count == 1)
		remedy = "Close that descriptor, or truncate its file.";
	findings_add(findings, finding, remedy,
		     "Open files that live in memory %s, outside RSS. %s is behind %s of the %s "
		     "'%s'.",
		     size.text, units_bytes(group->bytes).text,
		     phrase_count(group->count, "descriptor").text,
		     group->kind == DESCRIPTOR_MEMFD   ? "memfd"
		     : group->kind == DESCRIPTOR_TMPFS ? "tmpfs file"
						       : "deleted tmpfs file",
		     group->name);
}

void rule_sockets(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	const struct descriptor_group *group = largest_group(process, false);
	struct finding finding =
		finding_of_size(FINDING_SOCKET_BUFFERS, VERDICT_STEADY, process->now.socket_bytes);
	struct phrase size;

	if (!group || !judge(evidence, growth_of(&process->socket_history), &finding, &size))
		return;

	bool is_unread = g_str_equal(group->name, DESCRIPTORS_UNREAD);

	findings_add(findings, finding,
		     is_unread ? "Read those sockets, or close them."
			       : "Close the connections whose peers do not read, or lower "
				 "SO_SNDBUF on them.",
		     "Socket buffers %s, outside RSS. %s is queued in %s (%s), %s.", size.text,
		     units_bytes(group->bytes).text, phrase_count(group->count, "socket").text,
		     descriptor_kinds[group->kind],
		     is_unread ? "where this process has not read it"
			       : "where the peer has not taken it");
}

/* The growth of other memory, which brings page tables with it even if it is no trend. */
static double mapped_rate(const struct evidence *evidence, const GArray *findings, double span_s)
{
	const struct finding *files = findings_find(findings, FINDING_MAPPED_FILES);
	struct swing memory = series_swing(&evidence->dossier->memory, span_s);

	return MAX(evidence->memory.bytes_per_s,
		   ((double)memory.last - (double)memory.first) / span_s) +
	       (files ? (double)figure_or_zero(files->growth_bytes_per_s) : 0);
}

void rule_page_tables(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	struct finding finding =
		finding_of_size(FINDING_PAGE_TABLES, VERDICT_STEADY, process->now.page_table_bytes);
	struct growth growth = growth_of(&process->page_table_history);
	struct phrase size;

	if (!judge(evidence, growth, &finding, &size) ||
	    (finding.growth_bytes_per_s &&
	     (double)finding.growth_bytes_per_s <
		     SPARSE_SHARE * mapped_rate(evidence, findings, growth.span_s)))
		return;
	findings_add(findings, finding,
		     "Reuse addresses, or munmap the ranges that are done with: MADV_DONTNEED can "
		     "leave their page tables behind.",
		     "The kernel's page tables for it %s, outside its RSS of %s. It touches pages "
		     "that lie far apart.",
		     size.text, units_bytes(process->now.rss_bytes).text);
}

/* Unknown unless the ledgers saw enough of the growth to tell where it went. */
static enum verdict_kind verdict_on_swapped(const struct evidence *evidence, struct growth growth)
{
	const struct census *now = evidence->census;

	if (!now || !figure_known(evidence->process->ledger->heap_swapped_bytes))
		return VERDICT_UNKNOWN;

	const struct census *then = censuses_at(evidence->dossier->censuses, growth.from_s);
	int64_t rise = now->parts[PART_SWAPPED] - then->parts[PART_SWAPPED];
	int64_t rest = now->parts[PART_SWAPPED] - now->heap_swapped_bytes;

	if (rise >= MIN_GROWTH_BYTES / 2)
		return now->heap_swapped_bytes - then->heap_swapped_bytes > rise / 2
			       ? VERDICT_HEAP_GROWTH
			       : VERDICT_NON_HEAP_GROWTH;
	/* One ledger will do, if one side has too little in swap to hold what had grown by then. */
	rise = (int64_t)(growth.bytes_per_s * (now->time_s - growth.from_s));
	if (rise < MIN_GROWTH_BYTES / 2 ||
	    (rest < rise / 2) == (now->heap_swapped_bytes < rise / 2))
		return VERDICT_UNKNOWN;
	return rest < rise / 2 ? VERDICT_HEAP_GROWTH : VERDICT_NON_HEAP_GROWTH;
}

/* Swap grows at no cost while memory is only paged out, so it counts as far as the total grows. */
static void add_growth_into_swap(const struct evidence *evidence, struct growth growth,
				 GArray *findings)
{
	const struct finding *heap = findings_find(findings, FINDING_HEAP_GROWTH);
	struct finding finding = finding_of_growth(FINDING_SWAP, VERDICT_UNKNOWN,
						   evidence->process->now.swap_bytes, growth);
	const char *which = "", *remedy = "Watch this process with 'accountd --pid', which looks "
					  "into its memory.";

	finding.growth_bytes_per_s =
		MIN(finding.growth_bytes_per_s, (figure)evidence->memory.bytes_per_s);
	if (heap && (double)heap->growth_bytes_per_s > evidence->memory.bytes_per_s / 2) {
		/* The heap's finding has the call site, so it stays first. */
		finding.growth_bytes_per_s =
			MIN(finding.growth_bytes_per_s, heap->growth_bytes_per_s);
		finding.verdict = VERDICT_HEAP_GROWTH;
	} else {
		finding.verdict = verdict_on_swapped(evidence, growth);
	}
	if (finding.verdict != VERDICT_UNKNOWN)
		which = finding.verdict == VERDICT_HEAP_GROWTH ? " It is the heap."
							       : " It lies outside the heap.";
	if (evidence->process->plan.attention != ATTENTION_GLANCE)
		remedy = "Treat it as a leak, and free or unmap what is no longer used. More swap "
			 "only delays the end.";
	findings_add(findings, finding, remedy,
		     "Memory keeps growing into swap, where RSS does not show it: swap %s.%s",
		     phrase_grew(growth, finding.bytes).text, which);
}

void rule_swap(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	struct growth growth = growth_of(&process->swap_history);
	figure bytes = process->now.swap_bytes;

	if (growth.bytes && evidence->memory.bytes)
		add_growth_into_swap(evidence, growth, findings);
	else if (evidence_is_large(evidence, bytes))
		findings_add(findings, finding_of_size(FINDING_SWAP, VERDICT_STEADY, bytes), "",
			     "%s of its memory is in swap, beside an RSS of %s.",
			     units_bytes(bytes).text, units_bytes(process->now.rss_bytes).text);
}
