/*
 * name_groups: finds the files that are one of a series, so that a leak of a thousand files is one
 * row. A pure function.
 *
 *   /tmp/part-1.db  /tmp/part-27.db                 /tmp/part-*.db   they differ only in numbers
 *   /tmp/libzXa8Bc2.so  /tmp/libzq0PPdk.so  ...     /tmp/libz*.so    many, of one length and size
 */
#ifndef ACCOUNTD_BASE_NAME_GROUPS_H
#define ACCOUNTD_BASE_NAME_GROUPS_H

#include <glib.h>
#include <stdint.h>

struct series_member {
	const char *name;
	uint64_t size;	   /* random names are of one series only if this is the same too */
	const char *group; /* the result: the name itself, or a pattern with `*` */
};

/*
 * Sets each member's group; members of one group get the same pointer. The elements of the array
 * begin with a struct series_member. Free the returned strings after the members' last use.
 */
GStringChunk *name_groups_find(GArray *members);

#endif
