#include "model/finding.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

const char *const finding_cause_names[] = {
	[FINDING_UNEXPLAINED] = "unexplained",	   [FINDING_HEAP_GROWTH] = "heap-growth",
	[FINDING_RETENTION] = "retention",	   [FINDING_THREAD_CACHES] = "thread-caches",
	[FINDING_FRAGMENTATION] = "fragmentation", [FINDING_RUNTIME_HEAP] = "runtime-heap",
	[FINDING_MMAP_GROWTH] = "mmap-growth",	   [FINDING_THREAD_STACKS] = "thread-stacks",
	[FINDING_MAPPED_FILES] = "mapped-files",   [FINDING_SHARED_MEMORY] = "shared-memory",
	[FINDING_OPEN_FILES] = "open-files",	   [FINDING_SOCKET_BUFFERS] = "socket-buffers",
	[FINDING_PAGE_TABLES] = "page-tables",	   [FINDING_SWAP] = "swap",
	[FINDING_COPY_ON_WRITE] = "copy-on-write", [FINDING_KERNEL_MEMORY] = "kernel-memory",
	[FINDING_PAGE_CACHE] = "page-cache",	   [FINDING_HUGE_PAGES] = "huge-pages",
	[FINDING_LAZY_FREE] = "lazy-free",	   [FINDING_SPIKE] = "spike",
	[FINDING_OOM_KILL] = "oom-kill",	   [FINDING_CAUSES] = NULL,
};

GArray *findings_new(void)
{
	return g_array_new(FALSE, TRUE, sizeof(struct finding));
}

void findings_add(GArray *findings, struct finding finding, const char *remedy, const char *format,
		  ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *message = g_strdup_vprintf(format, args);
	va_end(args);

	text_copy(finding.message, sizeof(finding.message), message, -1);
	text_copy(finding.remedy, sizeof(finding.remedy), remedy, -1);
	g_array_append_val(findings, finding);
}

enum rank { RANK_KILL, RANK_GROWING, RANK_FILLING, RANK_PROBLEM, RANK_SPIKE, RANK_HARMLESS };

static enum rank rank_of(const struct finding *finding)
{
	if (finding_is_event(finding))
		return finding->cause == FINDING_OOM_KILL ? RANK_KILL : RANK_SPIKE;
	if (finding->verdict == VERDICT_STEADY)
		return RANK_HARMLESS;
	if (finding->growth_bytes_per_s > 0)
		return finding->bound == BOUND_EXISTS ? RANK_FILLING : RANK_GROWING;
	return RANK_PROBLEM;
}

static figure weight_of(const struct finding *finding)
{
	enum rank rank = rank_of(finding);

	return rank == RANK_GROWING || rank == RANK_FILLING
		       ? finding->growth_bytes_per_s - finding->untouched_bytes_per_s
		       : finding->bytes;
}

static int by_importance(const void *a, const void *b)
{
	if (rank_of(a) != rank_of(b))
		return rank_of(a) < rank_of(b) ? -1 : 1;
	return (weight_of(a) < weight_of(b)) - (weight_of(a) > weight_of(b));
}

void findings_sort(GArray *findings)
{
	struct finding *all;
	size_t lead = 0;

	g_array_sort(findings, by_importance);
	all = (struct finding *)findings->data;
	while (lead < findings->len && finding_is_event(&all[lead]))
		lead++;
	for (size_t i = 0; lead < findings->len && i < findings->len; i++) {
		if (finding_is_event(&all[i]))
			all[i].verdict = all[lead].verdict;
	}
}

void findings_retire_pid(GArray *findings, int pid)
{
	static const char OPTION[] = "accountd --pid ";

	for (guint i = 0; i < findings->len; i++) {
		char *remedy = g_array_index(findings, struct finding, i).remedy;
		char *option = strstr(remedy, OPTION), *rest = NULL;

		if (!option || strtol(option + strlen(OPTION), &rest, 10) != pid)
			continue;

		g_autofree char *text = g_strdup_printf(
			"%.*s%sPID%s This process has ended, so give the pid of the next one.",
			(int)(option - remedy), remedy, OPTION, rest);

		g_strlcpy(remedy, text, FINDING_TEXT_BYTES);
	}
}

const struct finding *findings_find(const GArray *findings, enum finding_cause cause)
{
	for (size_t i = 0; i < findings->len; i++) {
		if (g_array_index(findings, struct finding, i).cause == cause)
			return &g_array_index(findings, struct finding, i);
	}
	return NULL;
}

struct verdict finding_to_verdict(const struct finding *finding)
{
	struct verdict verdict = { .kind = finding->verdict };

	g_strlcpy(verdict.finding, finding->message, sizeof(verdict.finding));
	g_strlcpy(verdict.remedy, finding->remedy, sizeof(verdict.remedy));
	return verdict;
}

json_t *finding_to_json(const void *element)
{
	const struct finding *finding = element;

	return json_pack(
		"{ss so so so ss ss?}", "cause", finding_cause_names[finding->cause], "bytes",
		figure_to_json(finding->bytes), "growth_bytes_per_s",
		figure_to_json(finding->growth_bytes_per_s), "bounded",
		finding->bound == BOUND_UNKNOWN ? json_null()
						: json_boolean(finding->bound == BOUND_EXISTS),
		"message", finding->message, "remedy", finding->remedy[0] ? finding->remedy : NULL);
}

json_t *findings_to_json(GArray *findings)
{
	return records_to_json(findings, finding_to_json);
}
