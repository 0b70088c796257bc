/*
 * inventory: a tally of one process, with the suppressions applied to it.
 * Counted, immutable, and safe from any thread.
 */
#ifndef ACCOUNTD_GATE_INVENTORY_H
#define ACCOUNTD_GATE_INVENTORY_H

#include "sources/sites/tally.h"

struct inventory_request {
	struct segment *segment;
	struct symbols *symbols;
	GArray *suppressions; /* or NULL */
	double since_s;	      /* for the tally's recent_bytes */
	GArray *times;	      /* double, rising: when the suppressed bytes are wanted */
};

struct inventory {
	struct tally *tally;
	struct symbols *symbols;
	int *rules; /* for each stack, the suppression that matches it; NULL with none to match */
	GArray *times;
	int64_t *suppressed_bytes; /* of the blocks in it that were born by each of the times */
};

/* NULL if the segment cannot be read. The job may be NULL. */
struct inventory *inventory_take(const struct inventory_request *request, const struct job *job);
struct inventory *inventory_ref(struct inventory *inventory); /* NULL is fine */
void inventory_unref(struct inventory *inventory);	      /* likewise */

/* The suppression that matches one of its tally's stacks, or SUPPRESSION_NONE. */
int inventory_rule(const struct inventory *inventory, const struct tally_stack *stack);

/* False for a stack that is suppressed, that failed, or that stands for inherited blocks. */
bool inventory_counts(const struct inventory *inventory, const struct tally_stack *stack);

/* Whether a stack freed little before its peak, as a growing list or a doubling vector does. */
bool inventory_hoards(const struct tally_stack *stack);

/* The suppressed bytes at one of the times that were asked for, else 0. */
int64_t inventory_suppressed_at(const struct inventory *inventory, double time_s);

#endif
