/*
 * residency: which of a target's pages are in memory, learned without touching them.
 * One thread uses a handle at a time. Errors are negative errnos.
 */
#ifndef ACCOUNTD_RESIDENCY_H
#define ACCOUNTD_RESIDENCY_H

#include "model/ledger.h"
#include "sources/target.h"

struct residency;

int residency_open(const struct target *target, struct residency **residency);
void residency_close(struct residency *residency);

/*
 * Visits, in order, each run of resident anonymous pages between two page-aligned addresses.
 * The shared zero page is not resident.
 */
int residency_scan(struct residency *residency, uint64_t start, uint64_t end,
		   void (*visit)(void *context, uint64_t start, uint64_t end), void *context);

/*
 * Fills the figures that the kernel knows, from smaps_rollup: rss, file, shmem, swapped, lazy_free
 * and huge_page. All anonymous memory goes in other_anon_bytes, for the caller to take from.
 */
int residency_start_ledger(const struct target *target, struct ledger *ledger);

#endif
