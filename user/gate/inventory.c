#include "gate/inventory.h"

#include <math.h>

#include "base/clock.h"
#include "gate/suppressions.h"

struct rule_matcher {
	const struct inventory *inventory;
	GHashTable *known; /* from each return address so far, to its rule */
};

static int match_address(const struct rule_matcher *matcher, uint64_t address)
{
	int rule = SUPPRESSION_NONE;
	void *value;

	if (g_hash_table_lookup_extended(matcher->known, GSIZE_TO_POINTER(address), NULL, &value))
		return GPOINTER_TO_INT(value);

	g_autoptr(GArray) frames = symbols_resolve_stack(matcher->inventory->symbols, &address, 1);

	for (unsigned i = 0; i < frames->len && rule == SUPPRESSION_NONE; i++)
		rule = suppressions_match(matcher->inventory->suppressions,
					  &g_array_index(frames, struct frame, i));
	g_hash_table_insert(matcher->known, GSIZE_TO_POINTER(address), GINT_TO_POINTER(rule));
	return rule;
}

static int match_frames(const struct rule_matcher *matcher, const struct segment_stack *listed)
{
	const struct inventory *inventory = matcher->inventory;
	int rule = SUPPRESSION_NONE;

	for (size_t i = 0; i < listed->depth && rule == SUPPRESSION_NONE; i++)
		rule = match_address(matcher, listed->frames[i]);
	if (rule == SUPPRESSION_NONE && suppressions_have_chain(inventory->suppressions)) {
		g_autoptr(GArray) frames =
			symbols_resolve_stack(inventory->symbols, listed->frames, listed->depth);

		rule = suppressions_match_chain(inventory->suppressions, frames);
	}
	return rule;
}

static bool match_stack(void *context, const struct segment_stack *listed)
{
	const struct rule_matcher *matcher = context;
	const struct profile *profile = matcher->inventory->profile;
	const struct profile_stack *stack = profile_find(profile, listed->id);

	if (stack)
		matcher->inventory->rules[stack - profile_at(profile, 0)] =
			match_frames(matcher, listed);
	return true;
}

int inventory_match(const struct inventory *inventory, uint32_t stack_id)
{
	struct segment_stack listed;

	if (!inventory->suppressions || segment_read_stack(inventory->segment, stack_id, &listed))
		return SUPPRESSION_NONE;

	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);

	return match_frames(&(struct rule_matcher){ inventory, known }, &listed);
}

/* The index of the first of the times that is not before time_s. */
static unsigned time_index(const GArray *times, double time_s)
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
	const struct profile_stack *stack = profile_find(inventory->profile, sample->stack_id);

	if (stack && inventory_rule(inventory, stack) != SUPPRESSION_NONE) {
		int64_t *sum = &inventory->suppressed_bytes[time_index(
			inventory->times, clock_from_monotonic_ns(sample->birth_ns))];

		*sum += CLAMP(sample->bytes, 0, (INT64_C(1) << 42) - *sum);
	}
	return true;
}

static int apply_suppressions(struct inventory *inventory)
{
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
	struct rule_matcher matcher = { inventory, known };

	inventory->rules = g_new(int, inventory->profile->stacks->len + 1);
	for (unsigned i = 0; i < inventory->profile->stacks->len; i++)
		inventory->rules[i] = SUPPRESSION_NONE;
	inventory->suppressed_bytes = g_new0(int64_t, inventory->times->len + 1);

	int err = segment_visit_stacks(inventory->segment, match_stack, &matcher);

	/* The blocks' birth times say what was suppressed at moments between two inventories. */
	if (!err && inventory->times->len)
		err = segment_visit_samples(inventory->segment, add_birth, inventory);
	for (unsigned i = 1; i < inventory->times->len; i++)
		inventory->suppressed_bytes[i] += inventory->suppressed_bytes[i - 1];
	return err;
}

static bool add_late(void *context, const struct segment_sample *sample)
{
	struct inventory *inventory = context;
	const struct profile *profile = inventory->profile;
	const struct profile_stack *stack =
		clock_from_monotonic_ns(sample->birth_ns) > inventory->until_s
			? profile_find(profile, sample->stack_id)
			: NULL;

	if (stack) {
		int64_t *sum = &inventory->late_bytes[stack - profile_at(profile, 0)];

		*sum += llround(fmax(fmin((double)sample->bytes * sample->weight,
					  (double)(stack->recent_bytes - *sum)),
				     0));
	}
	return true;
}

bool inventory_take(struct inventory *inventory, const struct job *job)
{
	if (segment_read_profile(inventory->segment, inventory->since_s, NULL, job,
				 &inventory->profile))
		return false;
	symbols_update(inventory->symbols, segment_list_modules(inventory->segment));
	symbols_use_scripts(inventory->symbols, segment_script_frames(inventory->segment));
	/* One that is taken in the background is not the closing one. */
	if (!job && isfinite(inventory->until_s)) {
		inventory->late_bytes = g_new0(int64_t, inventory->profile->stacks->len + 1);
		if (segment_visit_samples(inventory->segment, add_late, inventory))
			return false;
	}
	return !inventory->suppressions || apply_suppressions(inventory) == 0;
}

void inventory_free(struct inventory *inventory)
{
	if (!inventory)
		return;
	segment_unref(inventory->segment);
	symbols_unref(inventory->symbols);
	g_clear_pointer(&inventory->suppressions, g_array_unref);
	g_array_unref(inventory->times);
	profile_free(inventory->profile);
	g_free(inventory->rules);
	g_free(inventory->late_bytes);
	g_free(inventory->suppressed_bytes);
	g_free(inventory);
}

struct site *inventory_add_site(const struct inventory *inventory,
				const struct profile_stack *stack, struct sites *sites)
{
	struct segment_stack addresses;

	/* If this fails there are no frames, and the site is titled "(no stack)". */
	segment_read_stack(inventory->segment, stack->id, &addresses);

	g_autoptr(GArray) frames =
		symbols_resolve_stack(inventory->symbols, addresses.frames, addresses.depth);

	return profile_stack_to_site(stack, frames, sites);
}

int inventory_rule(const struct inventory *inventory, const struct profile_stack *stack)
{
	return inventory->rules ? inventory->rules[stack - profile_at(inventory->profile, 0)]
				: SUPPRESSION_NONE;
}

bool inventory_counts(const struct inventory *inventory, const struct profile_stack *stack)
{
	return stack->kind != SITE_INHERITED && stack->kind != SITE_FAILED &&
	       inventory_rule(inventory, stack) == SUPPRESSION_NONE;
}

bool inventory_hoards(const struct profile_stack *stack)
{
	enum { MIN_ALLOCS = 8 };

	return stack->allocs >= MIN_ALLOCS && stack->allocated_bytes / 2 <= stack->peak_bytes;
}

int64_t inventory_late_bytes(const struct inventory *inventory, const struct profile_stack *stack)
{
	return inventory->late_bytes
		       ? inventory->late_bytes[stack - profile_at(inventory->profile, 0)]
		       : 0;
}

int64_t inventory_suppressed_at(const struct inventory *inventory, double time_s)
{
	unsigned at = time_index(inventory->times, time_s);

	return at < inventory->times->len ? inventory->suppressed_bytes[at] : 0;
}
