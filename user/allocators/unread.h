/*
 * unread: what can be said of a heap whose structures cannot be read, because its allocator has no
 * walk, or because they are in swap or damaged. All of it is inference.
 */
#ifndef ACCOUNTD_ALLOCATORS_UNREAD_H
#define ACCOUNTD_ALLOCATORS_UNREAD_H

#include "allocators/backend.h"
#include "shm/segment.h"

/* The backend of an allocator that cannot be walked and may be in use, or NULL. */
const struct backend *unread_backend(const struct process *process);

/* Gives a ledger that could not tell its allocator the name that discovery has found. */
void unread_name_ledger(struct process *process);

/*
 * Makes the region LEDGER_ALLOCATOR_HEAP of the ranges, which it takes over, and of the mappings
 * that look like this backend's. backend_other stands for any that cannot be walked. For a job.
 */
void unread_add_region(struct ledger_builder *builder, const struct backend *backend,
		       GArray *ranges);

/* A ledger from the mappings alone, or NULL. The segment may be NULL. For a job. */
struct ledger *unread_make_ledger(struct target *target, const struct segment *segment,
				  const struct job *job);

#endif
