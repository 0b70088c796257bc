#include "sources/sites/listing.h"

#include <math.h>
#include <string.h>

/* How many are listed by live bytes, and by each other measure. */
enum { MOST_LIVE = 2000, MOST_OTHERWISE = 200 };
enum listing_order { BY_GROWTH, BY_ALLOCATED, BY_AGE, BY_LIVE };

struct ranked_stack {
	double rank;
	unsigned index; /* in the profile */
};

/* The stacks that have the same frames, and so make one site. */
struct site_sum {
	struct profile_stack stack;
	int64_t growth_bytes, net_change_bytes;
	GArray *frames; /* struct frame */
};

static double rank_of(const struct listing *listing, const struct profile_stack *stack,
		      enum listing_order order)
{
	if (order == BY_GROWTH)
		return fabs((double)profile_growth(listing->earlier, stack));
	if (order == BY_AGE)
		return stack->age_s;
	return (double)(order == BY_LIVE ? stack->live_bytes : stack->allocated_bytes);
}

static int by_rank(const void *left, const void *right)
{
	const struct ranked_stack *a = left, *b = right;

	return (a->rank < b->rank) - (a->rank > b->rank);
}

static bool is_wanted(const struct listing *listing, uint32_t id)
{
	for (unsigned i = 0; i < listing->wanted->len; i++) {
		if (g_array_index(listing->wanted, uint32_t, i) == id)
			return true;
	}
	return false;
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

		listed[i] |= stack->kind == SITE_GIANT || stack->kind == SITE_FAILED ||
			     stack->kind == SITE_BYPASSED || stack->kind == SITE_MMAP ||
			     is_wanted(listing, stack->id);
	}
	return listed;
}

static void add_stack(struct site_sum *sum, const struct listing *listing,
		      const struct profile_stack *stack)
{
	profile_stack_add(&sum->stack, stack);
	sum->growth_bytes += profile_growth(listing->earlier, stack);
	sum->net_change_bytes +=
		stack->live_bytes - profile_checkpoint_bytes(listing->earlier, stack->id);
}

/* The same for the same code, wherever its library was loaded and whatever that was called. */
static char *identify(enum site_kind kind, const GArray *frames)
{
	g_autoptr(GString) text = g_string_new(site_kind_name(kind));

	for (unsigned i = 0; i < frames->len; i++) {
		const struct frame *frame = &g_array_index(frames, struct frame, i);

		if ((frame->function && frame->file && frame->line) || frame_is_script(frame))
			g_string_append_printf(text, "\n%s %s:%d", frame->function,
					       frame->file ?: "", frame->line);
		else
			g_string_append_printf(text, "\n%s+%" G_GINT64_MODIFIER "x", frame->build_id ?: frame->module ?: "", frame->offset);
	}
	return g_compute_checksum_for_string(G_CHECKSUM_MD5, text->str, (gssize)text->len);
}

static void add_site(struct sites *sites, const struct listing *listing,
		     const struct profile *profile, const struct site_sum *sum)
{
	struct site *site = profile_stack_to_site(&sum->stack, sum->frames, sites);

	/* Inherited blocks have no samples, so their addresses are not known. */
	if (site->kind == SITE_MMAP || (profile->has_residency && site->kind != SITE_INHERITED))
		site->resident_bytes = sum->stack.resident_bytes;
	if (site->kind == SITE_MMAP)
		site->allocs = FIGURE_ABSENT;
	/* The size of a thread's stack is known only while it is there. */
	if (site->mapped_as == MAPPED_STACK)
		site->allocated_bytes = FIGURE_ABSENT;
	if (!isnan(listing->growth_from_s)) {
		site->growth_bytes = sum->growth_bytes;
		site->net_change_bytes = sum->net_change_bytes;
	}
}

static void add_named_sites(struct sites *sites, const struct listing *listing,
			    const struct profile *profile, const GArray *chosen,
			    const struct job *job)
{
	g_autoptr(GHashTable) by_identity =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct site_sum *sums = g_new0(struct site_sum, chosen->len + 1);
	unsigned count = 0;

	for (unsigned i = 0; i < chosen->len && !job_cancelled(job); i++) {
		const struct segment_stack *addresses =
			&g_array_index(chosen, struct segment_stack, i);
		const struct profile_stack *stack = profile_find(profile, addresses->id);
		g_autoptr(GArray) frames = symbols_resolve_stack(
			listing->symbols, addresses->frames, addresses->depth);
		char *identity = identify(stack->kind, frames);
		struct site_sum *sum = g_hash_table_lookup(by_identity, identity);

		/* The ledger finds a stack's name by its id, so a wanted one stays even if empty.
		 */
		if (!sum || is_wanted(listing, stack->id))
			sums[count++] =
				(struct site_sum){ .stack = { .id = stack->id,
							      .kind = stack->kind,
							      .mapped_as = stack->mapped_as },
						   .frames = g_steal_pointer(&frames) };
		sum = sum ?: &sums[count - 1];
		g_hash_table_insert(by_identity, identity, sum);
		add_stack(sum, listing, stack);
	}
	for (unsigned i = 0; i < count; i++) {
		add_site(sites, listing, profile, &sums[i]);
		g_array_unref(sums[i].frames);
	}
	g_free(sums);
}

/* Their samples outlive their blocks, and would look like leaks. */
static void leave_out_bypassed(struct sites *sites)
{
	enum { MAX_TITLE_BYTES = 200 };
	g_autoptr(GString) titles = g_string_new(NULL);

	for (unsigned i = 0; i < sites->list->len;) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->kind != SITE_BYPASSED) {
			i++;
			continue;
		}

		g_autofree char *title = site_title(site);

		if (titles->len < MAX_TITLE_BYTES && !strstr(titles->str, title))
			g_string_append_printf(titles, "%s%s", titles->len ? ", " : "", title);
		g_array_remove_index(sites->list, i);
	}
	if (titles->len)
		sites->bypassed = g_string_chunk_insert(sites->strings, titles->str);
}

int listing_read_stack(const struct listing *listing, uint32_t id, struct segment_stack *stack)
{
	_Static_assert((int)SITE_LOG_MAX_FRAMES <= (int)SEGMENT_MAX_FRAMES, "every frame has room");

	if (id < SITE_LOG_FIRST_ID)
		return segment_read_stack(listing->segment, id, stack);
	*stack = (struct segment_stack){ .id = id };
	stack->depth = site_log_read_stack(listing->log, id, stack->frames);
	return 0;
}

int listing_make(const struct listing *listing, const struct profile *profile,
		 const struct job *job, struct sites **made)
{
	g_autofree bool *listed = choose(listing, profile);
	g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(struct segment_stack));
	g_autoptr(GArray) no_frames = g_array_new(FALSE, FALSE, sizeof(struct frame));
	struct site_sum rest = { .stack.kind = SITE_OTHER, .frames = no_frames };

	/* Read every address before the slow naming: the segment may vanish with its process. */
	for (unsigned i = 0; i < profile->stacks->len; i++) {
		const struct profile_stack *stack = profile_at(profile, i);
		struct segment_stack addresses;
		int err = listed[i] ? listing_read_stack(listing, stack->id, &addresses) : 0;

		if (err)
			return err;
		if (listed[i])
			g_array_append_val(chosen, addresses);
		else
			add_stack(&rest, listing, stack);
	}

	struct sites *sites = *made = sites_new();

	sites->time_s = profile->time_s;
	sites->growth_span_s = fmax(sites->time_s - listing->growth_from_s, 0);
	sites->sample_bytes = profile->sample_bytes;
	sites->lost_samples = profile->lost_samples;
	sites->since_attach = !listing->segment || segment_info(listing->segment)->injected;
	add_named_sites(sites, listing, profile, chosen, job);
	if (rest.stack.live_bytes || rest.stack.allocated_bytes)
		add_site(sites, listing, profile, &rest);
	sites_sort(sites);
	leave_out_bypassed(sites);
	return 0;
}
