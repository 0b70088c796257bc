/*
 * signals: brings signals and the ends of our children to the loop's thread.
 *
 * There is one of each per process, so this module has no handle. It alone waits for children.
 */
#ifndef ACCOUNTD_BASE_SIGNALS_H
#define ACCOUNTD_BASE_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>

typedef void signal_handler(void *context, int signal);
typedef void child_handler(void *context, pid_t pid, int wait_status);

/* Catches the signals that end a process, but for those that were ignored from the start. */
void signals_catch(signal_handler *handler, void *context);
void signals_release(void);

/* Also catches those that servers take orders by. Call it before the child can say it is ready. */
void signals_catch_orders(void);

/*
 * Until signals_release(), sends the caught signals to a child. They go at once, so an output that
 * holds up the loop does not hold them up.
 */
void signals_forward_to(pid_t child);

/* Calls the handler once, while the child is still a zombie. A pid of 0 takes all other children.
 */
void signals_expect_child(pid_t pid, child_handler *handler, void *context);
void signals_forget_child(pid_t pid);

/* Handles the children that have ended, now. Returns whether any child remains. */
bool signals_reap(void);

/* Whether signals_reap() would find a child to reap. */
bool signals_child_has_ended(void);

/* A wait status as a shell gives it: 128+N for signal N. */
static inline int signals_shell_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* In a forked child, before exec: back to the signals and limits that accountd began with. */
void signals_restore_in_child(sigset_t mask);

/* Lifts the limit on descriptors, since each watched process takes a few. */
void signals_raise_file_limit(void);

#endif
