/*
 * links: a set of attached probes, which see one process only. They are descriptors, so the kernel
 * detaches them if the collector dies. Both adding and closing wait for the kernel.
 */
#ifndef ACCOUNTD_LINKS_H
#define ACCOUNTD_LINKS_H

#include <bpf/libbpf.h>

#include "allocators/discovery/points.h"

enum link_kind {
	LINKS_MULTI, /* uprobe_multi: all of a file's probes are detached in one call */
	LINKS_PERF,  /* a perf event for each probe, which is slow to detach */
};

enum link_moment { LINK_AT_POINT, LINK_AT_RETURN };

struct links;

/* Loads an opened object, with its programs made fit for this kind of link. */
int links_load(enum link_kind kind, struct bpf_object_skeleton *skeleton);

/* The kernel finds the process through one thread, which for LINKS_MULTI must be the first. */
struct links *links_new(enum link_kind kind, pid_t thread);

/* Attaches a program at each struct point of the open file. */
int links_add(struct links *links, const struct bpf_program *program, enum link_moment moment,
	      int file, const GArray *points);

/* Begins with those that were added last. */
void links_close(struct links *links);

#endif
