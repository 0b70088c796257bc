/* launch: starts a command under the shim, and changes nothing else about it. */
#ifndef ACCOUNTD_LAUNCH_H
#define ACCOUNTD_LAUNCH_H

#include <sys/types.h>

#include "model/settings.h"

/*
 * Returns its pid, or reports why not and returns -ENOENT if there is no such command, -ENOEXEC if
 * it cannot be run, or -ELIBACC if the shim cannot be had. The child waits for on_fork to
 * return before it calls exec.
 */
pid_t launch_command(char *const argv[], const char *inbox_address, const struct settings *settings,
		     void (*on_fork)(void *context, pid_t child), void *context);

#endif
