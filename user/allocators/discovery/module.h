/*
 * module: the allocators that one executable or library holds.
 *
 * Fingerprints say which allocators are there, and symbols say where their entry points are. A
 * module is reference-counted, immutable and safe from any thread.
 */
#ifndef ACCOUNTD_ALLOCATORS_DISCOVERY_MODULE_H
#define ACCOUNTD_ALLOCATORS_DISCOVERY_MODULE_H

#include "allocators/discovery/family.h"
#include "elf/cache.h"
#include "elf/code.h"

struct entry {
	struct function function;
	const struct signature *signature;
};

/* Why an allocator has no entry points to probe. */
enum probe_obstacle { OBSTACLE_STRIPPED, OBSTACLE_FOREIGN_CODE, OBSTACLE_UNRECOGNISED };

/* One copy of an allocator. */
struct implementation {
	enum family_id family;
	char prefix[32];
	GArray *entries;	      /* struct entry, one for each address; may be empty */
	enum probe_obstacle obstacle; /* if it is */
	bool has_malloc;	      /* the file's plain malloc is this allocator's */
	bool referenced;	      /* the file's own code or data may call it */
	GArray *points;		      /* struct point; NULL until points_get() */
};

struct module {
	GArray *implementations;  /* struct implementation */
	char settings_prefix[32]; /* as in struct allocator */
	bool exports_malloc;
	bool is_shim;
	bool is_python_with_gil;    /* a CPython that is not free-threaded */
	unsigned imported_families; /* a bit for each family that it calls by a prefixed name */
	unsigned needed_families;   /* and for each whose library it links to */
	/* Where the loader writes malloc's address for it, from the file's base address; or 0. */
	uint64_t malloc_slot;
};

/* The ELF cache makes a struct module with this. */
extern const struct elf_analysis module_analysis;

/* Stands for a file in which a heap was found, and no fingerprints of that family. */
struct module *module_of_unrecognised(enum family_id family, bool has_malloc);

/* Whether a file's name, such as libjemalloc.so.2, is that of the family's own library. */
bool module_is_library_of(const char *file_name, enum family_id family);

void module_unref(void *module);

#endif
