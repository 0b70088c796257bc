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

enum { FAMILY_FINGERPRINTS = 5 };

struct allocator_family {
	const char *name;
	/*
	 * Parts of strings that only its implementation holds. Any two identify it, so that no one
	 * change to a message hides it. A '~' is left out of the search: it keeps the collector's
	 * own file from holding these strings.
	 */
	const char *fingerprints[FAMILY_FINGERPRINTS];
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
