/*
 * tally: the balance of a process with no shim, from probes that stay attached while they fit the
 * budget (bpf/tracer.bpf.c).
 *
 * Each tally has a thread that attaches, stands guard and detaches. The functions here are for the
 * loop's thread, and never wait.
 */
#ifndef ACCOUNTD_SOURCES_PROBES_TRACER_H
#define ACCOUNTD_SOURCES_PROBES_TRACER_H

#include "model/settings.h"
#include "sources/probes/coverage.h"

#define TALLY_DEFAULT_BUDGET 0.05

struct tally;

struct tally *tally_open(struct target *target, struct survey *survey,
			 const struct settings *settings);

/*
 * Sets the process's balance, or says why there is none, and tells the coverage what it covers.
 * Returns false while the probes are still going in.
 */
bool tally_read(struct tally *tally, struct process *process, struct coverage *coverage);

/* A process that is still being watched loses the balance, which would go stale. NULL is fine. */
void tally_close(struct tally *tally, struct process *process);

#endif
