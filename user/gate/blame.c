#include "gate/blame.h"

#include "base/units.h"

enum { MAX_CULPRITS = 5 };

GArray *charges_new(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct stack_charge));
}

void charges_add(GArray *charges, const struct profile_stack *stack, int64_t bytes,
		 const char *verb)
{
	struct stack_charge charge = { stack, bytes, verb };

	if (bytes > 0)
		g_array_append_val(charges, charge);
}

static int by_bytes(const void *left, const void *right)
{
	const struct stack_charge *a = left, *b = right;

	return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

GArray *charges_of_holders(const struct inventory *inventory, enum holding holding)
{
	const GArray *stacks = inventory->profile->stacks;
	GArray *charges = charges_new();

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct profile_stack *stack = &g_array_index(stacks, struct profile_stack, i);

		if (!inventory_counts(inventory, stack))
			continue;
		if (holding == HOLDING_AT_END)
			charges_add(charges, stack, stack->live_bytes, "holds");
		else
			charges_add(charges, stack, stack->peak_bytes, "held up to");
	}
	g_array_sort(charges, by_bytes);
	return charges;
}

void blame(struct gate_finding *finding, const struct inventory *inventory, GArray *charges)
{
	bool exact = inventory->profile->exact;

	g_array_sort(charges, by_bytes);
	finding->culprits = sites_new();
	for (unsigned i = 0; i < MIN(charges->len, MAX(MAX_CULPRITS, finding->whole_stacks)); i++) {
		const struct stack_charge *charge = &g_array_index(charges, struct stack_charge, i);
		int64_t blocks = inventory_add_site(inventory, charge->stack, finding->culprits)
					 ->live_blocks;
		GString *phrase = g_string_new(charge->verb);

		g_string_append_printf(phrase, " %s%s", exact ? "" : "about ",
				       units_bytes(charge->bytes).text);
		if (blocks)
			g_string_append_printf(phrase, " (%s block%s live)",
					       units_count(blocks).text, blocks == 1 ? "" : "s");
		g_ptr_array_add(finding->charges, g_string_free(phrase, FALSE));
	}
	if (inventory->profile->sample_bytes != 1 && !finding->remedy)
		finding->remedy = g_strdup("The stacks are sampled; --sample 1 names every one.");
}
