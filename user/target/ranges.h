/* ranges: sets of addresses, as arrays of struct address_range. Pure functions. */
#ifndef ACCOUNTD_TARGET_RANGES_H
#define ACCOUNTD_TARGET_RANGES_H

#include "target/memory.h"

GArray *address_ranges_new(void);

/* Appends a range, or extends the last one if that ends where it starts. */
void address_ranges_add(GArray *ranges, uint64_t start, uint64_t end);

/* Sorts them, and joins those that touch or overlap. The next three need that done. */
void address_ranges_join(GArray *ranges);

bool address_ranges_contain(const GArray *ranges, uint64_t address);

/* The end of the range that contains an address. There must be one. */
uint64_t address_ranges_end(const GArray *ranges, uint64_t address);

/* Visits in order the parts of [start, end) that no range covers. */
void address_ranges_visit_gaps(const GArray *ranges, uint64_t start, uint64_t end,
			       range_visitor *visit, void *context);

#endif
