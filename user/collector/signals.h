/*
 * signals: brings signals and the ends of our children to the loop's thread.
 *
 * There is one of each per process, so this module has no handle. It alone waits for children.
 */
#ifndef ACCOUNTD_SIGNALS_H
#define ACCOUNTD_SIGNALS_H

#include <stdbool.h>
#include <sys/wait.h>

/* from_terminal: the kernel sent it to the whole foreground group. */
typedef void signal_handler(void *context, int signal, bool from_terminal);
typedef void child_handler(void *context, pid_t pid, int wait_status);

/* Catches the signals that end a process, but for those that were ignored from the start. */
void signals_catch(signal_handler *handler, void *context);
void signals_release(void);

/* Calls the handler once, while the child is still a zombie. A pid of 0 takes all other children.
 */
void signals_expect_child(pid_t pid, child_handler *handler, void *context);
void signals_forget_child(pid_t pid);

/* Handles the children that have ended, now. Returns whether any child remains. */
bool signals_reap(void);

/* A wait status as a shell gives it: 128+N for signal N. */
static inline int signals_shell_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* In a forked child, before exec: back to the dispositions and limits that accountd began with. */
void signals_restore_in_child(void);

/* Lifts the limit on descriptors, since each watched process takes a few. */
void signals_raise_file_limit(void);

#endif
