/*
 * libc keeps a thread's descriptor at the top of its stack, and the descriptor has the start and
 * the size of the stack side by side. That tells a stack from other memory, and from the next one:
 *
 *   before glibc 2.42   |guard|---- stack ---D|guard|---- stack ---D|     four mappings
 *   since               |g------- stack -----Dg------- stack ------D|     one mapping
 */
#include "target/stacks.h"

enum {
	LEAST_STACK_BYTES = 16 * 1024,
	MOST_GUARD_BYTES = 64 * 1024,
	USUAL_STACK_BYTES = 8 << 20,
	/* On some processors, thread-local variables lie above the descriptor. */
	DESCRIPTOR_PAGES = 4,
	/* After so many like answers, other mappings of that shape are not read. */
	CONVINCING_ANSWERS = 4,
};

struct stack_search {
	struct memory *memory;
	GArray *stacks;
	uint64_t last_bytes; /* of the latest stack, with its guard */
	GHashTable *votes;   /* by shape: how many were one stack, or negative, how many had none */
};

/* The start of the stack that ends at top, if this page has its descriptor; else 0. */
static uint64_t read_descriptor(struct memory *memory, uint64_t page, uint64_t top)
{
	uint64_t words[MIN_PAGE_BYTES / sizeof(uint64_t)], start = 0;
	bool points_to_itself = false;

	if (!memory_read(memory, page, words, sizeof(words)))
		return 0;
	for (size_t i = 0; i + 1 < G_N_ELEMENTS(words); i++) {
		points_to_itself |= words[i] - page < sizeof(words);
		if (words[i] && words[i] < top && words[i] == page_floor(words[i]) &&
		    words[i] + words[i + 1] == top && words[i + 1] >= LEAST_STACK_BYTES)
			start = words[i];
	}
	return points_to_itself ? start : 0;
}

static uint64_t find_start(struct memory *memory, uint64_t bottom, uint64_t top)
{
	uint64_t start = 0;

	for (uint64_t i = 1; !start && i <= DESCRIPTOR_PAGES && top - bottom >= i * MIN_PAGE_BYTES;
	     i++)
		start = read_descriptor(memory, top - i * MIN_PAGE_BYTES, top);
	return start;
}

/* Whether the last page was written, but is in swap or may not be read. */
static bool is_top_hidden(struct memory *memory, uint64_t top)
{
	char byte;

	return memory_count(memory, top - 1, top, PAGES_SWAPPED) ||
	       (memory_resident_bytes(memory, top - 1, top) &&
		!memory_read(memory, top - 1, &byte, 1));
}

static void add_stack(struct stack_search *search, uint64_t start, uint64_t end)
{
	struct address_range stack = { start, end };

	g_array_append_val(search->stacks, stack);
}

static void add_from_top(struct stack_search *search, const struct mapping *mapping, uint64_t top)
{
	while (top > mapping->start) {
		uint64_t start = find_start(search->memory, mapping->start, top);

		if (!start && search->stacks->len &&
		    (top - mapping->start) % search->last_bytes == 0 &&
		    is_top_hidden(search->memory, top))
			start = top - search->last_bytes;
		if (!start)
			return;
		add_stack(search, MAX(start, mapping->start), top);
		search->last_bytes = top - start;
		top = start;
	}
}

/* Before Linux 6.7, a stack is joined to any anonymous memory just above it. */
static void add_above_guard(struct stack_search *search, const struct mapping *mapping,
			    uint64_t guard_bytes)
{
	uint64_t top = mapping->start - guard_bytes + search->last_bytes;

	if (top < mapping->end && is_top_hidden(search->memory, top))
		add_stack(search, mapping->start, top);
	else if (mapping->end - mapping->start >= LEAST_STACK_BYTES &&
		 is_top_hidden(search->memory, mapping->end))
		add_stack(search, mapping->start, mapping->end);
	else if (top < mapping->end)
		add_from_top(search, mapping, top);
}

static void search_mapping(struct stack_search *search, const struct mapping *mapping,
			   uint64_t guard_bytes)
{
	void *shape = GSIZE_TO_POINTER(mapping->end - mapping->start + (guard_bytes > 0));
	int votes = GPOINTER_TO_INT(g_hash_table_lookup(search->votes, shape));
	size_t before = search->stacks->len;

	if (votes >= CONVINCING_ANSWERS)
		add_stack(search, mapping->start, mapping->end);
	if (ABS(votes) >= CONVINCING_ANSWERS)
		return;
	add_from_top(search, mapping, mapping->end);
	if (search->stacks->len == before && guard_bytes)
		add_above_guard(search, mapping, guard_bytes);

	if (search->stacks->len == before)
		votes--;
	else if (guard_bytes && search->last_bytes == guard_bytes + mapping->end - mapping->start)
		votes++;
	g_hash_table_insert(search->votes, shape, GINT_TO_POINTER(votes));
}

uint64_t stacks_guard_bytes(const GArray *maps, size_t index)
{
	if (index == 0)
		return 0;

	const struct mapping *mapping = &g_array_index(maps, struct mapping, index);
	const struct mapping *below = mapping - 1;
	bool is_guard = below->end == mapping->start && !below->readable && !below->inode &&
			below->end - below->start <= MOST_GUARD_BYTES;

	return is_guard ? below->end - below->start : 0;
}

GArray *stacks_find(struct memory *memory)
{
	const GArray *maps = memory_maps(memory);
	g_autoptr(GHashTable) votes = g_hash_table_new(NULL, NULL);
	struct stack_search search = { memory,
				       g_array_new(FALSE, FALSE, sizeof(struct address_range)),
				       USUAL_STACK_BYTES + page_size(), votes };

	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (g_str_equal(mapping->path, "[stack]"))
			add_stack(&search, mapping->start, mapping->end);
		else if (mapping_is_anonymous(mapping) && !g_str_equal(mapping->path, "[heap]"))
			search_mapping(&search, mapping, stacks_guard_bytes(maps, i));
	}
	g_array_sort(search.stacks, compare_starts);
	return search.stacks;
}
