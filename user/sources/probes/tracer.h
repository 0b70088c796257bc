/*
 * tracer: probes that stay attached while they fit the budget (bpf/tracer.bpf.c).
 *
 * On the allocators, they give a process with no shim its balance and its heap's call sites, and go
 * for good once they are over budget. On the calls that map memory, they give the call sites of
 * mappings, and come back after a rest, since those are still worth having in part.
 *
 * Each tracer has a thread that attaches, enforces the budget and detaches. These functions are
 * for the loop's thread, and never wait.
 */
#ifndef ACCOUNTD_SOURCES_PROBES_TRACER_H
#define ACCOUNTD_SOURCES_PROBES_TRACER_H

#include "allocators/coverage.h"
#include "model/settings.h"
#include "model/site_log.h"

#define TRACER_DEFAULT_BUDGET 0.05

/* A tracer's hit costs this many times the one that is timed, as it also updates maps. */
#define TRACER_COST_MARGIN 1.25

/* The part of --max-overhead that is set aside for the probes on mappings, where those are used. */
#define TRACER_MAPPINGS_SHARE 0.2

struct tracer;

/* The program's own allocator, if it cannot be probed. A balance without it would mislead. */
const struct allocator_instance *tracer_hidden_allocator(const struct discovery *discovery);

/* Each writes to the process's site log, as its plan asks. */
struct tracer *tracer_open(const struct process *process, struct discovery *discovery,
			   const struct settings *settings);
struct tracer *tracer_open_mappings(const struct process *process, const struct settings *settings);

/* Whether the site log has every event so far. Ask until it has. NULL is fine. */
bool tracer_catch_up(struct tracer *tracer);

/* Sets the process's balance, or says why there is none, and tells the coverage what it covers. */
void tracer_read(struct tracer *tracer, struct process *process, struct coverage *coverage);

/* For the probes on mappings: tells the site log's table of them what it lacks, and why. */
void tracer_read_mappings(struct tracer *tracer);

/* A process that is still being watched loses the balance, which would go stale. NULL is fine. */
void tracer_close(struct tracer *tracer, struct process *process);

#endif
