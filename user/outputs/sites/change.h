/*
 * change: how the live bytes of each call site differ between two sets of snapshots.
 * Sites are matched by their functions' names, so they still match after a rebuild. For one thread.
 */
#ifndef ACCOUNTD_SITES_CHANGE_H
#define ACCOUNTD_SITES_CHANGE_H

#include <stdio.h>

#include "model/profile.h"

enum side { SIDE_BEFORE, SIDE_AFTER, SIDES };

struct changes {
	struct profile *profiles[SIDES];    /* by name */
	struct profile_stack totals[SIDES]; /* of the heap */
	struct profile_stack mapped_totals[SIDES];
	GPtrArray *origins;   /* struct site, indexed by a stack's origin */
	GPtrArray *snapshots; /* struct sites, which own those */
	int64_t whole_stacks; /* how many rows in each direction show every frame */
};

void changes_init(struct changes *changes);
void changes_clear(struct changes *changes);

/* Adds one process's snapshot to a side. What it inherited is its parent's, and is left out. */
void changes_add(struct changes *changes, enum side side, struct sites *sites);

/* Up to that many rows of what grew, and of what shrank. */
void changes_write_text(FILE *out, const struct changes *changes, unsigned rows);
void changes_write_json(FILE *out, const struct changes *changes);

#endif
