#include "outputs/html/html.h"

#include <errno.h>
#include <string.h>

#include "base/embed.h"
#include "outputs/html/data.h"
#include "outputs/summary.h"

EMBED(html_template, "user/outputs/html/report/report.html");
EMBED(html_style, "user/outputs/html/report/report.css");
EMBED(html_script, HTML_GENERATED "/report.js");
EMBED(html_dygraphs, HTML_GENERATED "/dygraphs.js");
EMBED(html_dygraphs_licence, HTML_GENERATED "/dygraphs.txt");

/* With no '<' in the data, no text of a target's can end the element that holds it. */
static int put_json(const char *bytes, size_t length, void *out)
{
	for (size_t i = 0; i < length; i++) {
		if (bytes[i] == '<')
			fputs("\\u003c", out);
		else
			putc_unlocked(bytes[i], out);
	}
	return 0;
}

static void put_escaped(FILE *out, const char *text)
{
	g_autofree char *escaped = g_markup_escape_text(text, -1);

	fputs(escaped, out);
}

/* Writes the template as far as the placeholder, and returns what follows that. */
static const char *put_until(FILE *out, const char *rest, const char *placeholder)
{
	const char *found = strstr(rest, placeholder);

	g_assert(found);
	fwrite(rest, 1, found - rest, out);
	return found + strlen(placeholder);
}

int html_write(FILE *out, const struct html_run *runs, guint count, json_t *gate)
{
	json_auto_t *data = data_of_runs(runs, count);

	if (!data)
		return -EIO;
	json_object_set(data, "gate", gate ? gate : json_null());

	const char *rest = put_until(out, html_template, "@STYLE@");

	fputs(html_style, out);
	rest = put_until(out, rest, "@LICENCE@");
	put_escaped(out, html_dygraphs_licence);
	rest = put_until(out, rest, "@DATA@");
	json_dump_callback(data, put_json, out, JSON_COMPACT | SUMMARY_JSON_REALS);
	rest = put_until(out, rest, "@DYGRAPHS@");
	fputs(html_dygraphs, out);
	rest = put_until(out, rest, "@SCRIPT@");
	fputs(html_script, out);
	fputs(rest, out);
	return 0;
}
