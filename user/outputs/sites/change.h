/*
 * change: how the live bytes of each call site differ between two sets of snapshots.
 * Sites are matched by their functions' names, so a rebuild does not part them. For one thread.
 */
#ifndef ACCOUNTD_SITES_CHANGE_H
#define ACCOUNTD_SITES_CHANGE_H

#include <stdio.h>

#include "model/sites.h"

enum side { SIDE_BEFORE, SIDE_AFTER, SIDES };

struct changes;

struct changes *changes_new(void);
void changes_free(struct changes *changes);

/* Adds one process's snapshot to a side. What it inherited is its parent's, and is left out. */
void changes_add(struct changes *changes, enum side side, struct sites *sites);

/* Up to that many rows of what grew, and of what shrank. */
void changes_write_text(FILE *out, const struct changes *changes, unsigned rows);
void changes_write_json(FILE *out, const struct changes *changes);

#endif
