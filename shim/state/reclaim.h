/*
 * sweep: gives the empty pages of the table, the ladder and the samples back to the kernel when the
 * heap shrinks.
 *
 * Safe from any thread that is outside thread_enter(). One thread sweeps at a time, and nobody
 * waits for it. These may set errno.
 */
#ifndef ACCOUNTD_SWEEP_H
#define ACCOUNTD_SWEEP_H

#include "base/compiler.h"

/* The program has asked its allocator to trim the heap. */
void sweep_all(void);

/* The allocator has given this range back to the kernel. */
void sweep_purged(uintptr_t start, size_t bytes);

/* A thread has settled its frees. Does a little of the work, once the balance has halved. */
void sweep_after_fall(int64_t balance_bytes);

/* A thread has settled its allocations. */
void sweep_after_rise(int64_t balance_bytes);

/* Undoes whatever threads that did not come along had begun. */
void sweep_after_fork(void);

#endif
