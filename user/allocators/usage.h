/* usage: what a walk of one allocator found. Only figures leave the walk, never memory. */
#ifndef ACCOUNTD_ALLOCATORS_USAGE_H
#define ACCOUNTD_ALLOCATORS_USAGE_H

#include "target/memory.h"

struct usage {
	const char *name;    /* static */
	const char *path;    /* raw; borrowed from the view's maps */
	const char *failure; /* static: why there are no figures; else NULL */

	int64_t used_bytes;
	int64_t error_bytes; /* could not be told in use or free */

	/* Resident bytes, as in struct ledger. They mean nothing if some blocks were not placed. */
	bool unplaced;
	int64_t live_bytes;
	int64_t slack_bytes;
	int64_t pinned_bytes;
	int64_t retained_bytes;
};

typedef void usage_visitor(void *context, struct usage *usage);

/*
 * Each visits one usage for every copy of its allocator that the target has started. jemalloc also
 * adds to an array of struct ledger_class.
 */
void glibc_measure(struct view *view, usage_visitor *visit, void *context);
void jemalloc_measure(struct view *view, GArray *classes, usage_visitor *visit, void *context);

#endif
