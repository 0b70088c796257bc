#include "table/filter.h"

#include "base/kernel.h"

uint8_t *filter;

bool filter_start(void)
{
	filter = kernel_map(FILTER_BYTES);
	if (filter)
		kernel_list_own(filter, FILTER_BYTES);
	return filter;
}

static uint8_t count_of(uint8_t cell)
{
	return cell >= FILTER_SINGLE ? 1 : cell;
}

void filter_add(uintptr_t address)
{
	uint8_t *cell = filter_cell(address), seen = load_relaxed(cell);

	while (seen != FILTER_FULL &&
	       !swap_if(cell, &seen, seen ? count_of(seen) + 1 : filter_single(address)))
		;
}

void filter_remove(uintptr_t address)
{
	uint8_t *cell = filter_cell(address), seen = load_relaxed(cell);

	while (seen && seen != FILTER_FULL && !swap_if(cell, &seen, count_of(seen) - 1))
		;
}

void filter_add_range(const void *start, size_t bytes)
{
	uintptr_t first = (uintptr_t)start >> FILTER_SHIFT << FILTER_SHIFT;

	for (uintptr_t at = first; at < (uintptr_t)start + bytes; at += 1 << FILTER_SHIFT)
		store_relaxed(filter_cell(at), FILTER_FULL);
}
