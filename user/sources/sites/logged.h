/* logged: makes profiles from a site log, where the shim's come from its segment. For a job. */
#ifndef ACCOUNTD_SOURCES_SITES_LOGGED_H
#define ACCOUNTD_SOURCES_SITES_LOGGED_H

#include "sources/sites/listing.h"

/* A new profile of the blocks that probes sampled. With NULL memory it has no resident bytes. */
struct profile *logged_heap(struct site_log *log, struct memory *memory);

/* Beside the profile's stacks, what logged_add_mappings() learned. */
struct logged_mappings {
	GArray *ranges; /* struct site_range */
	double walk_cpu_s;
	bool is_measured; /* else the figures are from the last time that they could be */
};

/*
 * Adds a SITE_MMAP for each stack whose mappings hold memory, other than an allocator's. The memory
 * is NULL, or was opened after opened_s.
 */
struct logged_mappings logged_add_mappings(const struct listing *listing, struct memory *memory,
					   double opened_s, struct profile *profile);

#endif
