/*
 * links: a set of attached probes, which see one process only. The keeper (keeper.h) holds them,
 * and detaches them if the collector dies or is stopped. One thread uses a handle at a time.
 */
#ifndef ACCOUNTD_LINKS_H
#define ACCOUNTD_LINKS_H

#include <bpf/libbpf.h>

#include "allocators/discovery/points.h"

#define LINKS_UPROBE_DEVICE "/sys/bus/event_source/devices/uprobe"

enum { LINKS_ATTACH_UPROBE_MULTI = 48 }; /* an enum bpf_attach_type that old headers lack */

enum link_kind {
	LINKS_MULTI, /* uprobe_multi: all of a file's probes are detached in one call */
	LINKS_PERF,  /* a perf event for each probe, which is slow to detach */
};

enum link_moment { LINK_AT_POINT, LINK_AT_RETURN };

struct links;

/* Loads an opened object, with its programs made fit for this kind of link. */
int links_load(enum link_kind kind, struct bpf_object_skeleton *skeleton);

/*
 * The kernel finds the process through one thread, which for LINKS_MULTI must be the first. Given
 * the map that holds their meter, the probes outlast a stop of the collector while they are within
 * their budget. Given NULL, they do not.
 */
struct links *links_new(enum link_kind kind, pid_t thread, const struct bpf_map *meter_map,
			size_t meter_offset);

/*
 * Attaches a program at each struct point of the open file, and waits for that. Fails with -EINTR
 * if the collector was stopped meanwhile, and with -ECHILD if the keeper is not running.
 */
int links_add(struct links *links, const struct bpf_program *program, enum link_moment moment,
	      int file, const GArray *points);

/* Returns 0 while the probes are attached, else one of those two errors. */
int links_check(struct links *links);

/* Starts to detach them, the last added first, and does not wait. */
void links_detach(struct links *links);

/* Waits until they are detached. Returns the processor time that the keeper spent on them. */
double links_close(struct links *links);

#endif
