/*
 * returns: whether a return probe is safe. Any thread may ask.
 *
 * Since Linux 6.11 a return probe on x86-64 makes the target call uretprobe(), for which a seccomp
 * filter could kill it. 6.12.14 and 6.13.3 exempt that call, and so do vendors' kernels that keep
 * an earlier number.
 */
#ifndef ACCOUNTD_PROBES_RETURNS_H
#define ACCOUNTD_PROBES_RETURNS_H

#include "target/target.h"

/* Whether a kernel with this number exposes the call to filters, unless it has been patched. */
bool returns_release_is_suspect(const char *release);

/* Whether this kernel does. The first call may try it, in a child process. */
bool returns_meet_seccomp(void);

/* False only if this kernel does, and a thread of the target has a filter. */
bool returns_are_safe(const struct target *target);

#endif
