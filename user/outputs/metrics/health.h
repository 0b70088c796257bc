/* health: the metrics that describe the collector itself. Safe from any thread. */
#ifndef ACCOUNTD_HEALTH_H
#define ACCOUNTD_HEALTH_H

#include "outputs/metrics/snapshot.h"

void health_write(GString *text, const struct snapshot *snapshot);

/* The HELP and TYPE lines of any metric. A name that ends in _total is a counter. */
void health_write_header(GString *text, const char *name, const char *help);

/* Appends a comma and a label, whose value is clean text. */
void health_append_label(GString *text, const char *name, const char *value);

#endif
