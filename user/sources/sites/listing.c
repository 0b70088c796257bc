#include "sources/sites/listing.h"

#include <math.h>

/* How many are listed by live bytes, and by each other measure. */
enum { MOST_LIVE = 2000, MOST_OTHERWISE = 200 };
enum listing_order { BY_GROWTH, BY_ALLOCATED, BY_AGE, BY_LIVE };

struct ranked_stack {
	double rank;
	unsigned index; /* in the profile */
};

static int64_t growth_of(const struct listing *listing, const struct profile_stack *stack)
{
	return stack->live_bytes - profile_checkpoint_bytes(listing->earlier, stack->id);
}

static double rank_of(const struct listing *listing, const struct profile_stack *stack,
		      enum listing_order order)
{
	if (order == BY_GROWTH)
		return fabs((double)growth_of(listing, stack));
	if (order == BY_AGE)
		return stack->age_s;
	return (double)(order == BY_LIVE ? stack->live_bytes : stack->allocated_bytes);
}

static int by_rank(const void *left, const void *right)
{
	const struct ranked_stack *a = left, *b = right;

	return (a->rank < b->rank) - (a->rank > b->rank);
}

/* Returns whether to list each of the profile's stacks; free it with g_free(). */
static bool *choose(const struct listing *listing, const struct profile *profile)
{
	unsigned count = profile->stacks->len;
	g_autoptr(GArray) ranking =
		g_array_sized_new(FALSE, FALSE, sizeof(struct ranked_stack), count);
	struct ranked_stack *ranked = (void *)g_array_set_size(ranking, count)->data;
	bool *listed = g_new0(bool, count + 1);

	for (enum listing_order order = 0; order <= BY_LIVE; order++) {
		unsigned most = order == BY_LIVE ? MOST_LIVE : MOST_OTHERWISE;

		for (unsigned i = 0; i < count; i++)
			ranked[i] = (struct ranked_stack){
				rank_of(listing, profile_at(profile, i), order), i
			};
		g_array_sort(ranking, by_rank);
		for (unsigned i = 0; i < MIN(count, most) && ranked[i].rank > 0; i++)
			listed[ranked[i].index] = true;
	}
	for (unsigned i = 0; i < count; i++) {
		const struct profile_stack *stack = profile_at(profile, i);

		listed[i] |= stack->kind == SITE_GIANT || stack->kind == SITE_FAILED;
		for (unsigned w = 0; w < listing->wanted->len; w++)
			listed[i] |= g_array_index(listing->wanted, uint32_t, w) == stack->id;
	}
	return listed;
}

static void add_site(struct sites *sites, const struct listing *listing,
		     const struct profile_stack *stack, const struct segment_stack *addresses,
		     int64_t growth_bytes)
{
	g_autoptr(GArray) frames =
		symbols_resolve_stack(listing->symbols, addresses->frames, addresses->depth);

	profile_stack_to_site(stack, frames, sites)->growth_bytes =
		isnan(listing->growth_from_s) ? FIGURE_ABSENT : growth_bytes;
}

int listing_make(const struct listing *listing, const struct profile *profile,
		 const struct job *job, struct sites **made)
{
	g_autofree bool *listed = choose(listing, profile);
	g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(struct segment_stack));
	struct profile_stack rest = { .kind = SITE_OTHER };
	int64_t rest_growth_bytes = 0;

	/* Read every address before the slow naming: the segment may vanish with its process. */
	for (unsigned i = 0; i < profile->stacks->len; i++) {
		const struct profile_stack *stack = profile_at(profile, i);
		struct segment_stack addresses;
		int err =
			listed[i] ? segment_read_stack(listing->segment, stack->id, &addresses) : 0;

		if (err)
			return err;
		if (listed[i]) {
			g_array_append_val(chosen, addresses);
		} else {
			profile_stack_add(&rest, stack);
			rest_growth_bytes += growth_of(listing, stack);
		}
	}

	struct sites *sites = *made = sites_new();

	sites->time_s = profile->time_s;
	sites->growth_span_s = fmax(sites->time_s - listing->growth_from_s, 0);
	sites->sample_bytes = profile->sample_bytes;
	sites->lost_samples = profile->lost_samples;
	for (unsigned i = 0; i < chosen->len && !job_cancelled(job); i++) {
		const struct segment_stack *addresses =
			&g_array_index(chosen, struct segment_stack, i);
		const struct profile_stack *stack = profile_find(profile, addresses->id);

		add_site(sites, listing, stack, addresses, growth_of(listing, stack));
	}
	if (rest.live_bytes || rest.allocated_bytes)
		add_site(sites, listing, &rest, &(struct segment_stack){ 0 }, rest_growth_bytes);
	sites_sort(sites);
	return 0;
}
