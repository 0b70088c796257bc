#include "outputs/terminal/answer.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum { COMPACT_OTHERS = 3 };

static const struct finding *finding_at(struct answer answer, guint index)
{
	return &g_array_index(answer.findings, struct finding, index);
}

/* The finding that the verdict repeats, or NULL if the verdict has a sentence of its own. */
static const struct finding *leading_finding(struct answer answer)
{
	return answer.findings->len &&
			       g_str_equal(finding_at(answer, 0)->message, answer.verdict->finding)
		       ? finding_at(answer, 0)
		       : NULL;
}

const char *answer_problem(const struct process *process)
{
	struct answer answer = answer_of(process);
	enum verdict_kind kind = process->verdict.kind;

	if (kind != VERDICT_UNKNOWN && kind != VERDICT_STEADY)
		return verdict_names[kind];
	for (guint i = 0; i < process->findings->len; i++) {
		if (finding_is_event(finding_at(answer, i)))
			return finding_cause_names[finding_at(answer, i)->cause];
	}
	return NULL;
}

/* "non-heap-growth (open-files)". A kill or a spike comes before the verdict on the rest. */
static char *verdict_words(struct answer answer)
{
	const struct finding *lead = leading_finding(answer);
	const char *verdict = verdict_names[answer.verdict->kind];
	const char *cause = lead ? finding_cause_names[lead->cause] : verdict;

	if (g_str_equal(cause, verdict) || lead->cause == FINDING_UNEXPLAINED)
		return g_strdup(verdict);
	if (!finding_is_event(lead))
		return g_strdup_printf("%s (%s)", verdict, cause);
	if (answer.verdict->kind == VERDICT_UNKNOWN)
		return g_strdup(cause);
	return g_strdup_printf("%s, %s %s", cause,
			       answer.verdict->kind == VERDICT_STEADY ? "otherwise" : "with",
			       verdict);
}

static const char *verdict_message(struct answer answer)
{
	if (answer.verdict->finding[0] || answer.verdict->kind != VERDICT_UNKNOWN)
		return answer.verdict->finding;
	return answer.ended ? "It ended before enough was measured to judge it."
			    : "Too little has been measured to judge it.";
}

static char *statement(const char *words, const char *message, bool first_sentence)
{
	const char *stop = first_sentence ? strstr(message, ". ") : NULL;

	return g_strdup_printf("%s. %.*s", words, stop ? (int)(stop + 1 - message) : -1, message);
}

static char *verdict_statement(struct answer answer, bool first_sentence)
{
	g_autofree char *words = verdict_words(answer);

	return statement(words, verdict_message(answer), first_sentence);
}

char *answer_headline(const struct process *process)
{
	g_autofree char *verdict = verdict_statement(answer_of(process), true);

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

static void append_causes(GString *out, struct answer answer, guint first, int columns)
{
	g_autoptr(GString) causes = g_string_new(NULL);

	for (guint i = first; i < answer.findings->len; i++)
		g_string_append_printf(causes, "%s%s", causes->len ? ", " : "",
				       finding_cause_names[finding_at(answer, i)->cause]);
	text_wrap(out, "Also:    ", causes->str, columns);
}

void answer_append(GString *out, struct answer answer, enum answer_size size, int columns)
{
	g_autofree char *verdict = verdict_statement(answer, size == ANSWER_BRIEF);
	guint next = leading_finding(answer) ? 1 : 0, count = answer.findings->len;

	text_wrap(out, "Verdict: ", verdict, columns);
	if (size != ANSWER_BRIEF)
		text_wrap(out, "Remedy:  ", answer.verdict->remedy, columns);
	for (; size == ANSWER_WHOLE && next < count; next++)
		answer_append_finding(out, "Also:    ", finding_at(answer, next), columns);
	for (int shown = 0; size == ANSWER_COMPACT && next < count && shown < COMPACT_OTHERS;
	     next++, shown++)
		append_message(out, "Also:    ", finding_at(answer, next), true, columns);
	append_causes(out, answer, next, columns);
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
