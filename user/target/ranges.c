#include "target/ranges.h"

static struct address_range *range_at(const GArray *ranges, size_t index)
{
	return &g_array_index(ranges, struct address_range, index);
}

GArray *address_ranges_new(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct address_range));
}

void address_ranges_add(GArray *ranges, uint64_t start, uint64_t end)
{
	struct address_range range = { start, end };

	if (start >= end)
		return;
	if (ranges->len && range_at(ranges, ranges->len - 1)->end == start)
		range_at(ranges, ranges->len - 1)->end = end;
	else
		g_array_append_val(ranges, range);
}

void address_ranges_join(GArray *ranges)
{
	size_t kept = 0;

	g_array_sort(ranges, compare_starts);
	for (size_t i = 0; i < ranges->len; i++) {
		struct address_range range = *range_at(ranges, i);

		if (kept && range.start <= range_at(ranges, kept - 1)->end)
			range_at(ranges, kept - 1)->end =
				MAX(range.end, range_at(ranges, kept - 1)->end);
		else
			*range_at(ranges, kept++) = range;
	}
	g_array_set_size(ranges, kept);
}

static size_t first_ending_past(const GArray *ranges, uint64_t address)
{
	size_t first = 0;

	for (size_t past = ranges->len; first < past;) {
		size_t middle = (first + past) / 2;

		if (range_at(ranges, middle)->end <= address)
			first = middle + 1;
		else
			past = middle;
	}
	return first;
}

bool address_ranges_contain(const GArray *ranges, uint64_t address)
{
	size_t index = first_ending_past(ranges, address);

	return index < ranges->len && range_at(ranges, index)->start <= address;
}

uint64_t address_ranges_end(const GArray *ranges, uint64_t address)
{
	return range_at(ranges, first_ending_past(ranges, address))->end;
}

void address_ranges_visit_gaps(const GArray *ranges, uint64_t start, uint64_t end,
			       range_visitor *visit, void *context)
{
	for (size_t i = first_ending_past(ranges, start);
	     i < ranges->len && range_at(ranges, i)->start < end; i++) {
		if (start < range_at(ranges, i)->start)
			visit(context, start, range_at(ranges, i)->start);
		start = range_at(ranges, i)->end;
	}
	if (start < end)
		visit(context, start, end);
}
