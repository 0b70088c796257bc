/*
 * window: a few milliseconds of probes on a process's allocators (bpf/window.bpf.c).
 *
 * One window is open at a time in the whole collector. Safe from any thread. These functions wait
 * for the kernel, for tens of milliseconds or, with perf links, for seconds.
 */
#ifndef ACCOUNTD_WINDOW_H
#define ACCOUNTD_WINDOW_H

#include "sources/probes/probe_set.h"

/* What the probes may cost a busy process in one window. */
#define WINDOW_COST_S 0.003

struct window_result {
	double open_s;
	double cost_s; /* to the process, summed over its threads */
	uint64_t calls[WIRE_MAX_ALLOCATORS];
	struct wire_comparison comparison;

	/* Set by window_finish(). */
	double transit_cost_s; /* to the process, as the probes were attached and detached */
	double keeper_cpu_s;
};

/*
 * Counts calls, and compares them with the shim's unless the segment is NULL. Fails with -ESRCH if
 * the process ended or replaced its image meanwhile, since the counts may then be another
 * program's.
 */
int window_run(const struct probe_set *probe_set, const struct segment *segment,
	       struct window_result *result);

/*
 * Must follow window_run() on the same thread, even if that failed. It waits until the probes are
 * detached, which the counts need not wait for.
 */
void window_finish(struct window_result *result);

/* Probes the collector itself while it does some work. Returns the hits, or a negative errno. */
int64_t window_count_own_hits(enum link_kind kind, int file, const GArray *points,
			      void (*work)(void *context), void *context);

#endif
