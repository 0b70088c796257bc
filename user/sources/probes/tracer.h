/*
 * tracer: the balance of a process with no shim, from probes that stay attached while they fit the
 * budget (bpf/tracer.bpf.c).
 *
 * Each tracer has a thread that attaches, enforces the budget and detaches. These functions are
 * for the loop's thread, and never wait.
 */
#ifndef ACCOUNTD_SOURCES_PROBES_TRACER_H
#define ACCOUNTD_SOURCES_PROBES_TRACER_H

#include "allocators/coverage.h"
#include "model/settings.h"

#define TRACER_DEFAULT_BUDGET 0.05

struct tracer;

struct tracer *tracer_open(struct target *target, struct discovery *discovery,
			   const struct settings *settings);

/* Sets the process's balance, or says why there is none, and tells the coverage what it covers. */
void tracer_read(struct tracer *tracer, struct process *process, struct coverage *coverage);

/* A process that is still being watched loses the balance, which would go stale. NULL is fine. */
void tracer_close(struct tracer *tracer, struct process *process);

#endif
