/*
 * probe_set: where the probes of one process go, with its allocators' files held open. One thread
 * uses it at a time. A probe identifies an allocator by its index in the discovery.
 */
#ifndef ACCOUNTD_SOURCES_PROBES_PROBE_SET_H
#define ACCOUNTD_SOURCES_PROBES_PROBE_SET_H

#include "allocators/discovery/discovery.h"
#include "sources/probes/kernel.h"

struct probed_allocator {
	const struct allocator_instance *instance; /* NULL for a file with the mapping calls */
	int file;
	GArray *points;
	uint64_t file_base; /* the address of any byte of its code, less its offset */
};

struct probe_set {
	struct target *target; /* borrowed, as is the discovery */
	const struct discovery *discovery;
	enum link_kind links;
	pid_t thread; /* through which to attach: the first, unless that has ended */
	int maps_fd;
	char *failure;		     /* why it could not be opened, as a clause; or NULL */
	struct wire_range libc_code; /* with the mapping calls, if the C library is a shared one */
	unsigned allocator_bits;
	struct probed_allocator allocators[WIRE_MAX_ALLOCATORS]; /* those whose bit is set */
};

/* Returns 0 or a negative errno. Close the probe set in either case. */
int probe_set_open(struct probe_set *probe_set, struct target *target,
		   const struct discovery *discovery, enum link_kind links);
/* The same for the calls that map memory and create threads, in place of the allocators'. */
int probe_set_open_mappings(struct probe_set *probe_set, struct target *target,
			    enum link_kind links);
void probe_set_close(struct probe_set *probe_set);

/* An exception cannot unwind a return probe, so new is probed at its return instructions. */
enum probe_set_points {
	PROBE_CALLS = 1,
	PROBE_FORKS = 2,
	PROBE_THROWING_RETURNS = 4,
	PROBE_INSTRUCTIONS = PROBE_CALLS | PROBE_FORKS | PROBE_THROWING_RETURNS,
	PROBE_PLAIN_RESULTS = 8, /* the calls that have a result and never throw */
};

/* Attaches a program at these kinds of point, in every allocator. */
int probe_set_attach(const struct probe_set *probe_set, struct links *links,
		     const struct bpf_program *program, enum link_moment moment, unsigned kinds);

/* False once the process has ended or replaced its image. */
bool probe_set_image_lives(const struct probe_set *probe_set);

bool probe_set_thread_lives(const struct probe_set *probe_set);
bool probe_set_process_lives(const struct probe_set *probe_set); /* in any of its threads */

/* Whether the process's memory still holds a breakpoint for each allocator. */
bool probe_set_breakpoints_remain(const struct probe_set *probe_set);

/* Why probe_set_open() or probe_set_attach() failed, and the remedy, as one clause; g_free() it. */
char *probe_set_explain(const struct probe_set *probe_set, int error);

/* Why its links are perf events, as a clause. */
const char *probe_set_why_slow(const struct probe_set *probe_set);

#endif
