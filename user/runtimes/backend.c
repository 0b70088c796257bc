#include "runtimes/backend.h"

bool runtime_points_to_data(const struct memory *memory, uint64_t address)
{
	const struct mapping *mapping = memory_next_mapping(memory, address);

	return mapping && mapping->start <= address && mapping_is_anonymous(mapping) &&
	       !mapping->executable;
}

void runtime_add_committed(const struct memory *memory, uint64_t start, uint64_t end,
			   GArray *ranges)
{
	const struct mapping *mapping;

	while (start < end && (mapping = memory_next_mapping(memory, start)) &&
	       mapping->start < end) {
		/* A JVM maps a few ready-made objects into its heap from a file. */
		if (mapping->writable && !mapping->shared)
			address_ranges_add(ranges, MAX(start, mapping->start),
					   MIN(end, mapping->end));
		start = mapping->end;
	}
}
