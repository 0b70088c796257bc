/* ranges: finds which of many address ranges holds an address. */
#ifndef ACCOUNTD_ELF_RANGES_H
#define ACCOUNTD_ELF_RANGES_H

#include <glib.h>
#include <stdint.h>

struct indexed_range {
	uint64_t start;
	uint64_t end;
	uint64_t value; /* the caller's */
};

GArray *ranges_new(void);
void ranges_add(GArray *ranges, uint64_t start, uint64_t end, uint64_t value);

/* Call it after the last add. Of ranges with one start, the last added is the one found. */
void ranges_sort(GArray *ranges);

/* How many start at or below the address. */
unsigned ranges_count_up_to(const GArray *ranges, uint64_t address);

/* NULL if the address lies in no range: the nearest one would be a guess. */
const struct indexed_range *ranges_find(const GArray *ranges, uint64_t address);

#endif
