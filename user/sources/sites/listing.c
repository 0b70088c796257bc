#include "sources/sites/listing.h"

#include <math.h>
#include <stdlib.h>

/* How many are listed by live bytes, and by each other measure. */
enum { MOST_LIVE = 2000, MOST_OTHERWISE = 200 };

struct candidate {
	const struct tally_stack *stack;
	int64_t growth_bytes;
	double rank;
	bool listed;
};

static double live_rank(const struct candidate *candidate)
{
	return (double)candidate->stack->live_bytes;
}

static double growth_rank(const struct candidate *candidate)
{
	return fabs((double)candidate->growth_bytes);
}

static double allocated_rank(const struct candidate *candidate)
{
	return (double)candidate->stack->allocated_bytes;
}

static double age_rank(const struct candidate *candidate)
{
	return candidate->stack->age_s;
}

static int by_rank(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return (a->rank < b->rank) - (a->rank > b->rank);
}

static void list_leaders(GArray *candidates, double (*rank)(const struct candidate *),
			 unsigned most)
{
	struct candidate *all = (void *)candidates->data;

	for (unsigned i = 0; i < candidates->len; i++)
		all[i].rank = rank(&all[i]);
	g_array_sort(candidates, by_rank);
	for (unsigned i = 0; i < MIN(candidates->len, most) && all[i].rank > 0; i++)
		all[i].listed = true;
}

static GArray *choose(const struct listing *listing)
{
	const GArray *stacks = listing->tally->stacks;
	GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct tally_stack *stack = &g_array_index(stacks, struct tally_stack, i);
		const struct tally_stack *before = tally_find(listing->earlier, stack->id);
		struct candidate candidate = {
			.stack = stack,
			.growth_bytes = stack->live_bytes - (before ? before->live_bytes : 0),
			.listed = stack->kind == SITE_GIANT || stack->kind == SITE_FAILED,
		};

		for (unsigned w = 0; w < listing->wanted->len; w++)
			candidate.listed |=
				g_array_index(listing->wanted, uint32_t, w) == stack->id;
		g_array_append_val(candidates, candidate);
	}
	list_leaders(candidates, growth_rank, MOST_OTHERWISE);
	list_leaders(candidates, allocated_rank, MOST_OTHERWISE);
	list_leaders(candidates, age_rank, MOST_OTHERWISE);
	list_leaders(candidates, live_rank, MOST_LIVE);
	return candidates;
}

static void merge(struct candidate *rest, struct tally_stack *sum, const struct candidate *one)
{
	const struct tally_stack *stack = one->stack;

	sum->live_bytes += stack->live_bytes;
	sum->live_blocks += stack->live_blocks;
	sum->error_bytes = llround(hypot((double)sum->error_bytes, (double)stack->error_bytes));
	sum->allocated_bytes += MIN(stack->allocated_bytes, INT64_MAX - sum->allocated_bytes);
	if (stack->live_bytes)
		sum->age_s += (stack->age_s - sum->age_s) * (double)stack->live_bytes /
			      (double)sum->live_bytes;
	rest->growth_bytes += one->growth_bytes;
	rest->listed |= stack->live_bytes || stack->allocated_bytes;
}

static void add_site(struct sites *sites, const struct listing *listing,
		     const struct candidate *candidate)
{
	struct site *site = tally_add_site(sites, candidate->stack, listing->symbols);

	if (!isnan(listing->growth_from_s))
		site->growth_bytes = candidate->growth_bytes;
}

struct sites *listing_make(const struct listing *listing, const struct job *job)
{
	g_autoptr(GArray) candidates = choose(listing);
	struct tally_stack sum = { .kind = SITE_OTHER };
	struct candidate rest = { .stack = &sum };
	struct sites *sites = sites_new();

	sites->time_s = listing->tally->time_s;
	sites->growth_span_s = fmax(sites->time_s - listing->growth_from_s, 0);
	sites->sample_bytes = listing->tally->sample_bytes;
	sites->lost_samples = listing->tally->lost_samples;
	for (unsigned i = 0; i < candidates->len && !job_cancelled(job); i++) {
		const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);

		if (candidate->listed)
			add_site(sites, listing, candidate);
		else
			merge(&rest, &sum, candidate);
	}
	if (rest.listed)
		add_site(sites, listing, &rest);
	sites_sort(sites);
	return sites;
}
