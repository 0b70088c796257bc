#include "outputs/top/chart.h"

#include <math.h>

#include "base/units.h"

enum { AXIS_COLUMNS = 12, MIN_WIDTH = 24, EIGHTHS = 8, LOWEST_BLOCK = 0x2581 };

/* The highest point within a span of time. If it holds none, the last point before it. */
static double highest(const struct series *series, double from_s, double to_s)
{
	double high = 0;
	bool inside = false;

	for (size_t i = 0; i < series->count && series->points[i].time_s <= to_s; i++) {
		double value = (double)series->points[i].high;

		high = inside ? fmax(high, value) : value;
		inside = series->points[i].time_s > from_s;
	}
	return high;
}

/* Each figure is how much of this cell's height it fills. */
static void append_cell(GString *out, double balance, double rss)
{
	long eighths = lround(CLAMP(balance, 0, 1) * EIGHTHS);

	/* A part of a block would leave a hole under the shading. */
	if (rss >= 1)
		g_string_append(out, balance >= 0.5 ? "█" : "░");
	else if (eighths)
		g_string_append_unichar(out, LOWEST_BLOCK + eighths - 1);
	else
		g_string_append(out, rss >= 0.5 ? "░" : " ");
}

void top_chart_append(GString *out, const struct process *process, int columns, int rows)
{
	const struct series *rss = &process->rss_history, *balance = &process->balance_history;
	int width = columns - AXIS_COLUMNS - 1;

	if (rss->count < 2 || width < MIN_WIDTH || rows < 2)
		return;

	double start_s = rss->points[0].time_s, span_s = process->now.time_s - start_s;
	double top = fmax(
		1, fmax(highest(rss, -INFINITY, INFINITY), highest(balance, -INFINITY, INFINITY)));
	double step_s = span_s / width;

	for (int row = rows - 1; row >= 0; row--) {
		figure label = row == rows - 1 ? (figure)fmin(top, 0x1p62) : 0;

		g_string_append_printf(out, "%*s │", AXIS_COLUMNS - 2,
				       label || !row ? units_bytes(label).text : "");
		for (int x = 0; x < width; x++) {
			double from_s = start_s + x * step_s, to_s = from_s + step_s;

			append_cell(out, highest(balance, from_s, to_s) / top * rows - row,
				    highest(rss, from_s, to_s) / top * rows - row);
		}
		g_string_append_c(out, '\n');
	}
	g_string_append_printf(out, "%*sthe last %s:  ░ RSS", AXIS_COLUMNS, "",
			       units_seconds(span_s).text);
	if (balance->count)
		g_string_append(out, !plan_judges_balance(&process->plan) ? "  █ allocator in use"
				     : process_is_estimated(process) ? "  █ estimated balance"
								     : "  █ balance");
	g_string_append_c(out, '\n');
}
