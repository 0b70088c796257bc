/*
 * discovery: the allocators of one process at one moment, and which of them may be in use.
 *
 * It needs no privilege beyond reading the process's maps. The result is reference-counted,
 * immutable and safe from any thread.
 */
#ifndef ACCOUNTD_ALLOCATORS_DISCOVERY_DISCOVERY_H
#define ACCOUNTD_ALLOCATORS_DISCOVERY_DISCOVERY_H

#include "allocators/discovery/module.h"
#include "shm/segment.h"

struct allocator_instance {
	struct module *module;
	struct implementation *implementation;
	struct mapping code; /* if the process had ended, only the path and range are set */
	enum allocator_use use;
	bool serves_malloc;
	bool behind_shim; /* a preloaded shim forwards to it */
	bool bypassed;	  /* but a module also calls it by its own names */
};

/* A mapped file with code in it. */
struct searched_file {
	uint64_t start;
	uint64_t end;
	char *problem; /* raw, such as "/lib/x.so is deleted"; NULL if it was read */
};

struct discovery {
	int error;		     /* 0, or why the process's files could not be listed */
	bool from_mappings;	     /* else from the shim's list of modules */
	bool has_second_libc;	     /* one glibc is mapped twice, and listed once */
	GArray *instances;	     /* struct allocator_instance */
	struct wire_range shim_code; /* empty if no shim is preloaded */
	char *foreign_malloc_path;   /* raw: a file whose malloc is of no known family, or NULL */
	struct wire_range foreign_code; /* of that file, if it was read */
	GArray *files;			/* struct searched_file */
	char *unread_path;		/* raw: the first of them that could not be read, or NULL */
};

/* It may be slow. The segment (or NULL) supplies the modules of a process that has ended. */
struct discovery *discovery_run(const struct target *target, const struct segment *segment);

/*
 * A discovery of one allocator that the heap reader found in a file, and that the latest discovery
 * did not. The segment may be NULL.
 */
struct discovery *discovery_of_heap(const struct discovery *latest, const struct segment *segment,
				    enum family_id family, const char *path);

struct discovery *discovery_ref(struct discovery *discovery);
void discovery_unref(struct discovery *discovery); /* NULL is fine */

static inline const struct allocator_instance *discovery_instance(const struct discovery *discovery,
								  guint index)
{
	return &g_array_index(discovery->instances, struct allocator_instance, index);
}

/* Whether two instances, perhaps of different discoveries, are one allocator. */
bool instance_equals(const struct allocator_instance *a, const struct allocator_instance *b);

/* Whether it is part of the executable, going by the name of its file. */
bool instance_is_in_program(const struct allocator_instance *instance);

/* Whether it is a shared library that offers malloc, as opposed to part of a larger file. */
bool instance_is_library(const struct allocator_instance *instance);

static inline bool instance_has_entries(const struct allocator_instance *instance)
{
	return instance->implementation->entries->len > 0;
}

/* Why it has none, as an adjective. */
static inline const char *instance_obstacle(const struct allocator_instance *instance)
{
	static const char *const words[] = { [OBSTACLE_STRIPPED] = "stripped",
					     [OBSTACLE_FOREIGN_CODE] = "non-native",
					     [OBSTACLE_UNRECOGNISED] = "unrecognised" };

	return words[instance->implementation->obstacle];
}

#endif
