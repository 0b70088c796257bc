#include "gate/inventory.h"

#include "base/clock.h"
#include "gate/suppressions.h"

static int match_address(const struct inventory_request *request, GHashTable *known,
			 uint64_t address)
{
	int rule = SUPPRESSION_NONE;
	void *value;

	if (g_hash_table_lookup_extended(known, GSIZE_TO_POINTER(address), NULL, &value))
		return GPOINTER_TO_INT(value);

	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct frame));

	symbols_resolve(request->symbols, address, frames);
	for (unsigned i = 0; i < frames->len && rule == SUPPRESSION_NONE; i++)
		rule = suppressions_match(request->suppressions,
					  &g_array_index(frames, struct frame, i));
	g_hash_table_insert(known, GSIZE_TO_POINTER(address), GINT_TO_POINTER(rule));
	return rule;
}

static int *match_stacks(const struct inventory_request *request, const GArray *stacks)
{
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
	int *rules = g_new(int, stacks->len + 1);

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct tally_stack *stack = &g_array_index(stacks, struct tally_stack, i);

		rules[i] = SUPPRESSION_NONE;
		for (size_t f = 0; f < stack->depth && rules[i] == SUPPRESSION_NONE; f++)
			rules[i] = match_address(request, known, stack->frames[f]);
	}
	return rules;
}

/* The index of the first of the times that is not before time_s. */
static unsigned place(const GArray *times, double time_s)
{
	unsigned low = 0, high = times->len;

	while (low < high) {
		unsigned middle = low + (high - low) / 2;

		if (g_array_index(times, double, middle) < time_s)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool add_birth(void *context, const struct segment_sample *sample)
{
	struct inventory *inventory = context;
	const struct tally_stack *stack = tally_find(inventory->tally, sample->stack_id);

	if (stack && inventory_rule(inventory, stack) != SUPPRESSION_NONE) {
		int64_t *sum = &inventory->suppressed_bytes[place(
			inventory->times, clock_from_monotonic_ns(sample->birth_ns))];

		*sum += CLAMP(sample->bytes, 0, TALLY_MAX_BYTES - *sum);
	}
	return true;
}

/* The blocks' birth times say what was suppressed at moments between two inventories. */
static int sum_births(struct inventory *inventory, const struct segment *segment)
{
	int err = segment_visit_samples(segment, add_birth, inventory);

	for (unsigned i = 1; i < inventory->times->len; i++)
		inventory->suppressed_bytes[i] += inventory->suppressed_bytes[i - 1];
	return err;
}

struct inventory *inventory_take(const struct inventory_request *request, const struct job *job)
{
	struct tally *tally;

	if (tally_take(request->segment, request->since_s, job, &tally) < 0)
		return NULL;

	struct inventory *inventory = g_atomic_rc_box_new0(struct inventory);

	inventory->tally = tally;
	inventory->symbols = symbols_ref(request->symbols);
	inventory->times = g_array_ref(request->times);
	inventory->suppressed_bytes = g_new0(int64_t, request->times->len + 1);
	symbols_update(request->symbols, segment_list_modules(request->segment));
	if (request->suppressions)
		inventory->rules = match_stacks(request, tally->stacks);
	if (request->times->len && sum_births(inventory, request->segment) < 0)
		inventory_unref(g_steal_pointer(&inventory));
	return inventory;
}

struct inventory *inventory_ref(struct inventory *inventory)
{
	return inventory ? g_atomic_rc_box_acquire(inventory) : NULL;
}

static void clear_inventory(void *data)
{
	struct inventory *inventory = data;

	tally_unref(inventory->tally);
	symbols_unref(inventory->symbols);
	g_array_unref(inventory->times);
	g_free(inventory->rules);
	g_free(inventory->suppressed_bytes);
}

void inventory_unref(struct inventory *inventory)
{
	if (inventory)
		g_atomic_rc_box_release_full(inventory, clear_inventory);
}

int inventory_rule(const struct inventory *inventory, const struct tally_stack *stack)
{
	const struct tally_stack *first =
		&g_array_index(inventory->tally->stacks, struct tally_stack, 0);

	return inventory->rules ? inventory->rules[stack - first] : SUPPRESSION_NONE;
}

bool inventory_counts(const struct inventory *inventory, const struct tally_stack *stack)
{
	return stack->kind != SITE_INHERITED && stack->kind != SITE_FAILED &&
	       inventory_rule(inventory, stack) == SUPPRESSION_NONE;
}

bool inventory_hoards(const struct tally_stack *stack)
{
	enum { MIN_ALLOCS = 8 };

	return stack->allocs >= MIN_ALLOCS && stack->allocated_bytes / 2 <= stack->peak_bytes;
}

int64_t inventory_suppressed_at(const struct inventory *inventory, double time_s)
{
	unsigned at = place(inventory->times, time_s);

	return at < inventory->times->len ? inventory->suppressed_bytes[at] : 0;
}
