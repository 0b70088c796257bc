#include "sources/heap/links.h"

#include <stdlib.h>

static int compare_links(const void *a, const void *b)
{
	const struct link *left = a, *right = b;

	return (left->from > right->from) - (left->from < right->from);
}

static struct link *link_from(const GArray *links, uint32_t node)
{
	struct link key = { .from = node };

	return bsearch(&key, links->data, links->len, sizeof(key), compare_links);
}

/* Drops a node that nothing leads to, and those that only it led to. Returns how many those were.
 */
static size_t drop_run(const GArray *links, struct link *link, uint8_t *counts, size_t limit)
{
	size_t followed = 0;

	for (; followed < limit; followed++) {
		uint32_t next = link->to;

		link->to = LINK_DROPPED;
		if (--counts[next] || next == LINK_END)
			break;
		link = link_from(links, next);
		if (!link || link->to == LINK_DROPPED)
			break;
	}
	return followed;
}

bool links_keep_list(GArray *links, uint32_t first, uint8_t *counts)
{
	struct link *all = (struct link *)links->data;
	/* Stale runs are short. Past this many, it is the list itself that is coming apart. */
	size_t patience = links->len / 8 + 4096, ends = 0;

	if (!links->len || !link_from(links, first))
		return false;
	counts[first]++;
	for (size_t i = 0; i < links->len; i++)
		counts[all[i].to]++;
	for (size_t i = 0; patience && i < links->len; i++) {
		if (!counts[all[i].from] && all[i].to != LINK_DROPPED)
			patience -= drop_run(links, &all[i], counts, patience);
	}

	/*
	 * Something leads to each node that is left. If just one of them is an end, there are no
	 * links to spare, so none leads elsewhere and they form one list.
	 */
	counts[first] = 0;
	for (size_t i = 0; i < links->len; i++) {
		ends += all[i].to == LINK_END;
		if (all[i].to != LINK_DROPPED)
			counts[all[i].to] = 0;
	}
	return patience && ends == 1;
}
