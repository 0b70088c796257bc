/* Reads the shim's ring of the calls that mapped and unmapped memory. For one thread at a time. */
#ifndef ACCOUNTD_SHM_MAPPINGS_H
#define ACCOUNTD_SHM_MAPPINGS_H

#include "model/mapping_table.h"
#include "shm/segment.h"

/* All zero is the start. */
struct mapping_cursor {
	uint64_t next;	 /* how many calls were read or lost */
	uint64_t lost;	 /* overwritten before they were read */
	uint64_t before; /* of those, how many before the first reading */
	bool has_read;
};

/* Applies the calls since the cursor to the table. Returns 0 or one of segment.h's errors. */
int segment_read_mappings(const struct segment *segment, struct mapping_cursor *cursor,
			  struct mapping_table *table);

#endif
