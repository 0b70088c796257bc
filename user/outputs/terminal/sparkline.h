/* sparkline: a series as one row of block characters. */
#ifndef ACCOUNTD_SPARKLINE_H
#define ACCOUNTD_SPARKLINE_H

#include <glib.h>

#include "model/series.h"

/*
 * Appends `width` columns of UTF-8 that span the whole series, each showing the highest value in
 * it, and padded on the left. It scales between the extremes, but never magnifies a change of under
 * 2% of the top to full height.
 */
void sparkline_append(GString *out, const struct series *series, int width);

#endif
