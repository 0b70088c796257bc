/* plot: the axes, areas, lines and key of the static chart, appended to its body as SVG. */
#ifndef ACCOUNTD_SVG_PLOT_H
#define ACCOUNTD_SVG_PLOT_H

#include "outputs/report/timeline.h"

enum { WIDTH = 960, MARGIN = 24, PLOT_RIGHT = WIDTH - 32, LINE_HEIGHT = 20 };

struct chart {
	GString *body;
	const struct process *process;
	const struct timeline *timeline;
	const GArray *layers;
	double from_s, to_s;
	double low_bytes, high_bytes;
	double key_x, y; /* where the next thing goes */
	double top;	 /* of the plot */
};

void plot_put_text(struct chart *chart, const char *class, const char *anchor, double x, double y,
		   const char *text);

/* Draws from chart->top down, and leaves chart->y at its last line. */
void plot_put(struct chart *chart, const GArray *annotations);

#endif
