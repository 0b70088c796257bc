/*
 * reclaim: returns the empty pages of the side table and of the sample records to the kernel when
 * the heap shrinks.
 *
 * Safe from any thread that is outside thread_enter(). One thread reclaims at a time, and no other
 * waits for it. These may set errno.
 */
#ifndef ACCOUNTD_RECLAIM_H
#define ACCOUNTD_RECLAIM_H

#include "base/compiler.h"

/* Looks at the whole table, which takes about 5 ms for each GiB of heap. */
void reclaim_all(void);

/* The program has trimmed its heap. Reclaims all if enough was freed to be worth that time. */
void reclaim_trimmed(int64_t balance_bytes);

/* The allocator has given this range back to the kernel. */
void reclaim_purged(uintptr_t start, size_t bytes);

/* A thread has settled its frees. Does a little of the work, once the balance has halved. */
void reclaim_after_fall(int64_t balance_bytes, int64_t fall_bytes);

/* A thread has settled its allocations. */
void reclaim_after_rise(int64_t balance_bytes);

/* In a forked child: undoes the unfinished work of threads that exist only in the parent. */
void reclaim_after_fork(void);

#endif
