#include "elf/ranges.h"

GArray *ranges_new(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct indexed_range));
}

void ranges_add(GArray *ranges, uint64_t start, uint64_t end, uint64_t value)
{
	struct indexed_range range = { start, end, value };

	/* The linker leaves the code that it discarded at address 0. */
	if (start && start < end)
		g_array_append_val(ranges, range);
}

static int by_start(const void *left, const void *right)
{
	const struct indexed_range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

void ranges_sort(GArray *ranges)
{
	g_array_sort(ranges, by_start);
}

unsigned ranges_count_up_to(const GArray *ranges, uint64_t address)
{
	unsigned low = 0, high = ranges->len;

	while (low < high) {
		unsigned middle = low + (high - low) / 2;

		if (g_array_index(ranges, struct indexed_range, middle).start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct indexed_range *ranges_find(const GArray *ranges, uint64_t address)
{
	unsigned low = ranges_count_up_to(ranges, address);

	if (!low || address >= g_array_index(ranges, struct indexed_range, low - 1).end)
		return NULL;
	return &g_array_index(ranges, struct indexed_range, low - 1);
}
