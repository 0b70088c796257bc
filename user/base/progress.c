#include "base/progress.h"

#include <glib.h>

#include "base/outfile.h"

enum { FIRST_DRAW_US = 500 * 1000, REDRAW_US = 100 * 1000, CALLS_PER_LOOK = 1024 };

struct progress progress_start(const char *label, int64_t total)
{
	return (struct progress){
		.label = label,
		.total = outfile_is_screen(stderr) ? total : 0,
		.due_us = g_get_monotonic_time() + FIRST_DRAW_US,
	};
}

void progress_update(struct progress *progress, int64_t done)
{
	static const char bar[] = "##############################";
	const int width = sizeof(bar) - 1;

	if (progress->total <= 0 || ++progress->calls % CALLS_PER_LOOK ||
	    g_get_monotonic_time() < progress->due_us)
		return;

	double share = CLAMP((double)done / (double)progress->total, 0, 1);

	fprintf(stderr, "\r%s [%-*.*s] %3.0f%%", progress->label, width, (int)(share * width), bar,
		share * 100);
	progress->due_us = g_get_monotonic_time() + REDRAW_US;
	progress->drawn = true;
}

void progress_end(struct progress *progress)
{
	if (progress->drawn)
		fputs("\r\033[K", stderr);
}
