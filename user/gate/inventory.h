/*
 * inventory: a profile of one process, with the suppressions applied to it. Once it is taken, it
 * is immutable and safe from any thread.
 */
#ifndef ACCOUNTD_GATE_INVENTORY_H
#define ACCOUNTD_GATE_INVENTORY_H

#include "elf/symbolizer.h"
#include "shm/profile.h"

struct inventory {
	/* The caller sets these, with a reference to each, and then calls inventory_take(). */
	struct segment *segment;
	struct symbols *symbols;
	GArray *suppressions; /* or NULL */
	double since_s;	      /* for the profile's recent_bytes */
	double until_s;	      /* for inventory_late_bytes(); may be INFINITY */
	GArray *times;	      /* double, rising: when the suppressed bytes are wanted */

	struct profile *profile;
	int *rules; /* for each stack, the suppression that matches it; NULL with no suppressions */
	int64_t *suppressed_bytes; /* in the live blocks that were allocated by each of the times */
	int64_t *late_bytes;	   /* for each stack; or NULL */
};

/* False if the segment cannot be read. The job may be NULL. */
bool inventory_take(struct inventory *inventory, const struct job *job);
void inventory_free(struct inventory *inventory); /* NULL is fine */

/* Names one of its profile's stacks, and appends it to the sites. */
struct site *inventory_add_site(const struct inventory *inventory,
				const struct profile_stack *stack, struct sites *sites);

/* The suppression that matches one of its profile's stacks, or SUPPRESSION_NONE. */
int inventory_rule(const struct inventory *inventory, const struct profile_stack *stack);

/* The same for any stack of the segment, by its id. It is slower. */
int inventory_match(const struct inventory *inventory, uint32_t stack_id);

/* False for a stack that is suppressed, that failed, or that stands for inherited blocks. */
bool inventory_counts(const struct inventory *inventory, const struct profile_stack *stack);

/* Whether a stack freed little before its peak, as a growing list or a doubling vector does. */
bool inventory_hoards(const struct profile_stack *stack);

/* The live bytes of one of its profile's stacks that were allocated after until_s. */
int64_t inventory_late_bytes(const struct inventory *inventory, const struct profile_stack *stack);

/* The suppressed bytes at one of the times that were asked for, else 0. */
int64_t inventory_suppressed_at(const struct inventory *inventory, double time_s);

#endif
