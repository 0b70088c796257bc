/*
 * sleepers: gives the audit a starting count for each sleeping thread. Without one, a thread's
 * first call in a window has nothing to be compared with.
 */
#ifndef ACCOUNTD_SOURCES_PROBES_SLEEPERS_H
#define ACCOUNTD_SOURCES_PROBES_SLEEPERS_H

#include "bpf/wire.h"
#include "target/target.h"

/* Fills the window's sleepers. With more threads than fit, its number chooses which. */
void sleepers_read(const struct target *target, struct wire_window *window);

/* A new array of pid_t: all its threads, asleep or not. */
GArray *sleepers_list_threads(const struct target *target);

#endif
