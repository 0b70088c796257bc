/*
 * shell: runs a user's helper command with /bin/sh, beside the loop and on its thread.
 *
 * A helper has a session of its own and no stdin. It is never part of a launched tree.
 */
#ifndef ACCOUNTD_BASE_SHELL_H
#define ACCOUNTD_BASE_SHELL_H

#include <stdbool.h>
#include <sys/types.h>

struct shell;

struct shell_result {
	int status;	    /* as a shell gives it: 128+N for signal N */
	bool timed_out;	    /* and was killed */
	const char *output; /* the last 4 KiB of its stdout, raw */
	const char *errors; /* likewise, of its stderr */
};

/*
 * Calls done once, from the loop, and then frees the shell. The command finds pid in $ACCOUNTD_PID.
 * A timeout of 0 is none.
 */
struct shell *shell_start(const char *command, pid_t pid, double timeout_s,
			  void (*done)(void *context, const struct shell_result *result),
			  void *context);

/* Kills a helper whose done has not been called; it never will be. NULL is fine. */
void shell_cancel(struct shell *shell);

/* Whether the processes with the given session id came from a helper. */
bool shell_owns_session(pid_t session);

#endif
