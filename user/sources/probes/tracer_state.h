/* What a tracer's own thread (tracer.c) shares with the loop's readings of it (tracer_read.c). */
#ifndef ACCOUNTD_SOURCES_PROBES_TRACER_STATE_H
#define ACCOUNTD_SOURCES_PROBES_TRACER_STATE_H

#include "sources/probes/event_reader.h"
#include "sources/probes/probe_set.h"
#include "sources/probes/tracer.h"

struct tracer {
	struct target *target;
	struct discovery *discovery; /* NULL for the probes on mappings */
	struct site_log *log;	     /* NULL if no stacks are wanted */
	double budget;		     /* as the user knows it */
	double share;		     /* of that, for this tracer */
	bool budget_is_default;

	/* Only the tracer's thread uses these. */
	struct probe_set probe_set;
	struct tracer_bpf *skeleton;
	unsigned max_blocks;

	GMutex lock;
	struct limiter *limiter;
	struct event_reader *reader;	     /* or NULL */
	const struct wire_tracer *counts;    /* NULL unless the probes are attached */
	uint64_t calls[WIRE_MAX_ALLOCATORS]; /* the last counts before detaching */
	char *failure;			     /* why the probes were detached, or never attached */
	int ticket;			     /* for tracer_catch_up() */
	uint64_t lost_calls;		     /* of mappings, as last reported */
	bool closed;
};

static inline bool is_on_mappings(const struct tracer *tracer)
{
	return !tracer->discovery;
}

/* Why these counts mean that the probes must go, to g_free(); or NULL. */
char *tracer_find_failure(const struct tracer *tracer, const struct wire_tracer *counts);

void tracer_clear_balance(struct process *process);

#endif
