/*
 * runtimes: what the language runtimes in a process say of its memory, read from outside. Slow, so
 * for a job. Only figures, versions and the names of types leave these functions.
 */
#ifndef ACCOUNTD_RUNTIMES_RUNTIMES_H
#define ACCOUNTD_RUNTIMES_RUNTIMES_H

#include "target/ledger_builder.h"

/* Adds the regions of each runtime to the ledger, and names the foremost one in it. */
void runtimes_add_regions(struct ledger_builder *builder, const struct target *target);

/*
 * An array of struct content, largest first and without growth: of malloc's blocks, unless the
 * tally is NULL, and of those runtimes' heaps whose blocks can be listed.
 */
GArray *runtimes_read_contents(struct memory *memory, const struct target *target,
			       const struct block_tally *malloc_blocks);

#endif
