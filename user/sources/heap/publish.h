/* publish: puts what a heap walk found into a process, with its warnings. On the loop's thread. */
#ifndef ACCOUNTD_SOURCES_HEAP_PUBLISH_H
#define ACCOUNTD_SOURCES_HEAP_PUBLISH_H

#include "model/process.h"

/* What the shim said just before and just after a walk. */
struct balance_span {
	figure low_bytes; /* absent if there is no shim */
	int64_t high_bytes;
	int64_t blocks;
	int64_t threads;
	struct estimate_walk light;
};

/*
 * Sets the heaps and allocator_bytes from an array of struct heap, or from the error of
 * a walk. Allocators that discovery found and the walk did not are added, without a figure.
 */
void heap_publish(struct process *process, const GArray *heaps, int error);

/* Warns once the two figures have contradicted each other several times in a row. */
void heap_check_balance(struct process *process, const struct balance_span *balance,
			unsigned *contradictions);

#endif
