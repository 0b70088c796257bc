/*
 * injector: the process that injects the shim for a collector, and takes its hooks out again.
 *
 * It is a process of its own so that killing or suspending the collector never catches a thread of
 * the target in mid-stop. When the collector has gone, however that came about, it removes the
 * hooks.
 *
 * Two collectors share one injection. Each injector holds a shared lock on the target's
 * /proc/PID/mem, and the last to leave removes the hooks, also from the children that inherited
 * them.
 */
#ifndef ACCOUNTD_INJECT_INJECTOR_H
#define ACCOUNTD_INJECT_INJECTOR_H

#include <limits.h>

#include "inject/visit.h"

#define INJECTOR_NAME "accountd-injector"

/* The messages on its socket. */
struct injector_order {
	pid_t pid;
	struct inject_request request;
	double patience_s; /* for a safe point */
	char shim_path[PATH_MAX];
};

/* One answers each order. After the collector shuts its end, one follows for each removal. */
struct injector_answer {
	pid_t pid;
	bool done;
	bool joined; /* another collector had injected it, so nothing was stopped */
	struct visit_report report;
};

/* The whole of that process, with the socket as its stdin. */
int injector_main(void);

#endif
