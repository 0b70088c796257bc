/* findings: puts what a survey found into a process, with its warnings. On the loop's thread. */
#ifndef ACCOUNTD_HEAP_FINDINGS_H
#define ACCOUNTD_HEAP_FINDINGS_H

#include "model/process.h"

/* What the shim said just before and just after a survey. */
struct balance_span {
	figure low_bytes; /* absent if there is no shim */
	int64_t high_bytes;
	int64_t blocks;
	int64_t threads;
};

/*
 * Sets the heaps, allocator_bytes and the source from an array of struct heap, or from the error of
 * a survey. Allocators that discovery found and the survey did not are added, without a figure.
 */
void findings_publish(struct process *process, const GArray *heaps, int error);

/* Warns once the two figures have contradicted each other several times in a row. */
void findings_check_balance(struct process *process, const struct balance_span *balance,
			    unsigned *contradictions);

#endif
