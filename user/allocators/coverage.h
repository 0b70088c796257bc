/*
 * coverage: every allocator that a process has shown, and the evidence of whether it is in use and
 * within reach of the shim or the probes. Discovery and the probes add to it, and the planner reads
 * it. Not locked.
 */
#ifndef ACCOUNTD_ALLOCATORS_COVERAGE_H
#define ACCOUNTD_ALLOCATORS_COVERAGE_H

#include "allocators/discovery/discovery.h"

/* An allocator may take this much from itself, whether or not it is ever called. */
enum { COVERAGE_IDLE_HEAP_BYTES = 256 * 1024 };

struct coverage;

struct coverage *coverage_new(void);
void coverage_free(struct coverage *coverage);

/* An allocator stays listed after its library is unloaded, since it may have leaked. */
void coverage_add_discovery(struct coverage *coverage, struct discovery *discovery);

/* The last discovery that succeeded, or NULL. */
struct discovery *coverage_latest(const struct coverage *coverage);

/* Notes which of a discovery's allocators the probes saw called. */
void coverage_add_calls(struct coverage *coverage, struct discovery *discovery,
			const uint64_t calls[WIRE_MAX_ALLOCATORS]);

/* Takes what another coverage noted of calls, and empties it. */
void coverage_move_calls(struct coverage *coverage, struct coverage *from);

/* Says, by a bit for each, which of a discovery's allocators a tracer covers. */
void coverage_set_probed(struct coverage *coverage, struct discovery *discovery,
			 unsigned allocator_bits);

/* Whether coverage_set_probed() has been called, so that the probes have gone in or failed to. */
bool coverage_was_probed(const struct coverage *coverage);

/* Fills an array of struct allocator, taking the process's heaps and shares as evidence too. */
void coverage_list(struct coverage *coverage, const struct process *process, GArray *allocators);

/* What stands behind an entry of the allocators that it listed. */
const struct allocator_instance *coverage_instance(const struct coverage *coverage, guint index);

/* How to bring an allocator into the balance, as a clause. */
const char *coverage_remedy(const struct allocator_instance *instance,
			    const struct segment *segment);

/* The setting in accountd's own environment that keeps its commands off that allocator, or NULL. */
const char *coverage_switched_off_by(const struct allocator_instance *instance);

#endif
