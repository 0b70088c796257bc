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
	struct stack_charge charge = { .stack = stack, .bytes = bytes, .verb = verb };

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

static char *charge_phrase(const struct stack_charge *charge, int64_t blocks, bool exact)
{
	GString *phrase = g_string_new(NULL);

	if (charge->others)
		g_string_printf(phrase, "and %u more with the same last calls ", charge->others);
	g_string_append_printf(phrase, "%s %s%s", charge->verb, exact ? "" : "about ",
			       units_bytes(charge->bytes).text);
	if (blocks && !charge->others)
		g_string_append_printf(phrase, " (%s %s%s live)", units_count(blocks).text,
				       charge->stack->kind == SITE_MMAP ? "mapping" : "block",
				       blocks == 1 ? "" : "s");
	return g_string_free(phrase, FALSE);
}

/* The sure charges come first. */
static int by_certainty(const void *left, const void *right)
{
	const struct stack_charge *a = left, *b = right;

	return a->is_upper_bound - b->is_upper_bound ?: by_bytes(a, b);
}

static void describe_rest(struct gate_finding *finding, const GArray *charges, unsigned shown)
{
	int64_t bytes = 0, stacks = 0;

	for (unsigned i = shown; i < charges->len; i++) {
		const struct stack_charge *charge = &g_array_index(charges, struct stack_charge, i);

		bytes += charge->is_upper_bound ? 0 : charge->bytes;
		stacks += charge->is_upper_bound ? 0 : 1 + charge->others;
	}
	if (stacks)
		gate_finding_advise(finding, "%s more stack%s for %s; --stacks N shows more.",
				    units_count(stacks).text,
				    stacks == 1 ? " accounts" : "s account",
				    units_bytes(bytes).text);
}

/* Says so if the call that allocated has no line. */
static void hint_at_debug_information(struct gate_finding *finding, const struct site *site)
{
	const struct frame *frame =
		site->frames->len ? &g_array_index(site->frames, struct frame, site_caller(site))
				  : NULL;

	if (frame && frame->module && !frame->line)
		gate_finding_advise(
			finding,
			"%s has no debug information. For %s, build it with -g and do not "
			"strip it, or install its debug package.",
			frame->module, frame->function ? "lines" : "names and lines");
}

void blame(struct gate_finding *finding, const struct inventory *inventory, GArray *charges)
{
	unsigned shown = MIN(charges->len, MAX(MAX_CULPRITS, finding->whole_stacks));

	if (!inventory) {
		gate_finding_advise(finding,
				    "There are no stacks, as the shim did not see its heap.");
		return;
	}
	g_array_sort(charges, by_certainty);
	finding->culprits = sites_new();
	for (unsigned i = 0; i < shown; i++) {
		const struct stack_charge *charge = &g_array_index(charges, struct stack_charge, i);
		const struct site *site =
			inventory_add_site(inventory, charge->stack, finding->culprits);

		g_ptr_array_add(finding->charges, charge_phrase(charge, site->live_blocks,
								inventory->profile->exact));
	}
	describe_rest(finding, charges, shown);
	if (shown)
		hint_at_debug_information(finding, (struct site *)finding->culprits->list->data);
	if (inventory->profile->sample_bytes != 1)
		gate_finding_advise(finding, "The stacks are sampled; --sample 1 names every one.");
	else if (!shown)
		gate_finding_advise(
			finding,
			"No stack accounts for it. The bytes are outside the heap, under "
			"--min-size or "
			"counted without a stack, or else the stacks' peaks only came to overlap.");
}
