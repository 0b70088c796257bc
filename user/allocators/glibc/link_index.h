/*
 * notes: picks one singly linked list out of a set of links, some of them stale, without following
 * it. Following millions of links in random order would wait for memory at every step.
 *
 * Nodes are numbered from 1, and below 2^60. A link takes two bytes if its nodes are near each
 * other and near the last link's, and about five otherwise. One thread uses a handle at a time.
 */
#ifndef ACCOUNTD_ALLOCATORS_GLIBC_LINK_INDEX_H
#define ACCOUNTD_ALLOCATORS_GLIBC_LINK_INDEX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { NOTES_END = 0 }; /* what the last node of a list leads to */

struct notes;

struct notes *notes_new(void);
void notes_free(struct notes *notes); /* NULL is fine */

/* Leaves out a link whose `from` is not above the last one's. Returns the bytes that it took. */
size_t notes_add(struct notes *notes, uint64_t from, uint64_t to);

/*
 * Visits the nodes of the list that starts at `first`, in rising order. False, with none visited,
 * if that list does not reach its end among the notes. It borrows two bits for each node number.
 */
bool notes_visit_list(const struct notes *notes, uint64_t first,
		      void (*visit)(void *context, uint64_t node), void *context);

#endif
