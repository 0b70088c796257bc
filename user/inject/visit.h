/*
 * visit: has some thread of a target serve one request, loading the shim first if need be.
 *
 * It stops one thread at a time, and lets it go at once unless it is at a safe point. Nothing is
 * written to the target before then. It waits, so it belongs in the injector's process.
 */
#ifndef ACCOUNTD_INJECT_VISIT_H
#define ACCOUNTD_INJECT_VISIT_H

#include "inject/shim_file.h"
#include "shim/inject.h"

struct visit_report {
	pid_t tid;	/* the thread that served */
	double pause_s; /* the longest that any thread was held */
	unsigned stops;
	bool wrote;	/* the target was written to */
	bool timed_out; /* waiting for a safe point */
	struct objection objection;
};

/* Returns whether the request was served. The file is needed only if the target has no shim. */
bool visit_run(struct target *target, int memory_fd, struct shim_file *file,
	       const struct inject_request *request, double patience_s,
	       struct visit_report *report);

/* Makes the checks that need no stop. It also says whether a seccomp filter remains to be read. */
bool visit_foresee(struct target *target, bool *has_filter, struct objection *objection);

#endif
