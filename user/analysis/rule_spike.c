/* A peak far above the usual level. The kernel's high-water mark catches even the briefest. */
#include <signal.h>

#include "analysis/rules.h"

enum { LEAST_EXCESS_BYTES = 32 * MIB };

/* A sawtooth peaks at twice its mean, and is no spike. */
static const double OVER_USUAL = 2.5;

static int by_value(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

static int64_t median_of(const struct series *history)
{
	g_autofree int64_t *lows = g_new0(int64_t, history->count + 1);

	for (size_t i = 0; i < history->count; i++)
		lows[i] = history->points[i].low;
	qsort(lows, history->count, sizeof(*lows), by_value);
	return lows[history->count / 2];
}

static struct phrase moment(const struct evidence *evidence, bool at_end)
{
	const struct process *process = evidence->process;
	const struct dossier *dossier = evidence->dossier;
	double peak_s = at_end ? process->now.time_s : dossier->peak_s;

	if (peak_s == dossier->first_s && !process->plan.from_birth)
		return phrase_of("at some time before accountd began to watch");
	return phrase_of("%s after %s", units_seconds(peak_s - process->first_seen_s).text,
			 process->plan.from_birth ? "it started" : "accountd began to watch");
}

static void add_spike(const struct evidence *evidence, int64_t peak, int64_t usual, bool at_end,
		      GArray *findings)
{
	const struct process *process = evidence->process;
	const struct site *site = sites_cause_of_peak(process->peak_sites, process->sites);
	struct phrase why = { "" }, advice = phrase_shim_advice(process, "To see which code it is");
	struct finding finding = finding_of_size(FINDING_SPIKE, VERDICT_UNKNOWN, peak);

	if (site && site->live_bytes < (peak - usual) / 4)
		site = NULL;
	if (site)
		why = phrase_of(" Then %s held %s.", phrase_site(site).text,
				site_live_text(site).text);
	else if (plan_judges_balance(&process->plan) && process->plan.from_birth &&
		 process->now.peak_balance_bytes < (peak - usual) / 4)
		why = phrase_of(" That was outside the heap, which never held more than %s.",
				units_bytes(process->now.peak_balance_bytes).text);
	findings_add(findings, finding,
		     phrase_of("Have %s work in smaller pieces, or set the memory limit above "
			       "%s.%s%s",
			       site ? phrase_site(site).text : "the program",
			       units_bytes(peak).text, site || !advice.text[0] ? "" : " ",
			       site ? "" : advice.text)
			     .text,
		     "Memory spiked to %s, %.0f times its usual %s, %s.%s", units_bytes(peak).text,
		     (double)peak / (double)MAX(usual, 1), units_bytes(usual).text,
		     moment(evidence, at_end).text, why.text);
}

void rule_spike(const struct evidence *evidence, GArray *findings)
{
	const struct process *process = evidence->process;
	const struct dossier *dossier = evidence->dossier;
	const struct finding *first = (const struct finding *)findings->data;
	bool was_killed = process->state == PROCESS_KILLED && process->end_code == SIGKILL;
	bool grows = findings->len && first->growth_bytes_per_s > 0;
	figure peak = process->now.peak_rss_bytes;

	/* A kill can come before any reading has seen the memory that led to it. */
	if (was_killed && process->now.peak_balance_bytes > peak &&
	    process->now.balance_bytes > 2 * series_swing(&process->balance_history, 0).high)
		peak = process->now.peak_balance_bytes;
	if (!dossier_suffices(dossier, process) ||
	    (double)peak < OVER_USUAL * dossier->rss_sum / dossier->readings)
		return;

	int64_t usual = median_of(&process->rss_history);
	bool is_over = process->now.rss_bytes < peak / 2;

	if ((is_over || (was_killed && !grows)) && peak - usual >= LEAST_EXCESS_BYTES &&
	    (double)peak >= OVER_USUAL * (double)usual)
		add_spike(evidence, peak, usual,
			  (double)peak > 1.1 * (double)dossier->peak_rss_bytes, findings);
}
