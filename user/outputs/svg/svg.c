#include "outputs/svg/svg.h"

#include "base/embed.h"
#include "base/text.h"
#include "base/units.h"
#include "outputs/report/annotations.h"
#include "outputs/report/layers.h"
#include "outputs/report/overview.h"
#include "outputs/svg/plot.h"

EMBED(svg_style_css, "user/outputs/svg/svg.css");

enum { FINDING_COLUMNS = 124, MAX_VALUES = 8000, MAX_LAYERS = 500, MAX_ANNOTATIONS = 40 };

static void put_paragraph(struct chart *chart, const char *text)
{
	g_autoptr(GString) wrapped = g_string_new(NULL);

	if (!text)
		return;
	text_wrap(wrapped, "", text, FINDING_COLUMNS);

	g_auto(GStrv) rows = g_strsplit(g_strchomp(wrapped->str), "\n", -1);

	for (char **row = rows; *row; row++)
		plot_put_text(chart, "finding", "start", MARGIN, chart->y += LINE_HEIGHT, *row);
}

static void put_heading(struct chart *chart, struct recording *recording)
{
	const struct process *process = chart->process;
	enum verdict_kind verdict = process->verdict.kind;
	g_autofree char *title =
		g_strdup_printf("%s (pid %d)%s%s", process->comm, process->pid, verdict ? ": " : "",
				verdict ? verdict_names[verdict] : "");
	g_autofree char *headline = overview_headline(process);
	g_autofree char *earlier = overview_earlier(recording, process);
	g_autofree char *headroom = overview_headroom(process);
	g_autofree char *caveat = recording_caveat(recording);

	plot_put_text(chart, "title", "start", MARGIN, 36, title);
	plot_put_text(chart, "brand", "end", PLOT_RIGHT, 36, "accountd");
	chart->y = 40;
	put_paragraph(chart, headline);
	put_paragraph(chart, process->verdict.remedy);
	put_paragraph(chart, earlier);
	put_paragraph(chart, headroom);
	put_paragraph(chart, caveat);
	if (process->ledger) {
		g_autofree char *age = g_strdup_printf(
			"The parts of RSS were last measured %s before the last reading.",
			units_seconds(process_ledger_age_s(process)).text);

		put_paragraph(chart, age);
	}
	for (guint i = 0; i < process->warnings->len; i++) {
		const struct warning *warning =
			&g_array_index(process->warnings, struct warning, i);

		if (warning->effect == WARNING_BALANCE_PARTIAL)
			put_paragraph(chart, warning->text);
	}
	chart->top = chart->y + 52;
}

int svg_write(FILE *out, struct recording *recording, const struct process *process)
{
	g_autoptr(GHashTable) timelines =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)timeline_free);
	struct timeline *timeline = timeline_new(recording, process, MAX_VALUES);

	g_hash_table_insert(timelines, (void *)process, timeline);

	int err = timelines_fill(recording, timelines);

	if (err)
		return err;

	int64_t omitted = 0;
	struct notable_ledgers notable;
	g_autoptr(GArray) layers = layers_load(recording, process, timeline, MAX_LAYERS, &notable);
	g_autoptr(GArray) annotations =
		annotations_load(recording, process, MAX_ANNOTATIONS, &omitted);
	g_autoptr(GString) body = g_string_new(NULL);
	struct chart chart = {
		.body = body, .process = process, .timeline = timeline, .layers = layers
	};

	put_heading(&chart, recording);
	plot_put(&chart, annotations);

	int height = (int)chart.y + MARGIN;

	fprintf(out,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		"viewBox=\"0 0 %d %d\" role=\"img\">\n<style>\n%s</style>\n"
		"<rect class=\"paper\" x=\".5\" y=\".5\" width=\"%d\" height=\"%d\" "
		"rx=\"10\"/>\n%s</svg>\n",
		WIDTH, height, WIDTH, height, svg_style_css, WIDTH - 1, height - 1, body->str);
	return recording_check(recording);
}
