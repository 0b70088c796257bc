#include "outputs/svg/plot.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "outputs/report/annotations.h"
#include "outputs/report/layers.h"

enum {
	PLOT_LEFT = 88,
	PLOT_HEIGHT = 320,
	CHARACTER_WIDTH = 7, /* a generous mean, as no font is at hand to measure */
	MAX_NOTE_CHARACTERS = 28,
};

/* A limit further above the data than this would flatten it, and is only named. */
static const double NEAR_LIMIT = 2;

static const struct line {
	enum timeline_series series;
	const char *key;
	const char *label; /* NULL for the balance, whose name depends on its source */
} lines[] = {
	{ TIMELINE_RSS, "rss", "RSS" },
	{ TIMELINE_RESERVED, "reserved", "reserved" },
	{ TIMELINE_BALANCE, "balance", NULL },
	{ TIMELINE_ALLOCATOR, "allocator", "allocator in use (rounded sizes, with thread caches)" },
};

static double x_of(const struct chart *chart, double time_s)
{
	double share = (time_s - chart->from_s) / (chart->to_s - chart->from_s);

	return PLOT_LEFT + CLAMP(share, 0, 1) * (PLOT_RIGHT - PLOT_LEFT);
}

static double y_of(const struct chart *chart, double bytes)
{
	return chart->top +
	       PLOT_HEIGHT * (chart->high_bytes - bytes) / (chart->high_bytes - chart->low_bytes);
}

void plot_put_text(struct chart *chart, const char *class, const char *anchor, double x, double y,
		   const char *text)
{
	g_autofree char *escaped = g_markup_escape_text(text, -1);
	g_autofree char *safe = text_fit_for_xml(escaped);

	g_string_append_printf(
		chart->body,
		"<text class=\"%s\" text-anchor=\"%s\" x=\"%.1f\" y=\"%.1f\">%s</text>\n", class,
		anchor, x, y, safe);
}

static void put_segment(struct chart *chart, const char *class, double x, double y, double width,
			double height)
{
	g_string_append_printf(chart->body, "<path class=\"%s\" d=\"M%.1f %.1fl%.1f %.1f\"/>\n",
			       class, x, y, width, height);
}

static void put_key(struct chart *chart, const char *key, bool is_line, const char *label)
{
	g_autofree char *class = g_strconcat("line ", key, NULL);
	double width = 38 + CHARACTER_WIDTH * (double)strlen(label);

	if (chart->key_x + width > WIDTH) {
		chart->key_x = PLOT_LEFT;
		chart->y += LINE_HEIGHT;
	}
	if (is_line)
		put_segment(chart, class, chart->key_x, chart->y - 4, 16, 0);
	else
		g_string_append_printf(chart->body,
				       "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"16\" "
				       "height=\"12\" rx=\"2\"/>\n",
				       key, chart->key_x, chart->y - 10);
	plot_put_text(chart, "key", "start", chart->key_x + 22, chart->y, label);
	chart->key_x += width;
}

static bool has_near_limit(const struct chart *chart)
{
	figure limit_bytes = chart->process->now.cgroup_limit_bytes;

	return figure_known(limit_bytes) && (double)limit_bytes <= NEAR_LIMIT * chart->high_bytes;
}

static void choose_ranges(struct chart *chart)
{
	const GArray *times = chart->timeline->times;

	chart->from_s = times->len ? g_array_index(times, double, 0) : 0;
	chart->to_s = MAX(chart->process->now.time_s, chart->from_s + 0.01);
	chart->high_bytes = 1024;
	for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
		const GArray *values = timeline_curve(chart->timeline, lines[i].series)->values;

		for (guint row = 0; row < values->len; row++) {
			figure value = g_array_index(values, figure, row);

			if (figure_known(value)) {
				chart->low_bytes = MIN(chart->low_bytes, (double)value);
				chart->high_bytes = MAX(chart->high_bytes, (double)value);
			}
		}
	}
	if (has_near_limit(chart))
		chart->high_bytes =
			MAX(chart->high_bytes, (double)chart->process->now.cgroup_limit_bytes);
	chart->high_bytes *= 1.06;
}

/* The first round step that cuts the span into at most ten. */
static double time_step_s(double span_s)
{
	static const double steps_s[] = { 0.01, 0.02, 0.05, 0.1,  0.2,	 0.5,	1,
					  2,	5,    10,   30,	  60,	 120,	300,
					  600,	1800, 3600, 7200, 14400, 43200, 86400 };

	for (size_t i = 0; i < G_N_ELEMENTS(steps_s); i++) {
		if (span_s <= 10 * steps_s[i])
			return steps_s[i];
	}
	return 86400 * ceil(span_s / 864000);
}

static void put_axes(struct chart *chart)
{
	double step_bytes = exp2(ceil(log2((chart->high_bytes - chart->low_bytes) / 7)));
	double step_s = time_step_s(chart->to_s - chart->from_s);
	double unit_s = step_s >= 3600 ? 3600 : step_s >= 60 ? 60 : 1;
	const char *unit = step_s >= 3600 ? "h" : step_s >= 60 ? "min" : "s";

	for (int64_t i = llround(ceil(chart->low_bytes / step_bytes));
	     (double)i * step_bytes <= MIN(chart->high_bytes, 0x1p62); i++) {
		double bytes = (double)i * step_bytes, y = y_of(chart, bytes);
		g_autoptr(GString) label = g_string_new(i ? units_bytes(llround(bytes)).text : "0");

		g_string_replace(label, ".00 ", " ", 1);
		g_string_replace(label, ".0 ", " ", 1);
		put_segment(chart, "grid", PLOT_LEFT, y, PLOT_RIGHT - PLOT_LEFT, 0);
		plot_put_text(chart, "tick", "end", PLOT_LEFT - 8, y + 4, label->str);
	}
	for (int64_t i = llround(ceil(chart->from_s / step_s)); (double)i * step_s <= chart->to_s;
	     i++) {
		double x = x_of(chart, (double)i * step_s);
		g_autofree char *label =
			g_strdup_printf("%g %s", (double)i * step_s / unit_s, unit);

		put_segment(chart, "grid", x, chart->top + PLOT_HEIGHT, 0, 5);
		plot_put_text(chart, "tick", "middle", x, chart->top + PLOT_HEIGHT + 19, label);
	}
}

static double stacked_bytes(const struct layers *layers, int through)
{
	double bytes = 0;

	for (int i = 0; i <= through; i++)
		bytes += (double)MAX(layers->bytes[i], 0);
	return bytes;
}

/* Each area reaches down to zero and lies over the taller ones, so no seam shows between them. */
static bool put_area(struct chart *chart, int layer)
{
	const struct layers *all = (const struct layers *)chart->layers->data;
	guint count = chart->layers->len;
	g_autoptr(GString) path = g_string_new(NULL);
	double floor_y = y_of(chart, 0);
	bool shows = false;

	for (guint i = 0; i < count; i++) {
		bool last = i + 1 == count || !all[i + 1].follows;
		double x = x_of(chart, all[i].time_s);
		double y = MAX(y_of(chart, stacked_bytes(&all[i], layer)), chart->top);

		if (!all[i].follows)
			g_string_append_printf(path, "M%.1f %.1f", x, floor_y);
		g_string_append_printf(path, "L%.1f %.1f", x, y);
		if (last)
			g_string_append_printf(path, "%sV%.1fZ", all[i].follows ? "" : "h4",
					       floor_y);
		shows = shows || (double)all[i].bytes[layer] > chart->high_bytes / PLOT_HEIGHT / 2;
	}
	if (shows)
		g_string_append_printf(chart->body, "<path class=\"%s\" d=\"%s\"/>\n",
				       layer_names[layer].key, path->str);
	return shows;
}

static void put_line(struct chart *chart, const struct line *line)
{
	const struct curve *curve = timeline_curve(chart->timeline, line->series);
	bool repeats_balance = line->series == TIMELINE_ALLOCATOR &&
			       chart->process->source == SOURCE_SHIM &&
			       !process_balance_is_partial(chart->process);
	g_autofree char *estimate = g_strdup_printf(
		"estimate ±%s", units_bytes(chart->process->peak_balance_error_bytes).text);
	bool drawing = false;

	if (!figure_known(curve->highest) || repeats_balance)
		return;
	g_string_append_printf(chart->body, "<path class=\"line %s\" d=\"", line->key);
	for (guint i = 0; i < curve->values->len; i++) {
		figure value = g_array_index(curve->values, figure, i);

		/* With its round cap, "h0" shows a reading that stands alone. */
		if (figure_known(value))
			g_string_append_printf(
				chart->body, drawing ? "L%.1f %.1f" : "M%.1f %.1fh0",
				x_of(chart, g_array_index(chart->timeline->times, double, i)),
				y_of(chart, (double)value));
		drawing = figure_known(value);
	}
	g_string_append(chart->body, "\"/>\n");
	put_key(chart, line->key, true,
		line->label			       ? line->label
		: process_is_estimated(chart->process) ? estimate
						       : timeline_balance_name(chart->timeline));
}

static void put_limit(struct chart *chart)
{
	figure bytes = chart->process->now.cgroup_limit_bytes;
	bool near = (double)bytes <= chart->high_bytes;
	g_autofree char *label = g_strdup_printf("cgroup limit, %s%s", units_bytes(bytes).text,
						 near ? "" : " (off the chart)");

	if (!figure_known(bytes))
		return;
	if (near)
		put_segment(chart, "line limit", PLOT_LEFT, y_of(chart, (double)bytes),
			    PLOT_RIGHT - PLOT_LEFT, 0);
	put_key(chart, "limit", true, label);
}

/* From the right, so that the end is always named. A label that fits neither row is left out. */
static void put_annotations(struct chart *chart, const GArray *annotations)
{
	double free_x[2] = { WIDTH - MARGIN / 2.0, WIDTH - MARGIN / 2.0 };

	for (guint i = annotations->len; i-- > 0;) {
		const struct annotation *note = &g_array_index(annotations, struct annotation, i);
		bool mismatch = strcmp(note->kind, "mismatch") == 0;
		bool alarm = mismatch || strcmp(note->kind, "kill") == 0;
		g_autofree char *whole =
			g_strconcat(strcmp(note->kind, "exec") == 0 ? "exec " : "",
				    mismatch ? "audit mismatch" : note->text, NULL);
		g_autofree char *label =
			g_strndup(whole, text_fit(whole, MAX_NOTE_CHARACTERS) - whole);
		double x = x_of(chart, note->time_s),
		       half = CHARACTER_WIDTH * text_width(label) / 2.0;
		int row = x - CHARACTER_WIDTH > free_x[0];
		double middle = MIN(x, free_x[row] - half);

		if (strcmp(note->kind, "warning") == 0 || strcmp(note->kind, "verdict") == 0)
			continue;
		put_segment(chart, alarm ? "rule alarm" : "rule", x, chart->top - 6, 0,
			    PLOT_HEIGHT + 6);
		if (x - CHARACTER_WIDTH <= free_x[row] && middle > half) {
			plot_put_text(chart, "note", "middle", middle, chart->top - 12 - 15 * row,
				      label);
			free_x[row] = middle - half - CHARACTER_WIDTH;
		}
	}
}

void plot_put(struct chart *chart, const GArray *annotations)
{
	bool shown[LAYERS];

	choose_ranges(chart);
	chart->key_x = PLOT_LEFT;
	chart->y = chart->top + PLOT_HEIGHT + 48;
	for (int i = LAYERS; i-- > 0;)
		shown[i] = put_area(chart, i);
	for (guint i = 0; i < chart->layers->len; i++) {
		const struct layers *layers = &g_array_index(chart->layers, struct layers, i);

		if (layers->measured)
			put_segment(chart, "census", x_of(chart, layers->time_s), y_of(chart, 0), 0,
				    -5);
	}
	put_axes(chart);
	put_annotations(chart, annotations);
	for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
		put_line(chart, &lines[i]);
	put_limit(chart);
	chart->key_x = WIDTH; /* the areas start a row of their own */
	for (int i = 0; i < LAYERS; i++) {
		if (shown[i])
			put_key(chart, layer_names[i].key, false, layer_names[i].label);
	}
	if (chart->layers->len)
		plot_put_text(
			chart, "hint", "start", PLOT_LEFT, chart->y += LINE_HEIGHT,
			"The areas split RSS. They are measured at the ticks along their floor, "
			"and fitted to the lines between.");
}
