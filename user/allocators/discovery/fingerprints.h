/* fingerprints: which allocators' strings a file holds. */
#ifndef ACCOUNTD_ALLOCATORS_DISCOVERY_FINGERPRINTS_H
#define ACCOUNTD_ALLOCATORS_DISCOVERY_FINGERPRINTS_H

#include "allocators/discovery/family.h"
#include "elf/file.h"

struct fingerprints {
	bool found[FAMILY_COUNT];
	char jemalloc_prefix[32]; /* from the name of its variable: _RJEM_MALLOC_CONF gives _rjem_
				   */
};

struct fingerprints fingerprints_find(const struct elf_file *file);

#endif
