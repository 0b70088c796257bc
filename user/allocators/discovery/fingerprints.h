/*
 * fingerprints: recognises an allocator by strings in its code. Unlike symbols they survive
 * stripping, and a wrapper that merely exports the same names does not have them.
 */
#ifndef ACCOUNTD_ALLOCATORS_DISCOVERY_FINGERPRINTS_H
#define ACCOUNTD_ALLOCATORS_DISCOVERY_FINGERPRINTS_H

#include "allocators/discovery/family.h"
#include "elf/file.h"

struct fingerprints {
	bool found[FAMILY_COUNT];
	unsigned seen[FAMILY_COUNT]; /* a bit for each fingerprint */
	char jemalloc_prefix[32];    /* _rjem_, if it reads _RJEM_MALLOC_CONF */
};

struct fingerprints fingerprints_find(const struct elf_file *file);

#endif
