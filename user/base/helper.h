/* helper: a second process of accountd's own executable. Safe from any thread. */
#ifndef ACCOUNTD_BASE_HELPER_H
#define ACCOUNTD_BASE_HELPER_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * Starts it with this argv[0], which main() dispatches on. It has a session of its own, so signals
 * to our process group miss it, and none of our descriptors but a socket, as its stdin. Returns our
 * end of that SOCK_SEQPACKET socket, or a negative errno.
 */
int helper_start(const char *name);

/* Whether this child is the helper that was started last, and so no part of a launched tree. */
bool helper_has_pid(pid_t pid);

#endif
