/* kernel: what this kernel allows probes to do, found by trying. Safe from any thread. */
#ifndef ACCOUNTD_PROBES_KERNEL_H
#define ACCOUNTD_PROBES_KERNEL_H

#include "sources/probes/limiter.h"
#include "sources/probes/links.h"

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

struct kernel {
	int error; /* 0 if probes work */
	enum link_kind links;
	const char *why_slow; /* why they are perf events, as a clause; else NULL */
	const char *slow_remedy;
	struct hit_costs costs;
	bool links_outlive_first_thread;
};

/* The first call probes a function of the collector's own, and takes a tenth of a second. */
const struct kernel *kernel_get(void);

bool kernel_has_capability(int capability);

/* Whether the collector has the capabilities that probes need. It does not wait. */
bool kernel_permits_probes(void);

/*
 * Why probes do not work on this host at all, and the remedy, as one clause to g_free(). An errno
 * seldom tells the cause, so it looks at the host for one, and says so if it finds none.
 */
char *kernel_explain(int error);

/* The same from the negative errno alone, for a failure on a host where probes do work. */
char *kernel_explain_errno(int error);

#endif
