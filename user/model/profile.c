#include "model/profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct profile *profile_new(void)
{
	struct profile *profile = g_new0(struct profile, 1);

	profile->stacks = g_array_sized_new(FALSE, FALSE, sizeof(struct profile_stack), 1);
	return profile;
}

void profile_free(struct profile *profile)
{
	if (profile)
		g_array_unref(profile->stacks);
	g_free(profile);
}

static int64_t saturating_sum(int64_t a, int64_t b)
{
	return (int64_t)MIN((uint64_t)a + (uint64_t)b, UINT64_C(1) << 62);
}

void profile_stack_add(struct profile_stack *sum, const struct profile_stack *stack)
{
	sum->live_bytes = saturating_sum(sum->live_bytes, stack->live_bytes);
	if (stack->live_bytes)
		sum->age_s += (stack->age_s - sum->age_s) * (double)stack->live_bytes /
			      (double)sum->live_bytes;
	sum->resident_bytes = saturating_sum(sum->resident_bytes, stack->resident_bytes);
	sum->live_blocks += stack->live_blocks;
	sum->variance += stack->variance;
	sum->recent_bytes = saturating_sum(sum->recent_bytes, stack->recent_bytes);
	sum->allocated_bytes = saturating_sum(sum->allocated_bytes, stack->allocated_bytes);
	sum->allocs = saturating_sum(sum->allocs, stack->allocs);
}

/* For either kind of stack, since both begin with their id. */
static int by_id(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

static int by_id_then_size(const void *left, const void *right)
{
	const struct profile_stack *a = left, *b = right;

	return by_id(a, b) ?: (a->live_bytes < b->live_bytes) - (a->live_bytes > b->live_bytes);
}

void profile_finish(struct profile *profile)
{
	unsigned kept = 0;

	g_array_sort(profile->stacks, by_id_then_size);
	for (unsigned i = 0; i < profile->stacks->len; i++) {
		if (kept && profile_at(profile, kept - 1)->id == profile_at(profile, i)->id)
			profile_stack_add(profile_at(profile, kept - 1), profile_at(profile, i));
		else
			*profile_at(profile, kept++) = *profile_at(profile, i);
	}
	g_array_set_size(profile->stacks, kept);
}

const struct profile_stack *profile_find(const struct profile *profile, uint32_t id)
{
	return profile ? bsearch(&id, profile->stacks->data, profile->stacks->len,
				 sizeof(struct profile_stack), by_id)
		       : NULL;
}

struct site *profile_stack_to_site(const struct profile_stack *stack, const GArray *frames,
				   struct sites *sites)
{
	struct site *site = sites_add(sites, stack->kind);

	site->mapped_as = stack->mapped_as;
	site->stack_id = stack->id;
	site->live_bytes = stack->live_bytes;
	site->live_blocks = llround(fmin(stack->live_blocks, 0x1p62));
	site->error_bytes = llround(fmin(sqrt(stack->variance), 0x1p62));
	site->allocated_bytes = stack->allocated_bytes;
	site->allocs = stack->allocs;
	site->age_s = stack->age_s;
	for (unsigned i = 0; i < frames->len; i++)
		sites_add_frame(sites, site, &g_array_index(frames, struct frame, i));
	return site;
}

static void add_change(GArray *changes, uint32_t id, const struct profile_stack *before,
		       const struct profile_stack *after)
{
	static const struct profile_stack absent;
	struct profile_change change = { before ?: &absent, after ?: &absent, id, 0 };

	change.growth_bytes = change.after->live_bytes - change.before->live_bytes;
	g_array_append_val(changes, change);
}

static int by_growth_then_name(const void *left, const void *right)
{
	const struct profile_change *a = left, *b = right;

	if (a->growth_bytes != b->growth_bytes)
		return a->growth_bytes < b->growth_bytes ? 1 : -1;
	return strcmp(g_quark_to_string(a->id), g_quark_to_string(b->id));
}

GArray *profile_diff(const struct profile *before, const struct profile *after)
{
	GArray *changes = g_array_new(FALSE, FALSE, sizeof(struct profile_change));

	for (unsigned i = 0; i < after->stacks->len; i++) {
		const struct profile_stack *stack = profile_at(after, i);

		add_change(changes, stack->id, profile_find(before, stack->id), stack);
	}
	for (unsigned i = 0; before && i < before->stacks->len; i++) {
		const struct profile_stack *stack = profile_at(before, i);

		if (!profile_find(after, stack->id))
			add_change(changes, stack->id, stack, NULL);
	}
	g_array_sort(changes, by_growth_then_name);
	return changes;
}

static double freed_bytes(const struct profile_stack *stack)
{
	return (double)MAX(stack->allocated_bytes - stack->live_bytes, 0);
}

struct profile_checkpoint *profile_checkpoint_new(const struct profile *profile)
{
	struct profile_checkpoint *checkpoint = g_atomic_rc_box_alloc(
		sizeof(*checkpoint) + profile->stacks->len * sizeof(checkpoint->stacks[0]));

	checkpoint->time_s = profile->time_s;
	checkpoint->count = profile->stacks->len;
	for (unsigned i = 0; i < profile->stacks->len; i++) {
		const struct profile_stack *stack = profile_at(profile, i);

		checkpoint->stacks[i] =
			(struct profile_checkpoint_stack){ stack->id, (float)stack->peak_bytes,
							   (float)freed_bytes(stack),
							   stack->live_bytes };
	}
	return checkpoint;
}

static struct profile_checkpoint_stack stack_at(const struct profile_checkpoint *checkpoint,
						uint32_t id)
{
	const struct profile_checkpoint_stack *stack =
		checkpoint
			? bsearch(&id, checkpoint->stacks, checkpoint->count, sizeof(*stack), by_id)
			: NULL;

	return stack ? *stack : (struct profile_checkpoint_stack){ 0 };
}

int64_t profile_checkpoint_bytes(const struct profile_checkpoint *checkpoint, uint32_t id)
{
	return stack_at(checkpoint, id).live_bytes;
}

int64_t profile_growth(const struct profile_checkpoint *since, const struct profile_stack *stack)
{
	struct profile_checkpoint_stack then = stack_at(since, stack->id);
	int64_t rise_bytes = stack->live_bytes - then.live_bytes;

	if (rise_bytes <= 0 || !then.id ||
	    freed_bytes(stack) - then.freed_bytes < (double)rise_bytes / 10)
		return rise_bytes;

	int64_t beyond_bytes = MIN(stack->live_bytes - (int64_t)then.peak_bytes, rise_bytes);

	/* Each cycle is sampled anew, so its top passes the earlier ones by chance. */
	return (double)beyond_bytes > sqrt(stack->variance) ? beyond_bytes : 0;
}
