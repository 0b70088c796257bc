#include "outputs/terminal/sparkline.h"

#include <math.h>

enum { LOWEST_BLOCK = 0x2581, LEVELS = 8 };

void sparkline_append(GString *out, const struct series *series, int width)
{
	size_t columns = MIN(series->count, (size_t)MAX(width, 0));
	double bottom = INFINITY, top = -INFINITY;

	for (size_t i = 0; i < series->count; i++) {
		bottom = fmin(bottom, (double)series->points[i].low);
		top = fmax(top, (double)series->points[i].high);
	}

	double range = fmax(top - bottom, fmax(0.02 * fabs(top), 1));

	g_string_append_printf(out, "%*s", MAX(width, 0) - (int)columns, "");
	for (size_t column = 0; column < columns; column++) {
		size_t end = (column + 1) * series->count / columns;
		double high = bottom;

		for (size_t i = column * series->count / columns; i < end; i++)
			high = fmax(high, (double)series->points[i].high);
		g_string_append_unichar(
			out, LOWEST_BLOCK + lround((high - bottom) / range * (LEVELS - 1)));
	}
}
