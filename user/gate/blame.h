/* blame: names the stacks that account for a failed check. */
#ifndef ACCOUNTD_GATE_BLAME_H
#define ACCOUNTD_GATE_BLAME_H

#include "gate/inventory.h"
#include "gate/result.h"

/* The bytes for which one stack is to blame. */
struct stack_charge {
	const struct profile_stack *stack;
	int64_t bytes;
	const char *verb; /* "holds" */
	unsigned others; /* how many more stacks, with the same last calls, the bytes are also of */
	bool is_upper_bound;
};

GArray *charges_new(void);

/* Leaves out a charge of no bytes. */
void charges_add(GArray *charges, const struct profile_stack *stack, int64_t bytes,
		 const char *verb);

enum holding { HOLDING_AT_END, HOLDING_AT_PEAK };

/* Charges each stack that counts with what it held, and sorts them. */
GArray *charges_of_holders(const struct inventory *inventory, enum holding holding);

/*
 * Gives the finding the largest charges, which are on stacks of the inventory, and the sum of the
 * rest. With none, it says why. The inventory may be NULL.
 */
void blame(struct gate_finding *finding, const struct inventory *inventory, GArray *charges);

#endif
