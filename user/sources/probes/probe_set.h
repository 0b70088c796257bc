/*
 * plan: a survey made ready for probes, with the files open and the points placed. One thread uses
 * a plan at a time. An allocator's number in a probe is its index in the survey.
 */
#ifndef ACCOUNTD_SOURCES_PROBES_PROBE_SET_H
#define ACCOUNTD_SOURCES_PROBES_PROBE_SET_H

#include "allocators/discovery/discovery.h"
#include "sources/probes/kernel.h"

struct planned_allocator {
	const struct sighting *sighting;
	int file;
	const GArray *points;
};

struct plan {
	struct target *target; /* borrowed, as is the survey */
	const struct survey *survey;
	enum link_kind links;
	pid_t thread; /* through which to attach: the first, unless that has ended */
	int maps_fd;
	unsigned allocator_bits;
	struct planned_allocator allocators[WIRE_MAX_ALLOCATORS]; /* those whose bit is set */
};

/*
 * Fails with -ESRCH if the process has ended, -ESTALE if its files are no longer the survey's, and
 * -ENOENT if no allocator can be probed. Close the plan in any case.
 */
int plan_open(struct plan *plan, struct target *target, const struct survey *survey,
	      enum link_kind links);
void plan_close(struct plan *plan);

/* An exception cannot pass a return probe, so new has probes on its return instructions. */
enum plan_points {
	PLAN_CALLS = 1,
	PLAN_FORKS = 2,
	PLAN_THROWING_RETURNS = 4,
	PLAN_INSTRUCTIONS = PLAN_CALLS | PLAN_FORKS | PLAN_THROWING_RETURNS,
	PLAN_PLAIN_RESULTS = 8, /* the calls that have a result and never throw */
};

/* Attaches a program at these kinds of point, in every allocator. */
int plan_attach(const struct plan *plan, struct links *links, const struct bpf_program *program,
		enum link_moment moment, unsigned kinds);

/* False once the process has ended or replaced its image. */
bool plan_image_lives(const struct plan *plan);

bool plan_thread_lives(const struct plan *plan);
bool plan_process_lives(const struct plan *plan); /* in any of its threads */

/* Whether the process's memory still holds a breakpoint for each allocator. */
bool plan_breakpoints_remain(const struct plan *plan);

/* Why plan_open() or plan_attach() failed, and the remedy, as one clause; g_free() it. */
char *plan_explain(int error);

#endif
