/* baseline: a footprint as a small JSON file, with the same text for the same figures. */
#ifndef ACCOUNTD_GATE_BASELINE_H
#define ACCOUNTD_GATE_BASELINE_H

#include <stdio.h>

#include "gate/footprint.h"

enum { BASELINE_SITES = 25 }; /* of each measure: the largest */

/* Returns a footprint, or NULL after reporting why. The path is for messages. */
GTree *baseline_parse(const char *text, const char *path);

void baseline_write(FILE *out, GTree *footprint);

#endif
