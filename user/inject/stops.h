/* stops: the ways in which a seized thread stops, as waitpid() reports them. */
#ifndef ACCOUNTD_INJECT_STOPS_H
#define ACCOUNTD_INJECT_STOPS_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* On the way into or out of a system call, with PTRACE_O_TRACESYSGOOD. */
enum { STOP_AT_CALL = SIGTRAP | 0x80 };

/* Both return the status of the next stop, or -ESRCH. The second asks for one. */
int stop_await(pid_t tid);
int stop_interrupt(pid_t tid);

/* Whether the tracer asked for it. */
bool stop_is_ours(int status);

/* The signal that the thread was about to take, or 0. */
long stop_signal(int status);

#endif
