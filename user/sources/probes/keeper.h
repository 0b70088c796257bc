/*
 * keeper: the process that attaches and holds every probe on behalf of the collector.
 *
 * Only closing its descriptor detaches a probe, and a collector that is stopped (Ctrl-Z, SIGSTOP)
 * can close nothing. The keeper is outside the collector's process group, so it still can. The
 * collector never holds a probe's descriptor, even for a moment. links.h is its side of this:
 *
 *   on the keeper's stdin   a request + a new socket [+ the map that holds a meter]
 *   on that socket          a request + a program + a file         ->  a reply with the result
 *                           end of file                            ->  detaches; a last reply
 *
 * If the keeper detaches because the collector is stopped, it first sends a reply with -EINTR.
 */
#ifndef ACCOUNTD_SOURCES_PROBES_KEEPER_H
#define ACCOUNTD_SOURCES_PROBES_KEEPER_H

#include "sources/probes/links.h"

#define KEEPER_NAME "accountd-keeper"

enum { KEEPER_MAX_POINTS = 1024 };

struct keeper_request {
	/* For a new socket. */
	enum link_kind kind;
	pid_t thread;
	size_t meter_offset;

	/* For attaching. */
	enum link_moment moment;
	unsigned count;
	uint64_t offsets[KEEPER_MAX_POINTS];
	uint64_t cookies[KEEPER_MAX_POINTS];
};

struct keeper_reply {
	int error;
	double cpu_s; /* the keeper's, for this socket so far */
};

/* Runs until the collector has ended and every probe is detached. Returns the exit status. */
int keeper_main(void);

#endif
