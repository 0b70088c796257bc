/* family: the allocators that discovery knows, and what their entry points do. Constant. */
#ifndef ACCOUNTD_ALLOCATORS_DISCOVERY_FAMILY_H
#define ACCOUNTD_ALLOCATORS_DISCOVERY_FAMILY_H

#include <stdbool.h>

#include "bpf/wire.h"

/*
 * What one entry point does. The block, size and count say which argument is which, numbered from
 * 1; 0 means that it has no such argument. A table of signatures ends with a NULL name.
 */
struct signature {
	const char *name; /* without the allocator's prefix */
	enum wire_effect effect;
	int block;
	int size;
	int count;
	bool throws;
	bool common; /* among the few that take most calls */
};

struct allocator_family {
	const char *name;
	/* The end of a string that only its implementation holds, with '$' for the NUL. */
	const char *fingerprint;
	const char *prefix;		/* NULL if each build chooses its own */
	const struct signature *extras; /* beyond standard_signatures; they take the prefix too */
};

enum family_id { FAMILY_GLIBC, FAMILY_JEMALLOC, FAMILY_MIMALLOC, FAMILY_TCMALLOC, FAMILY_COUNT };

extern const struct allocator_family families[FAMILY_COUNT];

/* The C library's names, which every family has, plain or under its prefix. */
extern const struct signature standard_signatures[];

/* C++'s operators and the other names that have no prefix. */
extern const struct signature plain_signatures[];

#endif
