#include "gate/result_text.h"

#include <string.h>

#include "base/text.h"
#include "outputs/sites/table.h"

enum { STACK_FRAMES = 12 };

static const struct {
	const char *tag;     /* beside a finding */
	const char *outcome; /* of the whole gate */
	const char *junit;   /* the element */
} statuses[] = {
	[STATUS_OK] = { "pass", "passed", NULL },
	[STATUS_CHECK_FAILED] = { "FAIL", "failed", "failure" },
	[STATUS_UNMEASURED] = { "UNMEASURED", "could not measure", "error" },
	[STATUS_COMMAND_FAILED] = { "ERROR", "could not judge a command that failed", "error" },
};

const char *gate_status_tag(enum status status)
{
	return statuses[status].tag;
}

const char *gate_status_outcome(enum status status)
{
	return statuses[status].outcome;
}

/* The culprits' stacks and the remedy, in whole lines; free it with g_free(). */
static char *details(const struct gate_finding *finding, const char *indent)
{
	g_autofree char *deeper = g_strconcat(indent, "    ", NULL);
	GString *text = g_string_new(NULL);

	for (unsigned i = 0; i < finding->charges->len; i++) {
		g_string_append_printf(text, "%sThis stack %s:\n", indent,
				       (const char *)finding->charges->pdata[i]);
		site_write_stack(text, &g_array_index(finding->culprits->list, struct site, i),
				 deeper,
				 i < finding->whole_stacks ? SITE_WHOLE_STACK : STACK_FRAMES);
	}
	if (finding->remedy)
		g_string_append_printf(text, "%s%s\n", indent, finding->remedy);
	return g_string_free(text, FALSE);
}

void gate_result_write_text(FILE *out, const struct gate_result *result)
{
	for (unsigned i = 0; i < result->findings->len; i++) {
		const struct gate_finding *finding = result->findings->pdata[i];
		g_autofree char *more = details(finding, "    ");

		fprintf(out, "%s %s: %s\n%s", statuses[finding->status].tag, finding->check,
			finding->text, more);
	}
	for (unsigned i = 0; i < result->notes->len; i++)
		fprintf(out, "note: %s\n", (const char *)result->notes->pdata[i]);
	fprintf(out, "accountd gate %s\n", statuses[gate_result_status(result)].outcome);
}

/* Escapes every string that it formats. */
__attribute__((format(printf, 2, 3))) static void xml(FILE *out, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *escaped = g_markup_vprintf_escaped(format, args);
	va_end(args);

	g_autofree char *text = text_fit_for_xml(escaped);

	fputs(text, out);
}

static void write_case(FILE *out, const struct gate_result *result,
		       const struct gate_finding *finding)
{
	const char *element = statuses[finding->status].junit;
	g_autofree char *more = details(finding, "");

	xml(out, "    <testcase name=\"%s\" classname=\"%s\">\n", finding->check, result->command);
	if (element)
		xml(out, "      <%s message=\"%s\">%s\n%s</%s>\n", element, finding->text,
		    finding->text, more, element);
	else
		xml(out, "      <system-out>%s</system-out>\n", finding->text);
	fputs("    </testcase>\n", out);
}

void gate_result_write_junit(FILE *out, const struct gate_result *result)
{
	unsigned counts[G_N_ELEMENTS(statuses)] = { 0 };

	for (unsigned i = 0; i < result->findings->len; i++)
		counts[((const struct gate_finding *)result->findings->pdata[i])->status]++;
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
		"  <testsuite name=\"accountd gate\" tests=\"%u\" failures=\"%u\" errors=\"%u\" "
		"time=\"%.3f\">\n",
		result->findings->len, counts[STATUS_CHECK_FAILED],
		counts[STATUS_UNMEASURED] + counts[STATUS_COMMAND_FAILED], result->elapsed_s);
	for (unsigned i = 0; i < result->findings->len; i++)
		write_case(out, result, result->findings->pdata[i]);
	fputs("    <system-out>", out);
	for (unsigned i = 0; i < result->notes->len; i++)
		xml(out, "%s\n", (const char *)result->notes->pdata[i]);
	fputs("</system-out>\n  </testsuite>\n</testsuites>\n", out);
}

static void write_escaped(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (*text == '<' || *text == '>' || *text == '&')
			fputs(*text == '<' ? "&lt;" : *text == '>' ? "&gt;" : "&amp;", out);
		else
			fprintf(out, strchr("\\`*_[]|~$@#", *text) ? "\\%c" : "%c", *text);
	}
}

/* An indented block is code whatever it holds; a fenced one can be closed from within. */
void gate_result_write_markdown(FILE *out, const struct gate_result *result)
{
	fprintf(out,
		"## accountd gate %s\n\n    %s\n\n| Check | Result | Finding |\n|---|---|---|\n",
		statuses[gate_result_status(result)].outcome, result->command);
	for (unsigned i = 0; i < result->findings->len; i++) {
		const struct gate_finding *finding = result->findings->pdata[i];

		fprintf(out, finding->status ? "| `%s` | **%s** | " : "| `%s` | %s | ",
			finding->check, statuses[finding->status].tag);
		write_escaped(out, finding->text);
		fputs(" |\n", out);
	}
	for (unsigned i = 0; i < result->findings->len; i++) {
		const struct gate_finding *finding = result->findings->pdata[i];
		g_autofree char *more = details(finding, "    ");

		if (*more)
			fprintf(out, "\n### `%s`\n\n%s", finding->check, more);
	}
	if (result->notes->len)
		fputs("\n### Notes\n\n", out);
	for (unsigned i = 0; i < result->notes->len; i++) {
		fputs("- ", out);
		write_escaped(out, result->notes->pdata[i]);
		fputc('\n', out);
	}
}
