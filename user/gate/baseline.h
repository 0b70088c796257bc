/* baseline: footprints as a JSON file, with the same text for the same figures. */
#ifndef ACCOUNTD_GATE_BASELINE_H
#define ACCOUNTD_GATE_BASELINE_H

#include <stdio.h>

#include "gate/footprint.h"

/* One file holds the footprint of a command with no name, and those of any number with names. */
struct baseline;

/* Returns NULL after reporting why. The path is for messages. */
struct baseline *baseline_parse(const char *text, const char *path);
void baseline_free(struct baseline *baseline); /* NULL is fine */

/* Format 1 knows no commands by name, and programs only by their first 15 characters. */
bool baseline_has_short_names(const struct baseline *baseline);

/* A new footprint, or NULL if the file lacks that command. The name may be NULL. */
GTree *baseline_footprint(const struct baseline *baseline, const char *name);

/* Writes the old baseline, which may be NULL, with this footprint for that command. */
void baseline_write(FILE *out, const struct baseline *old, const char *name, GTree *footprint);

#endif
