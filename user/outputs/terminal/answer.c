#include "outputs/terminal/answer.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum { COMPACT_OTHERS = 3 };

static const struct finding *finding_at(const struct process *process, guint index)
{
	return &g_array_index(process->findings, struct finding, index);
}

/* The finding that the verdict repeats, or NULL if the verdict has a sentence of its own. */
static const struct finding *leading_finding(const struct process *process)
{
	return process->findings->len && g_str_equal(finding_at(process, 0)->message,
						     process->verdict.finding)
		       ? finding_at(process, 0)
		       : NULL;
}

const char *answer_problem(const struct process *process)
{
	enum verdict_kind kind = process->verdict.kind;

	if (kind != VERDICT_UNKNOWN && kind != VERDICT_STEADY)
		return verdict_names[kind];
	for (guint i = 0; i < process->findings->len; i++) {
		if (finding_is_event(finding_at(process, i)))
			return finding_cause_names[finding_at(process, i)->cause];
	}
	return NULL;
}

/* "non-heap-growth (open-files)". A kill or a spike comes before the verdict on the rest. */
static char *verdict_words(const struct process *process)
{
	const struct finding *lead = leading_finding(process);
	const char *verdict = verdict_names[process->verdict.kind];
	const char *cause = lead ? finding_cause_names[lead->cause] : verdict;

	if (g_str_equal(cause, verdict) || lead->cause == FINDING_UNEXPLAINED)
		return g_strdup(verdict);
	if (!finding_is_event(lead))
		return g_strdup_printf("%s (%s)", verdict, cause);
	if (process->verdict.kind == VERDICT_UNKNOWN)
		return g_strdup(cause);
	return g_strdup_printf("%s, %s %s", cause,
			       process->verdict.kind == VERDICT_STEADY ? "otherwise" : "with",
			       verdict);
}

static const char *verdict_message(const struct process *process)
{
	if (process->verdict.finding[0] || process->verdict.kind != VERDICT_UNKNOWN)
		return process->verdict.finding;
	return process_is_dead(process) ? "It ended before enough was measured to judge it."
					: "Too little has been measured to judge it.";
}

static char *statement(const char *words, const char *message, bool first_sentence)
{
	const char *stop = first_sentence ? strstr(message, ". ") : NULL;

	return g_strdup_printf("%s. %.*s", words, stop ? (int)(stop + 1 - message) : -1, message);
}

static char *verdict_statement(const struct process *process, bool first_sentence)
{
	g_autofree char *words = verdict_words(process);

	return statement(words, verdict_message(process), first_sentence);
}

char *answer_headline(const struct process *process)
{
	g_autofree char *verdict = verdict_statement(process, true);

	return g_strdup_printf("%s (pid %d): %s", process->comm, process->pid, verdict);
}

static void append_message(GString *out, const char *label, const struct finding *finding,
			   bool first_sentence, int columns)
{
	g_autofree char *text =
		statement(finding_cause_names[finding->cause], finding->message, first_sentence);

	text_wrap(out, label, text, columns);
}

void answer_append_finding(GString *out, const char *label, const struct finding *finding,
			   int columns)
{
	append_message(out, label, finding, false, columns);
	text_wrap(out, "Remedy:  ", finding->remedy, columns);
}

static void append_causes(GString *out, const struct process *process, guint first, int columns)
{
	g_autoptr(GString) causes = g_string_new(NULL);

	for (guint i = first; i < process->findings->len; i++)
		g_string_append_printf(causes, "%s%s", causes->len ? ", " : "",
				       finding_cause_names[finding_at(process, i)->cause]);
	text_wrap(out, "Also:    ", causes->str, columns);
}

void answer_append(GString *out, const struct process *process, enum answer_size size, int columns)
{
	g_autofree char *verdict = verdict_statement(process, size == ANSWER_BRIEF);
	guint next = leading_finding(process) ? 1 : 0, count = process->findings->len;

	text_wrap(out, "Verdict: ", verdict, columns);
	if (size != ANSWER_BRIEF)
		text_wrap(out, "Remedy:  ", process->verdict.remedy, columns);
	for (; size == ANSWER_WHOLE && next < count; next++)
		answer_append_finding(out, "Also:    ", finding_at(process, next), columns);
	for (int shown = 0; size == ANSWER_COMPACT && next < count && shown < COMPACT_OTHERS;
	     next++, shown++)
		append_message(out, "Also:    ", finding_at(process, next), true, columns);
	append_causes(out, process, next, columns);
}

void answer_append_warnings(GString *out, const struct process *process, int columns)
{
	for (guint i = 0; i < process->warnings->len; i++) {
		const struct warning *warning =
			&g_array_index(process->warnings, struct warning, i);

		text_wrap(out,
			  warning->effect == WARNING_NOTE ? "note: " : "warning: ", warning->text,
			  columns);
	}
	if (process->lost_readings > 0) {
		g_autofree char *text = g_strdup_printf(
			"%s readings were missed while accountd was stopped or held up.",
			units_count(process->lost_readings).text);

		text_wrap(out, "warning: ", text, columns);
	}
}
