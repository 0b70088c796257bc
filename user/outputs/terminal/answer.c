#include "outputs/terminal/answer.h"

#include "base/text.h"
#include "base/units.h"

static void append_verdict(GString *out, const struct process *process, int columns)
{
	const struct verdict *verdict = &process->verdict;
	const char *otherwise = process_is_dead(process)
					? "It ended before enough was measured to judge it."
					: "Too little has been measured to judge it.";
	g_autofree char *text = g_strdup_printf(
		"%s. %s", verdict_names[verdict->kind],
		verdict->finding[0] || verdict->kind != VERDICT_UNKNOWN ? verdict->finding
									: otherwise);

	text_wrap(out, "Verdict: ", text, columns);
}

void answer_append_brief(GString *out, const struct process *process, int columns)
{
	if (answer_is_problem(process))
		append_verdict(out, process, columns);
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

void answer_append(GString *out, const struct process *process, int columns)
{
	append_verdict(out, process, columns);
	text_wrap(out, "Remedy:  ", process->verdict.remedy, columns);
	answer_append_warnings(out, process, columns);
}
