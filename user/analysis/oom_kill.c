#include "analysis/oom_kill.h"

#include "analysis/rules.h"
#include "base/units.h"

/* "; load had asked for 300 MiB", if one site held a real part of the memory. */
static void append_site(GString *text, const struct process *process, figure limit_bytes)
{
	const struct site *site = NULL;

	for (guint i = 0; !site && process->sites && i < process->sites->list->len; i++) {
		site = &g_array_index(process->sites->list, struct site, i);
		site = site->kind == SITE_FAILED || site->kind == SITE_OTHER ? NULL : site;
	}
	if (!site || !site->frames->len ||
	    site->live_bytes < MAX(limit_bytes, process->now.rss_bytes) / 5)
		return;

	const struct frame *frame = &g_array_index(site->frames, struct frame, site_caller(site));
	g_autofree char *name = frame_name(frame);
	g_autofree char *file = frame->file ? g_path_get_basename(frame->file) : NULL;

	g_string_append_printf(text, "; %s had asked for %s%s", name,
			       site->error_bytes > site->live_bytes / 100 ? "about " : "",
			       units_bytes(site->live_bytes).text);
	if (file)
		g_string_append_printf(text, " (%s:%d)", file, frame->line);
}

static void append_context(GString *text, const struct oom_kill *kill)
{
	const struct charge *before = &kill->before;

	if (figure_known(kill->limit_bytes))
		g_string_append_printf(text, " That is the limit of the cgroup %s.", kill->cgroup);
	if (figure_known(before->charged_bytes)) {
		g_autofree char *rows = charge_describe_rows(before);

		g_string_append_printf(text,
				       " At the last reading the cgroup was charged %s, with %s.",
				       units_bytes(before->charged_bytes).text, rows);
	}
}

/* Filling such a block looks like growth, but ends with the block. */
static bool has_block_past_limit(const struct process *process, figure limit_bytes)
{
	const struct ledger *ledger = process ? process->ledger : NULL;

	return ledger && figure_known(limit_bytes) && ledger->largest_block_bytes >= limit_bytes &&
	       ledger->largest_block_resident_bytes > limit_bytes / 10 &&
	       ledger->largest_block_growths <= 0;
}

static const char *remedy_of(const GArray *findings, const struct oom_kill *kill,
			     const struct process *process)
{
	if (has_block_past_limit(process, kill->limit_bytes))
		return "It was filling one block that is larger than the limit. Have the program "
		       "take less at once, in smaller parts, or raise the limit.";
	for (guint i = 0; i < findings->len; i++) {
		const struct finding *finding = &g_array_index(findings, struct finding, i);

		if (finding->growth_bytes_per_s > 0 && finding->verdict != VERDICT_STEADY &&
		    finding->bound != BOUND_EXISTS)
			return "Stop the growth that led there. More memory would only delay the "
			       "kill.";
	}
	if (kill->larger_pid)
		return "Look at the larger process first. A cgroup with memory.oom.group set loses "
		       "all its processes at once.";
	if (figure_known(kill->before.time_to_limit_s))
		return "The cgroup's memory grew until the kill. Find and stop that growth before "
		       "you raise the limit.";
	return figure_known(kill->limit_bytes)
		       ? "Raise the limit, or have the program take less at once, in smaller parts."
		       : "See what else uses the memory, with 'accountd top'. The kernel's log "
			 "(dmesg) lists every process at the kill.";
}

static void add_kill(GArray *findings, const struct oom_kill *kill, const struct process *process)
{
	bool at_limit = figure_known(kill->limit_bytes);
	g_autoptr(GString) text =
		g_string_new(process ? "OOM-killed " : "An unidentified process was OOM-killed ");

	if (at_limit)
		g_string_append_printf(text, "at %s", units_bytes(kill->limit_bytes).text);
	else
		g_string_append(text, "as the host, or a cgroup that cannot be seen from here, ran "
				      "out of memory");
	if (kill->larger_pid)
		g_string_append_printf(text, ", together with the larger process %d",
				       kill->larger_pid);
	else if (process)
		append_site(text, process, kill->limit_bytes);
	g_string_append_c(text, '.');
	append_context(text, kill);
	findings_add(findings,
		     (struct finding){ FINDING_OOM_KILL, VERDICT_UNKNOWN, kill->limit_bytes,
				       .growth_bytes_per_s = FIGURE_ABSENT },
		     remedy_of(findings, kill, process), "%s", text->str);
}

void rule_oom_kill(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;

	if (process->oom_kill && !findings_find(findings, FINDING_OOM_KILL))
		add_kill(findings, process->oom_kill, process);
}

void oom_kill_of_stranger(GArray *findings, const struct oom_kill *kill)
{
	add_kill(findings, kill, NULL);
}
