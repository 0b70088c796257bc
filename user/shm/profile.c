#include "shm/profile.h"

#include <math.h>

#include "base/clock.h"

/* Far above any real heap, and small enough that sums over a forged segment cannot overflow. */
#define MAX_STACK_BYTES (INT64_C(1) << 42)

struct profile_reader {
	struct profile *profile;
	GHashTable *indexes; /* from the id of each stack that has samples, to 1 + its index */
	double since_s;
	struct memory *memory;
	const struct job *job;
	size_t visited;
};

static bool should_continue(struct profile_reader *reader)
{
	return ++reader->visited % 4096 || !reader->job || !job_cancelled(reader->job);
}

static struct profile_stack *find_or_append(struct profile_reader *reader, uint32_t id)
{
	unsigned index =
		GPOINTER_TO_UINT(g_hash_table_lookup(reader->indexes, GUINT_TO_POINTER(id)));

	if (!index)
		index = g_array_append_vals(reader->profile->stacks,
					    &(struct profile_stack){ .id = id }, 1)
				->len;
	return profile_at(reader->profile, index - 1);
}

static bool add_sample(void *context, const struct segment_sample *sample)
{
	struct profile_reader *reader = context;
	unsigned known = reader->profile->stacks->len;
	struct profile_stack *stack = find_or_append(reader, sample->stack_id);
	double bytes = fmin((double)sample->bytes * sample->weight,
			    (double)(MAX_STACK_BYTES - stack->live_bytes));
	double birth_s = clock_from_monotonic_ns(sample->birth_ns);
	struct profile_stack one = {
		.live_bytes = llround(bytes),
		.live_blocks = sample->weight,
		/* The Horvitz-Thompson estimate: zero for a block that was sure to be sampled. */
		.variance = bytes * fmax(bytes - (double)sample->bytes, 0),
		.recent_bytes = birth_s > reader->since_s ? llround(bytes) : 0,
		.age_s = fmax(reader->profile->time_s - birth_s, 0),
	};

	if (reader->memory && sample->bytes) {
		int64_t resident_bytes = memory_resident_bytes(
			reader->memory, sample->address, sample->address + (uint64_t)sample->bytes);

		one.resident_bytes =
			llround(bytes * ((double)resident_bytes / (double)sample->bytes));
	}
	if (reader->profile->stacks->len > known)
		g_hash_table_insert(reader->indexes, GUINT_TO_POINTER(stack->id),
				    GUINT_TO_POINTER(known + 1));
	profile_stack_add(stack, &one);
	return should_continue(reader);
}

static bool add_stack(void *context, const struct segment_stack *listed)
{
	struct profile_reader *reader = context;
	struct profile_stack *stack = find_or_append(reader, listed->id);

	stack->kind = listed->kind;
	stack->allocated_bytes = MAX(listed->allocated_bytes, 0);
	stack->allocs = MAX(listed->allocs, 0);
	stack->peak_bytes = CLAMP(listed->peak_bytes, 0, MAX_STACK_BYTES);
	stack->peak_time_s = clock_from_monotonic_ns(listed->peak_ns);
	/* Inherited blocks have no samples of their own. */
	if (listed->kind == SITE_INHERITED) {
		stack->live_bytes = CLAMP(listed->live_bytes, 0, MAX_STACK_BYTES);
		stack->live_blocks = (double)MAX(listed->live_blocks, 0);
		stack->age_s = fmax(reader->profile->time_s - stack->peak_time_s, 0);
	}
	return should_continue(reader);
}

int segment_read_profile(const struct segment *segment, double since_s, struct memory *memory,
			 const struct job *job, struct profile **profile)
{
	struct profile *read = profile_new();
	struct profile_reader reader = {
		read, g_hash_table_new(NULL, NULL), since_s, memory, job, 0
	};
	const struct segment_info *info = segment_info(segment);
	struct segment_totals totals;

	read->time_s = clock_now_s();

	/* Samples first: the shim writes a stack before any sample that names it. */
	int err = segment_visit_samples(segment, add_sample, &reader);

	err = err ?: segment_visit_stacks(segment, add_stack, &reader);
	err = err ?: segment_read_totals(segment, &totals);
	g_hash_table_unref(reader.indexes);
	if (err) {
		profile_free(read);
		return err;
	}
	profile_finish(read);
	read->has_residency = memory && memory_check(memory) == 0;
	read->sample_bytes = info->sample_bytes;
	read->lost_samples = totals.lost_samples;
	read->exact = info->sample_bytes == 1 && info->min_size_bytes <= 1 && !totals.lost_samples;
	*profile = read;
	return 0;
}
