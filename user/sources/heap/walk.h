/* survey: one reading of every allocator in a process. It waits, so it belongs in a job. */
#ifndef ACCOUNTD_SOURCES_HEAP_WALK_H
#define ACCOUNTD_SOURCES_HEAP_WALK_H

#include "model/heap.h"
#include "model/ledger.h"
#include "target/memory.h"

/*
 * Appends a struct heap for each allocator in use, and fills the ledger's rows of the heap. They
 * stay absent unless every heap has a figure and could be placed in pages. Returns view_check().
 */
int survey_heaps(struct view *view, GArray *heaps, struct ledger *ledger);

/*
 * Takes those rows out of the anonymous memory that residency_start_ledger() found, and lists the
 * largest parts of the rest. False if the heap changed so much meanwhile that they do not fit.
 */
bool survey_balance_ledger(struct view *view, struct ledger *ledger);

/*
 * Appends a struct heap for each allocator in use. If `ledger` is not NULL, it gets a ledger, or
 * NULL when some heap could not be read and placed in pages. Returns 0 or a negative errno: -ESRCH
 * if the image is gone, -ECANCELED if the job was, and -ETIME if the walk took implausibly long.
 */
int heap_walk(struct target *target, const struct job *job, GArray *heaps, struct ledger **ledger);

/* The sum of an array of struct heap; absent if it is empty or any figure is. */
figure heap_total_bytes(const GArray *heaps);

#endif
