/* kernel: what this kernel allows probes to do, found by trying. Safe from any thread. */
#ifndef ACCOUNTD_PROBES_KERNEL_H
#define ACCOUNTD_PROBES_KERNEL_H

#include "sources/probes/limiter.h"
#include "sources/probes/links.h"

struct kernel {
	int error; /* 0 if probes work */
	enum link_kind links;
	struct hit_costs costs;
	bool return_probes_are_safe;
	bool links_outlive_first_thread;
};

/* The first call probes a function of the collector's own, and takes a tenth of a second. */
const struct kernel *kernel_get(void);

bool kernel_has_capability(int capability);

/* Whether the collector has the capabilities that probes need. It does not wait. */
bool kernel_permits_probes(void);

/* Since Linux 6.11 a return probe makes a system call, for which seccomp could at first kill. */
bool kernel_has_safe_return_probes(const char *release);

/* Why probes failed with this negative errno, and the remedy, as one clause; g_free() it. */
char *kernel_explain(int error);

#endif
