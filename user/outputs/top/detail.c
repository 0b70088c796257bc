#include "outputs/top/detail.h"

#include "base/text.h"
#include "base/units.h"
#include "outputs/ledger/ledger_text.h"
#include "outputs/terminal/answer.h"
#include "outputs/terminal/panel.h"
#include "outputs/top/chart.h"

enum { MAX_CHART_ROWS = 10, LISTED_SITES = 20, STACK_FRAMES = 12 };

static void start_section(GString *out)
{
	if (out->len && !g_str_has_suffix(out->str, "\n\n"))
		g_string_append_c(out, '\n');
}

static void append_ledger(GString *out, const struct process *process, int columns)
{
	g_autofree char *remedy = g_strdup_printf(
		"none without the shim. 'accountd --pid %d' reads the heap from outside.",
		process->pid);

	if (process->ledger)
		ledger_text_full(out, process, columns);
	else if (process->state == PROCESS_RUNNING && process->plan.ledger == SOURCE_SHIM)
		text_wrap(out, "Ledger: ", "the census is under way.", columns);
	else if (process->state == PROCESS_RUNNING && process->plan.ledger == SOURCE_PROC)
		text_wrap(out, "Ledger: ", remedy, columns);
}

static void append_sites(GString *out, const struct process *process,
			 const struct top_detail *detail, int columns)
{
	if (!process->sites)
		return;
	g_string_append_printf(out, "Call sites%s, by %s\n",
			       process->sites->since_attach ? " since attach" : "",
			       sites_order_name(detail->sites_order));
	if (!sites_write_table(out, process->sites, detail->sites_order, LISTED_SITES, columns))
		g_string_append(out, "  none sampled\n");
	if (!process->sites->sample_bytes && sites_have_mappings(process->sites))
		g_string_append(out, "  " SITES_NO_HEAP "\n");
	sites_write_stacks(out, process->sites, detail->whole_stacks);
	for (guint i = MIN(detail->whole_stacks, LISTED_SITES);
	     detail->stacks && i < MIN(process->sites->list->len, LISTED_SITES); i++) {
		const struct site *site = &g_array_index(process->sites->list, struct site, i);

		g_string_append_printf(out, "\nStack with %s live\n", site_live_text(site).text);
		site_write_stack(out, site, "  ", STACK_FRAMES);
	}
}

void top_detail_append(GString *out, const struct process *process, const struct top_detail *detail,
		       int columns, int lines)
{
	answer_append(out, answer_of(process), ANSWER_WHOLE, columns);
	answer_append_warnings(out, process, columns);
	start_section(out);
	top_chart_append(out, process, columns, MIN(lines / 4, MAX_CHART_ROWS));
	start_section(out);
	panel_append_figures(out, process, columns, true);
	if (process->cmdline)
		text_wrap(out, "  title   ", process->cmdline, columns);
	if (process->cgroup)
		text_wrap(out, "  cgroup  ", process->cgroup, columns);
	start_section(out);
	append_ledger(out, process, columns);
	start_section(out);
	append_sites(out, process, detail, columns);
}
