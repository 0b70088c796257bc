/*
 * coverage: every allocator that a process has shown, whether it is in use, and whether the balance
 * covers it. Not locked.
 */
#ifndef ACCOUNTD_ALLOCATORS_COVERAGE_H
#define ACCOUNTD_ALLOCATORS_COVERAGE_H

#include "allocators/discovery/discovery.h"

struct coverage;

struct coverage *coverage_new(void);
void coverage_free(struct coverage *coverage);

/* An allocator stays listed after its library is unloaded, since it may have leaked. */
void coverage_add_discovery(struct coverage *coverage, struct discovery *discovery);

/* Notes which of a discovery's allocators the probes saw called. */
void coverage_add_calls(struct coverage *coverage, struct discovery *discovery,
			const uint64_t calls[WIRE_MAX_ALLOCATORS]);

/* Takes what another coverage noted of calls, and empties it. */
void coverage_move_calls(struct coverage *coverage, struct coverage *from);

/* Says, by a bit for each, which of a discovery's allocators a tracer covers. */
void coverage_set_probed(struct coverage *coverage, struct discovery *discovery,
			 unsigned allocator_bits);

/* Sets the process's allocators and, if asked, warns of each that is neither idle nor covered. */
void coverage_publish(struct coverage *coverage, struct process *process, bool warn);

/* What stands behind an entry of the allocators that it published. */
const struct allocator_instance *coverage_instance(const struct coverage *coverage, guint index);

/* How to bring an allocator into the balance, as a clause. */
const char *coverage_remedy(const struct allocator_instance *instance,
			    const struct segment *segment);

#endif
