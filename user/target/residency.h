/*
 * residency: which of a target's pages are in memory, learned without touching them.
 * One thread uses a handle at a time. Errors are negative errnos.
 */
#ifndef ACCOUNTD_TARGET_RESIDENCY_H
#define ACCOUNTD_TARGET_RESIDENCY_H

#include "target/target.h"

enum { RESIDENCY_PAGE_BYTES = 4096 };

struct residency;

/* A handle serves one walk: it remembers what it has seen. It borrows the target. */
int residency_open(const struct target *target, struct residency **residency);
void residency_close(struct residency *residency);

/*
 * Visits, in order, each run of resident anonymous pages between two page-aligned addresses.
 * The shared zero page is not resident.
 */
int residency_scan(struct residency *residency, uint64_t start, uint64_t end,
		   void (*visit)(void *context, uint64_t start, uint64_t end), void *context);

/* The same for pages in swap. */
int residency_scan_swapped(struct residency *residency, uint64_t start, uint64_t end,
			   void (*visit)(void *context, uint64_t start, uint64_t end),
			   void *context);

/*
 * How many bytes between any two addresses lie in resident anonymous pages. It looks at a few MiB
 * at a time, so it is cheap for neighbouring ranges. After an error it is 0: see residency_check().
 */
int64_t residency_count(struct residency *residency, uint64_t start, uint64_t end);

/* Likewise for pages of files and of shared memory, between two page-aligned addresses. */
int64_t residency_count_shared(struct residency *residency, uint64_t start, uint64_t end);

/* Reads the target's anonymous memory only if all of it is resident. */
bool residency_read(struct residency *residency, uint64_t address, void *buffer, size_t bytes);

/* The first error of any count, or -ESRCH if the image that it was opened on is gone. */
int residency_check(struct residency *residency);

struct residency_totals {
	int64_t anonymous_bytes;
	int64_t huge_bytes;   /* of those */
	int64_t backed_bytes; /* files and shared memory */
};

/* Counts all of a target's resident pages. Before Linux 6.7 it fails with -ENOTTY. */
int residency_total(const struct target *target, struct residency_totals *totals);

#endif
