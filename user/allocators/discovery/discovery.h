/*
 * survey: the allocators of one process at one moment, and what its files say of their use.
 *
 * It needs no privilege beyond reading the process's maps. A survey is counted, immutable and safe
 * from any thread. Taking one may be slow.
 */
#ifndef ACCOUNTD_ALLOCATORS_DISCOVERY_DISCOVERY_H
#define ACCOUNTD_ALLOCATORS_DISCOVERY_DISCOVERY_H

#include "allocators/discovery/catalog.h"
#include "shm/segment.h"

struct sighting {
	struct catalog *catalog;
	struct implementation *implementation;
	struct mapping
		code; /* of its file; only the path and the range, if the process had ended */
	enum allocator_use use;
	bool serves_malloc;
	bool behind_shim; /* a preloaded shim forwards to it */
};

/* A mapped file with code in it. */
struct surveyed_file {
	uint64_t start;
	uint64_t end;
	char *unread_path; /* raw; NULL if it was read */
};

struct survey {
	int error;		     /* 0, or why the process's files could not be listed */
	GArray *sightings;	     /* struct sighting */
	struct wire_range shim_code; /* empty if no shim is preloaded */
	char *foreign_malloc_path;   /* a file that replaces malloc with no known allocator, raw; or
					NULL */
	GArray *files;		     /* struct surveyed_file */
	const char *unread_path;     /* the first among them, or NULL */
};

/* The page may be NULL. Once the process has ended, its list of modules stands in for the maps. */
struct survey *survey_take(const struct target *target, const struct segment *segment);

struct survey *survey_ref(struct survey *survey);
void survey_unref(struct survey *survey); /* NULL is fine */

static inline const struct sighting *survey_sighting(const struct survey *survey, guint index)
{
	return &g_array_index(survey->sightings, struct sighting, index);
}

/* Whether two sightings, perhaps of different surveys, are one allocator. */
bool sighting_equals(const struct sighting *a, const struct sighting *b);

/* Whether it is part of the executable, going by the name of its file. */
bool sighting_is_in_program(const struct sighting *sighting);

/* Whether it is a shared library that offers malloc, as opposed to part of a larger file. */
bool sighting_is_library(const struct sighting *sighting);

static inline bool sighting_has_entries(const struct sighting *sighting)
{
	return sighting->implementation->entries->len > 0;
}

#endif
