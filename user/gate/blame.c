#include "gate/blame.h"

#include "base/units.h"

enum { MAX_CULPRITS = 5 };

GArray *charges_new(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct charge));
}

void charges_add(GArray *charges, const struct tally_stack *stack, int64_t bytes, const char *verb)
{
	struct charge charge = { stack, bytes, stack->live_blocks, verb };

	if (bytes > 0)
		g_array_append_val(charges, charge);
}

static int by_bytes(const void *left, const void *right)
{
	const struct charge *a = left, *b = right;

	return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

void charges_sort(GArray *charges)
{
	g_array_sort(charges, by_bytes);
}

GArray *charges_of_holders(const struct inventory *inventory, enum holding holding)
{
	const GArray *stacks = inventory->tally->stacks;
	GArray *charges = charges_new();

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct tally_stack *stack = &g_array_index(stacks, struct tally_stack, i);

		if (!inventory_counts(inventory, stack))
			continue;
		if (holding == HOLDING_AT_END)
			charges_add(charges, stack, stack->live_bytes, "holds");
		else
			charges_add(charges, stack, stack->peak_bytes, "held up to");
	}
	charges_sort(charges);
	return charges;
}

void blame(struct gate_finding *finding, const struct inventory *inventory, GArray *charges)
{
	bool exact = inventory->tally->exact;

	charges_sort(charges);
	finding->culprits = sites_new();
	for (unsigned i = 0; i < MIN(charges->len, MAX_CULPRITS); i++) {
		const struct charge *charge = &g_array_index(charges, struct charge, i);
		int64_t blocks = charge->stack->live_blocks;
		GString *phrase = g_string_new(charge->verb);

		g_string_append_printf(phrase, " %s%s", exact ? "" : "about ",
				       units_bytes(charge->bytes).text);
		if (blocks)
			g_string_append_printf(phrase, " (%s block%s live)",
					       units_count(blocks).text, blocks == 1 ? "" : "s");
		g_ptr_array_add(finding->charges, g_string_free(phrase, FALSE));
		tally_add_site(finding->culprits, charge->stack, inventory->symbols);
	}
	if (inventory->tally->sample_bytes != 1 && !finding->remedy)
		finding->remedy = g_strdup("The stacks are sampled; --sample 1 names every one.");
}
