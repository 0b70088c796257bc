/*
 * module: the allocators that one program or library holds.
 *
 * Strings say which allocators' code is there, because they survive stripping and no wrapper has
 * them; symbols then say where the entry points are. A module is counted, immutable and safe
 * from any thread. Reading one may be slow.
 */
#ifndef ACCOUNTD_ALLOCATORS_DISCOVERY_MODULE_H
#define ACCOUNTD_ALLOCATORS_DISCOVERY_MODULE_H

#include "allocators/discovery/family.h"
#include "elf/code.h"
#include "target/target.h"

struct entry {
	struct function function;
	const struct signature *signature;
};

/* One copy of an allocator. */
struct implementation {
	enum family_id family;
	char prefix[32];
	GArray *entries; /* struct entry, one for each address; empty if the file is stripped */
	bool has_malloc; /* the file's plain malloc is this allocator's */
	bool referenced; /* by the file's own code or data; true where that cannot be told */
	GArray *points;	 /* see points.h */
};

struct module {
	GArray *implementations; /* struct implementation */
	char *build_id;		 /* or NULL */
	bool exports_malloc;
	bool is_shim;
	unsigned imported_families; /* a bit for each that it calls by a prefixed name */
	uint64_t malloc_slot;	    /* where the loader writes malloc's address for it, or 0 */
	uint64_t code_shift;	    /* an address in its code, less the offset in the file */
};

/* Returns NULL if it is not ELF. The target and the path lead to its debug file. */
struct module *module_read(int fd, const struct target *target, const char *path);

struct module *module_ref(struct module *module);
void module_unref(struct module *module);

#endif
