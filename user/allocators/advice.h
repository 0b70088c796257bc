/*
 * advice: the remedies that depend on which allocator a process uses, and on how it is built in.
 * Each leads with the step that fits the ledger. tests/diagnosis/test_remedies.py applies them all.
 */
#ifndef ACCOUNTD_ALLOCATORS_ADVICE_H
#define ACCOUNTD_ALLOCATORS_ADVICE_H

#include "model/process.h"

/* "glibc", or "its allocator" for one that is not known. */
const char *advice_allocator_name(const struct ledger *ledger);

/*
 * Whole sentences on so many bytes of retention, fragmentation, thread caches, huge pages or lazily
 * freed pages. The process must have a ledger. Free the result with g_free().
 */
char *advice_on_idle(const struct process *process, enum finding_cause cause, int64_t bytes);

/* Whole sentences for a program that has its own settings to limit its heap, else NULL. */
const char *advice_on_growth(const struct process *process, bool peers_stall);

/* The step that would let the shim see the heap, as a clause. NULL if it does, or none is known. */
const char *advice_on_shim(const struct process *process);

/* Whether a process can take the shim, and has a shared malloc and no other allocator at work. */
bool advice_offers_injection(const struct process *process);

#endif
