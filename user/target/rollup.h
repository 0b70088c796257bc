/* rollup: the figures of a ledger that the kernel knows. For a job; errors are negative errnos. */
#ifndef ACCOUNTD_TARGET_ROLLUP_H
#define ACCOUNTD_TARGET_ROLLUP_H

#include "model/ledger.h"
#include "target/target.h"

/*
 * Fills rss, file, shmem, swapped, lazy_free and huge_page. All anonymous memory goes in
 * other_anon_bytes, for the caller to take from.
 */
int rollup_start_ledger(struct target *target, struct ledger *ledger);

#endif
