/*
 * snapshot: a tally of one process, with the suppressions applied to it.
 * Counted, immutable, and safe from any thread.
 */
#ifndef ACCOUNTD_SNAPSHOT_H
#define ACCOUNTD_SNAPSHOT_H

#include "sources/sites/tally.h"

struct snapshot_request {
	struct page *page;
	struct symbols *symbols;
	GArray *suppressions; /* or NULL */
	double since_s;	      /* for the tally's recent_bytes */
	GArray *times;	      /* double, rising: when the suppressed bytes are wanted */
};

struct heap_snapshot {
	struct tally *tally;
	struct symbols *symbols;
	int *rules; /* for each stack, the suppression that matches it; NULL with none to match */
	GArray *times;
	int64_t *suppressed_bytes; /* of the blocks in it that were born by each of the times */
};

/* NULL if the page cannot be read. The job may be NULL. */
struct heap_snapshot *snapshot_take(const struct snapshot_request *request, const struct job *job);
struct heap_snapshot *snapshot_ref(struct heap_snapshot *snapshot); /* NULL is fine */
void snapshot_unref(struct heap_snapshot *snapshot);		    /* likewise */

/* The suppression that matches one of its tally's stacks, or SUPPRESSION_NONE. */
int snapshot_rule(const struct heap_snapshot *snapshot, const struct tally_stack *stack);

/* False for a stack that is suppressed, that failed, or that stands for inherited blocks. */
bool snapshot_counts(const struct heap_snapshot *snapshot, const struct tally_stack *stack);

/* The suppressed bytes at one of the times that were asked for, else 0. */
int64_t snapshot_suppressed_at(const struct heap_snapshot *snapshot, double time_s);

#endif
