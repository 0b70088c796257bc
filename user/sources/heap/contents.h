/* heap contents: when to look at what the heaps hold, and how that grew. On the loop's thread. */
#ifndef ACCOUNTD_SOURCES_HEAP_CONTENTS_H
#define ACCOUNTD_SOURCES_HEAP_CONTENTS_H

#include <glib.h>

#include "model/contents.h"

/* One look. */
struct heap_contents {
	GArray *list; /* every struct content, largest first; NULL if there was no look */
	double time_s;
	double cpu_s;
};

/* All zero is an empty one. */
struct contents_history {
	GHashTable *entries; /* by heap, and type or size */
	double first_s, due_s;
};

bool contents_are_due(const struct contents_history *history);

/* Replaces `published` with the largest and the most grown of a look, with their growth. */
void contents_publish(struct contents_history *history, const struct heap_contents *look,
		      GArray *published);

void contents_history_clear(struct contents_history *history);

#endif
