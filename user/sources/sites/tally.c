#include "sources/sites/tally.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"

/* The sums of one stack's samples, each weighted. */
struct sums {
	double bytes, blocks, variance, recent_bytes, byte_seconds;
};

struct walk {
	struct tally *tally;
	GHashTable *sums; /* by stack id */
	double since_s;
	const struct job *job;
	size_t visited;
};

static bool go_on(struct walk *walk)
{
	return ++walk->visited % 4096 || !walk->job || !job_cancelled(walk->job);
}

static bool add_sample(void *context, const struct segment_sample *sample)
{
	struct walk *walk = context;
	struct sums *sums = g_hash_table_lookup(walk->sums, GUINT_TO_POINTER(sample->stack_id));
	double bytes = (double)sample->bytes * sample->weight;
	double birth_s = clock_from_monotonic_ns(sample->birth_ns);

	if (!sums) {
		sums = g_new0(struct sums, 1);
		g_hash_table_insert(walk->sums, GUINT_TO_POINTER(sample->stack_id), sums);
	}
	sums->bytes += bytes;
	sums->blocks += sample->weight;
	/* The Horvitz-Thompson estimate, which is zero for a block that was sure to be sampled. */
	sums->variance += bytes * (bytes - (double)sample->bytes);
	sums->recent_bytes += birth_s > walk->since_s ? bytes : 0;
	sums->byte_seconds += bytes * fmax(walk->tally->time_s - birth_s, 0);
	return go_on(walk);
}

static int64_t bounded(double sum)
{
	return sum > 0 ? llround(fmin(sum, TALLY_MAX_BYTES)) : 0;
}

static void append_stack(struct tally *tally, struct tally_stack stack, const struct sums *sums)
{
	if (sums) {
		stack.live_bytes = bounded(sums->bytes);
		stack.live_blocks = bounded(sums->blocks);
		stack.error_bytes = bounded(sqrt(sums->variance));
		stack.recent_bytes = bounded(sums->recent_bytes);
		stack.age_s = stack.live_bytes ? sums->byte_seconds / sums->bytes : 0;
		stack.age_s = isfinite(stack.age_s) ? stack.age_s : 0;
	}
	g_array_append_val(tally->stacks, stack);
}

static bool add_stack(void *context, const struct segment_stack *listed)
{
	struct walk *walk = context;
	struct tally_stack stack = {
		.id = listed->id,
		.kind = listed->kind,
		.allocated_bytes = MAX(listed->allocated_bytes, 0),
		.allocs = listed->allocs,
		.peak_bytes = bounded((double)listed->peak_bytes),
		.peak_time_s = clock_from_monotonic_ns(listed->peak_ns),
		.depth = listed->depth,
		.frames = g_memdup2(listed->frames, listed->depth * sizeof(listed->frames[0])),
	};

	/* Inherited blocks have no samples of their own. */
	if (listed->kind == SITE_INHERITED) {
		stack.live_bytes = bounded((double)listed->live_bytes);
		stack.live_blocks = bounded((double)listed->live_blocks);
		stack.age_s = fmax(walk->tally->time_s - stack.peak_time_s, 0);
	}
	append_stack(walk->tally, stack,
		     g_hash_table_lookup(walk->sums, GUINT_TO_POINTER(listed->id)));
	g_hash_table_remove(walk->sums, GUINT_TO_POINTER(listed->id));
	return go_on(walk);
}

/* Samples whose stack the page does not list still count. */
static void add_stackless(void *id, void *sums, void *tally)
{
	append_stack(tally, (struct tally_stack){ .id = GPOINTER_TO_UINT(id) }, sums);
}

static int by_id(const void *left, const void *right)
{
	const struct tally_stack *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static void clear_stack(void *data)
{
	g_free(((struct tally_stack *)data)->frames);
}

int tally_take(const struct segment *segment, double since_s, const struct job *job,
	       struct tally **tally)
{
	g_autoptr(GHashTable) sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	struct tally *taken = g_atomic_rc_box_new0(struct tally);
	struct walk walk = { taken, sums, since_s, job, 0 };
	const struct segment_info *info = segment_info(segment);
	struct segment_totals totals;

	taken->time_s = clock_now_s();
	taken->stacks = g_array_new(FALSE, FALSE, sizeof(struct tally_stack));
	g_array_set_clear_func(taken->stacks, clear_stack);

	/* Samples first: a stack is in the page before any sample that names it. */
	int err = segment_visit_samples(segment, add_sample, &walk);

	if (!err)
		err = segment_visit_stacks(segment, add_stack, &walk);
	if (!err)
		err = segment_read_totals(segment, &totals);
	if (err) {
		tally_unref(taken);
		return err;
	}
	g_hash_table_foreach(sums, add_stackless, taken);
	g_array_sort(taken->stacks, by_id);
	taken->sample_bytes = info->sample_bytes;
	taken->lost_samples = totals.lost_samples;
	taken->exact = info->sample_bytes == 1 && info->min_size_bytes <= 1 && !totals.lost_samples;
	*tally = taken;
	return 0;
}

struct tally *tally_ref(struct tally *tally)
{
	return g_atomic_rc_box_acquire(tally);
}

static void clear_tally(void *data)
{
	g_array_unref(((struct tally *)data)->stacks);
}

void tally_unref(struct tally *tally)
{
	if (tally)
		g_atomic_rc_box_release_full(tally, clear_tally);
}

const struct tally_stack *tally_find(const struct tally *tally, uint32_t stack_id)
{
	struct tally_stack key = { .id = stack_id };

	if (!tally || !tally->stacks->len)
		return NULL;
	return bsearch(&key, tally->stacks->data, tally->stacks->len, sizeof(key), by_id);
}

struct site *tally_add_site(struct sites *sites, const struct tally_stack *stack,
			    struct symbols *symbols)
{
	g_autoptr(GArray) frames = symbols_resolve_stack(symbols, stack->frames, stack->depth);
	struct site *site = sites_add(sites, stack->kind);

	site->stack_id = stack->id;
	site->live_bytes = stack->live_bytes;
	site->live_blocks = stack->live_blocks;
	site->error_bytes = stack->error_bytes;
	site->allocated_bytes = stack->allocated_bytes;
	site->age_s = stack->age_s;
	for (unsigned i = 0; i < frames->len; i++)
		sites_add_frame(sites, site, &g_array_index(frames, struct frame, i));
	return site;
}
