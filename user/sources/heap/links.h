/*
 * links: picks one singly linked list out of a set of links, some of them stale, without following
 * it. Following millions of links in random order would wait for memory at every step.
 */
#ifndef ACCOUNTD_HEAP_LINKS_H
#define ACCOUNTD_HEAP_LINKS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define LINK_END 0
#define LINK_DROPPED UINT32_MAX

/* Nodes are numbered from 1. */
struct link {
	uint32_t from;
	uint32_t to;
};

/*
 * Takes an array of struct link in rising order of `from`, and sets `to` to LINK_DROPPED in those
 * that are not on the list that starts at `first`. False if that list does not reach its end among
 * them. The counts, one for each node number, must be zero and are left so.
 */
bool links_keep_list(GArray *links, uint32_t first, uint8_t *counts);

#endif
