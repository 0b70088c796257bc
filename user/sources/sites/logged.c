#include "sources/sites/logged.h"

#include <math.h>
#include <string.h>

#include "allocators/mappers.h"
#include "base/clock.h"
#include "target/ranges.h"
#include "target/stacks.h"
#include "target/tmpfs.h"

/* Nearly every program maps a little. Mappings are listed once they hold this much in all. */
enum { LEAST_LISTED_BYTES = 256 * 1024 };

static int by_address(const void *left, const void *right)
{
	const struct logged_block *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

static struct profile_stack sample_of(const struct logged_block *block, struct memory *memory,
				      double now_s)
{
	double weight = logged_block_weight(block), bytes = weight * (double)block->bytes;
	int64_t resident_bytes =
		memory ? memory_resident_bytes(memory, block->address,
					       block->address + (uint64_t)block->bytes)
		       : 0;

	return (struct profile_stack){ .live_bytes = llround(bytes),
				       .live_blocks = weight,
				       .resident_bytes = llround(weight * (double)resident_bytes),
				       /* The Horvitz-Thompson estimate, as for the shim's. */
				       .variance = bytes * (bytes - (double)block->bytes),
				       .age_s = fmax(now_s - block->birth_s, 0) };
}

struct profile *logged_heap(struct site_log *log, struct memory *memory)
{
	struct profile *profile = profile_new();
	g_autoptr(GArray) blocks = site_log_read_heap(log, profile);

	profile->time_s = clock_now_s();
	g_array_sort(blocks, by_address);
	for (guint i = 0; i < blocks->len; i++) {
		const struct logged_block *block = &g_array_index(blocks, struct logged_block, i);
		struct profile_stack sample = sample_of(block, memory, profile->time_s);

		profile_stack_add((struct profile_stack *)profile_find(profile, block->stack_id),
				  &sample);
	}
	profile->has_residency = memory && memory_check(memory) == 0;
	return profile;
}

/* The mappings of one stack. */
struct mapper {
	bool is_allocator;
	const char *library; /* or NULL */
	struct profile_stack sum;
	int64_t bytes_as[MAPPED_SHARED + 1];
};

struct mapping_survey {
	const struct listing *listing;
	struct memory *memory;
	double opened_s;
	struct tmpfs_mounts mounts;
	GHashTable *mappers;	    /* struct mapper, by stack id */
	GArray *thread_stacks;	    /* struct address_range: those that have a creator */
	struct mapped_range *range; /* the one being measured */
	const struct mapping *part; /* and the kernel's mapping that this part of it is in */
};

static struct mapper *mapper_of(struct mapping_survey *survey, uint32_t id)
{
	struct mapper *mapper = g_hash_table_lookup(survey->mappers, GUINT_TO_POINTER(id));
	struct segment_stack addresses;

	if (mapper)
		return mapper;
	mapper = g_new0(struct mapper, 1);
	mapper->sum = (struct profile_stack){ .id = id, .kind = SITE_MMAP };
	g_hash_table_insert(survey->mappers, GUINT_TO_POINTER(id), mapper);
	if (listing_read_stack(survey->listing, id, &addresses) || !addresses.depth)
		return mapper;

	g_autoptr(GArray) frames =
		symbols_resolve_stack(survey->listing->symbols, addresses.frames, addresses.depth);
	const char *path = NULL;

	/* A script's frame is in no file of code. */
	for (guint i = 0; !path && i < frames->len; i++)
		path = g_array_index(frames, struct frame, i).module;
	mapper->is_allocator = mappers_is_allocator(frames);
	mapper->library =
		path ? g_intern_string(strrchr(path, '/') ? strrchr(path, '/') + 1 : path) : NULL;
	return mapper;
}

static void count_pages(void *context, uint64_t start, uint64_t end)
{
	const struct mapping_survey *survey = context;
	struct mapped_range *range = survey->range;

	range->resident_bytes += memory_count(survey->memory, start, end, PAGES_ANONYMOUS);
	range->swapped_bytes += memory_count(survey->memory, start, end, PAGES_SWAPPED);
	if (survey->part && survey->part->inode)
		range->resident_bytes += memory_count(survey->memory, start, end, PAGES_BACKED);
}

/* What is newer than the reader's list of mappings may be missing from it, and is not gone. */
static void begin_measuring(struct mapping_survey *survey, struct mapped_range *range)
{
	survey->range = range;
	survey->part = NULL;
	range->resident_bytes = range->swapped_bytes = 0;
	range->is_gone = range->birth_s < survey->opened_s;
}

/* A stack belongs to the thread that was created on it last. The threads are in address order. */
static void measure_threads(struct mapping_survey *survey, struct mapped_range *threads,
			    guint count)
{
	g_autoptr(GArray) stacks = stacks_find(survey->memory);

	for (guint i = 0; i < count; i++)
		begin_measuring(survey, &threads[i]);
	for (guint i = 0, next = 0; i < stacks->len; i++) {
		struct address_range stack = g_array_index(stacks, struct address_range, i);
		struct mapped_range *latest = NULL;

		for (; next < count && threads[next].start < stack.end; next++) {
			if (threads[next].start >= stack.start &&
			    (!latest || threads[next].birth_s > latest->birth_s))
				latest = &threads[next];
		}
		if (!latest)
			continue;
		latest->is_gone = false;
		latest->mapped_as = MAPPED_STACK;
		survey->range = latest;
		count_pages(survey, stack.start, stack.end);
		address_ranges_add(survey->thread_stacks, stack.start, stack.end);
	}
	address_ranges_join(survey->thread_stacks);
}

static void measure_mapping(struct mapping_survey *survey, struct mapped_range *range)
{
	const struct mapping *part;

	begin_measuring(survey, range);
	for (uint64_t at = range->start;
	     at < range->end && (part = memory_next_mapping(survey->memory, at)) &&
	     part->start < range->end;
	     at = part->end) {
		range->is_gone = false;
		/* Reservations are often enormous, and hold nothing. */
		if (!part->readable && !part->writable)
			continue;
		survey->part = part;
		range->mapped_as = !part->inode				? MAPPED_ANONYMOUS
				   : tmpfs_holds(&survey->mounts, part) ? MAPPED_SHARED
									: MAPPED_FILE;
		address_ranges_visit_gaps(survey->thread_stacks, MAX(at, part->start),
					  MIN(range->end, part->end), count_pages, survey);
	}
}

/* Returns false if the process ended meanwhile, and the measurements are void. */
static bool measure(struct mapping_survey *survey, struct mapping_table *table, double *cpu_s)
{
	g_autoptr(GArray) list = mapping_table_list(table);
	struct mapped_range *ranges = (struct mapped_range *)list->data;
	guint threads = 0;

	while (threads < list->len && ranges[threads].start == ranges[threads].end)
		threads++;
	/* Naming is slow only once, so it is kept out of the cost that paces these walks. */
	for (guint i = threads; i < list->len; i++)
		mapper_of(survey, ranges[i].stack_id);

	double start_s = clock_thread_cpu_s();

	if (threads)
		measure_threads(survey, ranges, threads);
	for (guint i = threads; i < list->len; i++) {
		if (!mapper_of(survey, ranges[i].stack_id)->is_allocator)
			measure_mapping(survey, &ranges[i]);
	}
	*cpu_s = clock_thread_cpu_s() - start_s;
	if (memory_check(survey->memory))
		return false;
	mapping_table_keep_measurements(table, list);
	return true;
}

/* Returns the bytes of all. */
static int64_t sum_ranges(struct mapping_survey *survey, const GArray *list, double now_s,
			  GArray *named)
{
	int64_t total_bytes = 0;

	for (guint i = 0; i < list->len; i++) {
		const struct mapped_range *range = &g_array_index(list, struct mapped_range, i);
		struct profile_stack one = { .live_bytes =
						     range->resident_bytes + range->swapped_bytes,
					     .resident_bytes = range->resident_bytes,
					     .live_blocks = 1,
					     .age_s = fmax(now_s - range->birth_s, 0) };

		if (!one.live_bytes)
			continue;

		struct mapper *mapper = mapper_of(survey, range->stack_id);

		profile_stack_add(&mapper->sum, &one);
		mapper->bytes_as[range->mapped_as] += one.live_bytes;
		total_bytes += one.live_bytes;
		if (mapper->library && range->mapped_as == MAPPED_ANONYMOUS)
			g_array_append_vals(named,
					    &(struct site_range){ range->start, range->end,
								  range->resident_bytes,
								  mapper->library },
					    1);
	}
	return total_bytes;
}

static void add_mapper(struct profile *profile, struct mapping_table *table, struct mapper *mapper)
{
	struct profile_stack *sum = &mapper->sum;

	for (enum mapped_as as = MAPPED_ANONYMOUS; as <= MAPPED_SHARED; as++) {
		if (mapper->bytes_as[as] > mapper->bytes_as[sum->mapped_as])
			sum->mapped_as = as;
	}
	sum->allocated_bytes = mapping_table_total(table, sum->id);
	sum->peak_bytes = sum->live_bytes;
	if (sum->live_bytes)
		g_array_append_vals(profile->stacks, sum, 1);
}

struct logged_mappings logged_add_mappings(const struct listing *listing, struct memory *memory,
					   double opened_s, struct profile *profile)
{
	struct mapping_table *table = site_log_mappings(listing->log);
	g_autoptr(GHashTable) mappers = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GArray) thread_stacks = address_ranges_new();
	struct mapping_survey survey = { listing,  memory,
					 opened_s, { .target = listing->target },
					 mappers,  .thread_stacks = thread_stacks };
	struct logged_mappings found = { .ranges = g_array_new(FALSE, FALSE,
							       sizeof(struct site_range)) };

	found.is_measured = memory && measure(&survey, table, &found.walk_cpu_s);

	g_autoptr(GArray) list = mapping_table_list(table);
	GHashTableIter each;
	void *mapper;

	tmpfs_mounts_clear(&survey.mounts);
	if (sum_ranges(&survey, list, profile->time_s, found.ranges) < LEAST_LISTED_BYTES)
		return found;
	for (g_hash_table_iter_init(&each, mappers); g_hash_table_iter_next(&each, NULL, &mapper);)
		add_mapper(profile, table, mapper);
	profile_finish(profile);
	return found;
}
