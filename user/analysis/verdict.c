/*
 * Applies the rules, as docs/reference/verdict.md states them, and gives the verdict of the most
 * important finding. With no finding it is steady, if there has been time to see that.
 */
#include "analysis/rules.h"
#include "analysis/steady.h"
#include "model/source.h"

/* Rules about the present. A process that ends keeps what they last found. */
static rule *const present_rules[] = {
	rule_heap,
	rule_idle,
	rule_runtime,
	rule_stacks,
	rule_files,
	rule_shared,
	rule_mmap,
	rule_open_files,
	rule_sockets,
	rule_closed_files,
	rule_kernel_objects,
	rule_copy_on_write,
	rule_page_tables,
	rule_rss,
	rule_swap,
	/* This one comes last, for what the others left. */
	rule_unexplained,
	NULL,
};

/* Rules about events. They run from the first reading on, and once more after the end. */
static rule *const event_rules[] = { rule_spike, rule_oom_kill, NULL };

static const double HOLD_S = 1, JUDGE_EVERY_S = 0.2, HOST_JUDGE_EVERY_S = 5;

struct judge {
	struct dossier dossier;
	double due_s;
	double grew_s[FINDING_CAUSES]; /* when each was last found to grow */
	struct verdict *otherwise;     /* if there is no finding; NULL until the dossier suffices */
	int64_t moved_bytes;	       /* and no finding says why */
};

static struct phrase peaks(const struct process *process)
{
	const struct site *site = sites_cause_of_peak(process->peak_sites, NULL);

	if (process->now.peak_balance_bytes < MIB)
		return phrase_of("%s", "");
	return phrase_of(" Its heap peaked at %s%s%s%s.",
			 process_peak_error_bytes(process) ? "about " : "",
			 units_bytes(process->now.peak_balance_bytes).text,
			 site ? ", with the most from " : "", site ? phrase_site(site).text : "");
}

static struct verdict verdict_without_findings(const struct judge *judge,
					       const struct process *process)
{
	if (judge->otherwise && !judge->moved_bytes)
		return *judge->otherwise;
	if (process_is_dead(process) && judge->otherwise)
		return verdict_of(VERDICT_UNKNOWN,
				  phrase_of("It ended just after its memory had moved by %s, too "
					    "soon to tell a trend.%s",
					    units_bytes(judge->moved_bytes).text,
					    peaks(process).text),
				  "");
	if (process_is_dead(process))
		return verdict_of(VERDICT_UNKNOWN,
				  phrase_of("It ended too soon to tell a trend, which takes four "
					    "readings over %.0f s or more.%s",
					    VERDICT_MIN_SPAN_S, peaks(process).text),
				  "");
	if (judge->otherwise)
		return verdict_of(VERDICT_UNKNOWN,
				  phrase_of("Memory has just moved by %s, too lately to tell a "
					    "trend.",
					    units_bytes(judge->moved_bytes).text),
				  "Watch for a few seconds more.");
	return verdict_of(VERDICT_UNKNOWN,
			  phrase_of("A verdict needs four readings, over %.0f s or more.",
				    VERDICT_MIN_SPAN_S),
			  "");
}

static void apply(rule *const *rules, const struct evidence *evidence, GArray *findings)
{
	for (; *rules; rules++)
		(*rules)(evidence, findings);
}

static void drop_cause(GArray *findings, enum finding_cause cause)
{
	for (guint i = findings->len; i-- > 0;) {
		if (g_array_index(findings, struct finding, i).cause == cause)
			g_array_remove_index(findings, i);
	}
}

/* Whether a later ledger has found far more of the same. */
static bool is_outdated(const struct finding *old, const GArray *findings)
{
	const struct finding *fresh = findings_find(findings, old->cause);

	return fresh && fresh->verdict == old->verdict &&
	       (double)fresh->bytes > 1.1 * (double)MAX(old->bytes, 0);
}

static void note_fall(struct finding *finding)
{
	static const char FELL[] = " Memory has been freed since that was found.";

	if (!g_str_has_suffix(finding->message, FELL) &&
	    strlen(finding->message) + sizeof(FELL) <= sizeof(finding->message))
		g_strlcat(finding->message, FELL, sizeof(finding->message));
}

/*
 * Growth stands for a moment, and while memory falls, so that freeing everything at exit does not
 * hide it. Returns whether anything grows.
 */
static bool hold_growth(struct judge *judge, const struct evidence *evidence, const GArray *before,
			GArray *findings)
{
	double now_s = evidence->process->now.time_s;
	bool grows = false;

	for (guint i = 0; i < findings->len; i++) {
		const struct finding *finding = &g_array_index(findings, struct finding, i);

		if (finding->growth_bytes_per_s > 0) {
			/* What was said before the fall is the better account. */
			if (!evidence->is_falling)
				judge->grew_s[finding->cause] = now_s;
			grows = true;
		}
	}
	for (guint i = 0; i < before->len; i++) {
		const struct finding *old = &g_array_index(before, struct finding, i);
		double age_s = now_s - judge->grew_s[old->cause];

		if (old->growth_bytes_per_s > 0 && old->verdict != VERDICT_UNKNOWN && age_s > 0 &&
		    old == findings_find(before, old->cause) && !is_outdated(old, findings) &&
		    (age_s <= HOLD_S || evidence->is_falling)) {
			drop_cause(findings, old->cause);
			g_array_append_val(findings, *old);
			if (evidence->is_falling)
				note_fall(&g_array_index(findings, struct finding,
							 findings->len - 1));
			grows = true;
		}
	}
	return grows;
}

static void judge_present(struct judge *judge, struct process *process)
{
	if (!dossier_suffices(&judge->dossier, process))
		return;

	struct evidence evidence = evidence_gather(&judge->dossier, process);
	g_autoptr(GArray) before = process->findings;

	process->findings = findings_new();
	apply(present_rules, &evidence, process->findings);
	judge->moved_bytes =
		hold_growth(judge, &evidence, before, process->findings) ? 0 : evidence.moved_bytes;
	/* While memory moves, nothing has earned the word "steady". */
	bool moves = judge->moved_bytes || steady_is_unearned(&evidence, process->findings);

	for (guint i = process->findings->len; moves && i-- > 0;) {
		if (g_array_index(process->findings, struct finding, i).verdict == VERDICT_STEADY)
			g_array_remove_index(process->findings, i);
	}
	if (!judge->otherwise)
		judge->otherwise = g_new0(struct verdict, 1);
	if (!process->findings->len)
		*judge->otherwise = verdict_of_steady(&evidence);
	findings_sort(process->findings);
}

static void give_verdict(const struct judge *judge, struct process *process)
{
	const struct evidence evidence = { .process = process, .dossier = &judge->dossier };
	GArray *findings = process->findings;

	drop_cause(findings, FINDING_SPIKE);
	drop_cause(findings, FINDING_OOM_KILL);
	if (process_is_dead(process))
		findings_retire_pid(findings, process->pid);
	process->verdict = verdict_without_findings(judge, process);
	apply(event_rules, &evidence, findings);
	for (guint i = 0; i < findings->len; i++) {
		if (finding_is_event(&g_array_index(findings, struct finding, i)))
			g_array_index(findings, struct finding, i).verdict = process->verdict.kind;
	}
	findings_sort(findings);
	if (findings->len)
		process->verdict = finding_to_verdict(&g_array_index(findings, struct finding, 0));
}

static void *verdict_open(struct process *process, const struct settings *settings)
{
	struct judge *judge = g_new0(struct judge, 1);

	(void)settings;
	dossier_init(&judge->dossier, process);
	g_array_set_size(process->findings, 0);
	process->verdict = verdict_without_findings(judge, process);
	return judge;
}

static void verdict_read(void *state, struct process *process)
{
	struct judge *judge = state;
	bool on_host = process->plan.attention == ATTENTION_GLANCE;
	double now_s = process->now.time_s;

	dossier_note_reading(&judge->dossier, process);
	if (!dossier_note_ledger(&judge->dossier, process) && now_s < judge->due_s)
		return;
	judge_present(judge, process);
	give_verdict(judge, process);
	if (judge->otherwise)
		judge->due_s = now_s + (on_host ? HOST_JUDGE_EVERY_S : JUDGE_EVERY_S);
}

/* A process that ended keeps the findings of its life; one that goes on may have a new census. */
static bool verdict_finish(void *state, struct process *process)
{
	struct judge *judge = state;

	if (process->state == PROCESS_LEFT && dossier_note_ledger(&judge->dossier, process))
		judge_present(judge, process);
	give_verdict(judge, process);
	return true;
}

static void verdict_close(void *state)
{
	struct judge *judge = state;

	dossier_clear(&judge->dossier);
	g_free(judge->otherwise);
	g_free(judge);
}

const struct source analysis_verdict = {
	.open = verdict_open,
	.read = verdict_read,
	.finish = verdict_finish,
	.close = verdict_close,
};
