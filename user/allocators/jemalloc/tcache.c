/*
 * A thread's cache is in its thread-local storage, at the top of its stack: an array of bins, one
 * for each size class. Each bin has a stack of pointers, and those stacks lie end to end in one
 * block, which is how the array is recognised. A bin is three words:
 *
 *   5.2   low water:32  count:32  |  statistics  |  the end of its stack
 *   5.3   the top of its stack    |  statistics  |  low bits of: low water:16  start:16  end:16
 */
#include "allocators/jemalloc/rtree.h"

enum {
	BIN_WORDS = 3,
	CONVINCING_BINS = 12,
	MOST_BINS = 80,
	MOST_STACK_BYTES = 16384 * 3,
	/* In 5.2, other fields lie between the bins of small and of large classes. */
	MOST_GAP_WORDS = 24,
	SEARCHED_BYTES = 64 * 1024,
	ARRAY_BYTES = (MOST_BINS * BIN_WORDS + MOST_GAP_WORDS) * 8,
	/* If so many threads have no cache, it is off or in storage that was allocated. */
	MOST_SEARCHES = 32,
};

struct cache_search {
	struct memory *memory;
	const struct jemalloc_layout *layout;
	uint64_t *words;
	uint64_t depth; /* how far below the top of a stack the array begins; 0 until it is known */
	figure bytes;
};

/* How many blocks a bin holds, or -1 if it cannot be the bin after `before`, which may be NULL. */
static int64_t count_in_5_3(const uint64_t *bin, const uint64_t *before)
{
	uint16_t start = bin[2] >> 16, end = bin[2] >> 32;
	uint16_t room = end - start, used = end - bin[0];

	if (!bin[0] || bin[0] >> 56 || (bin[0] | start | end) % 8 || !room || used > room ||
	    (before && start != (uint16_t)(before[2] >> 32)))
		return -1;
	return used / 8;
}

static int64_t count_in_5_2(const uint64_t *bin, const uint64_t *before)
{
	int32_t low_water = (int32_t)bin[0], count = (int32_t)(bin[0] >> 32);
	uint64_t room = before ? bin[2] - before[2] : MOST_STACK_BYTES;

	if (!(bin[2] >> 16) || bin[2] >> 56 || bin[2] % 8 || !room || room > MOST_STACK_BYTES ||
	    count < 0 || (uint64_t)count > room / 8 || low_water < -1 || low_water > count)
		return -1;
	return count;
}

/* The bytes in the array of bins that begins here, or -1 if none does. */
static int64_t add_up_bins(const struct jemalloc_layout *layout, const uint64_t *bin,
			   const uint64_t *end)
{
	bool is_5_2 = layout->state_bits == 2;
	const uint64_t *before = NULL;
	unsigned class = 0, gap = 0;
	int64_t bytes = 0;

	while (class < MOST_BINS && end - bin >= BIN_WORDS) {
		int64_t count = is_5_2 ? count_in_5_2(bin, before) : count_in_5_3(bin, before);

		if (count >= 0) {
			bytes += count * (int64_t)jemalloc_class_bytes(layout, class ++);
			before = bin;
			bin += BIN_WORDS;
		} else if (is_5_2 && class >= CONVINCING_BINS && gap++ < MOST_GAP_WORDS) {
			bin++;
		} else {
			break;
		}
	}
	return class >= CONVINCING_BINS ? bytes : -1;
}

/* Adds the first array that begins in the range, and returns its address, or 0. */
static uint64_t search_range(struct cache_search *search, uint64_t start, uint64_t end)
{
	while ((start = memory_next_resident(search->memory, start, end)) < end) {
		size_t got = memory_read_some(search->memory, start, search->words, end - start);

		for (size_t i = 0; i < got / 8; i++) {
			int64_t bytes = add_up_bins(search->layout, search->words + i,
						    search->words + got / 8);

			if (bytes >= 0) {
				search->bytes = figure_or_zero(search->bytes) + bytes;
				return start + i * 8;
			}
		}
		start += MAX(got, MIN_PAGE_BYTES);
	}
	return 0;
}

static uint64_t search_top(struct cache_search *search, uint64_t start, uint64_t end)
{
	return search_range(search, end - MIN(end - start, SEARCHED_BYTES), end);
}

static void search_stacks(struct cache_search *search, const GArray *stacks)
{
	for (size_t i = 0; i < stacks->len && (search->depth || i < MOST_SEARCHES); i++) {
		struct address_range stack = g_array_index(stacks, struct address_range, i);
		uint64_t array = stack.end - search->depth;

		if (search->depth)
			search_range(search, array, MIN(array + ARRAY_BYTES, stack.end));
		else if ((array = search_top(search, stack.start, stack.end)))
			search->depth = stack.end - array;
	}
}

/* The first thread's storage is not on its stack. The loader maps it just below a library. */
static void search_first_thread(struct cache_search *search)
{
	const GArray *maps = memory_maps(search->memory);

	for (size_t i = maps->len, searches = 0; i > 2 && searches < MOST_SEARCHES; i--) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i - 2);
		bool is_stack = !mapping[-1].readable && mapping[-1].end == mapping->start;

		if (is_stack || !mapping_is_anonymous(mapping) || !mapping[1].inode)
			continue;
		searches++;
		if (search_top(search, mapping->start, mapping->end))
			return;
	}
}

figure jemalloc_tcache_bytes(struct ledger_builder *builder, const struct jemalloc_layout *layout)
{
	struct cache_search search = { builder->memory, layout, g_malloc(SEARCHED_BYTES), 0,
				       FIGURE_ABSENT };

	search_stacks(&search, ledger_builder_stacks(builder));
	search_first_thread(&search);
	g_free(search.words);
	return search.bytes;
}
