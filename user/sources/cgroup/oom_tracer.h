/*
 * oom_tracer: learns from the kernel's tracepoint exactly whom the OOM killer ends. It sees the
 * whole host, so there is one, and it runs only if a command starts it. For the loop's thread.
 */
#ifndef ACCOUNTD_SOURCES_CGROUP_OOM_TRACER_H
#define ACCOUNTD_SOURCES_CGROUP_OOM_TRACER_H

#include <stdbool.h>
#include <sys/types.h>

/* Returns NULL, or a clause on why it cannot run. It runs until the collector's process ends. */
const char *oom_tracer_start(void);

bool oom_tracer_runs(void);
bool oom_tracer_saw(pid_t pid, double after_s);

#endif
