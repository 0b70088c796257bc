#include "inject/stops.h"

#include <errno.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

int stop_await(pid_t tid)
{
	int status;

	while (waitpid(tid, &status, __WALL) < 0) {
		if (errno != EINTR)
			return -ESRCH;
	}
	return WIFSTOPPED(status) ? status : -ESRCH;
}

int stop_interrupt(pid_t tid)
{
	ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
	return stop_await(tid);
}

static bool is_event(int status)
{
	return status >> 16 != 0;
}

bool stop_is_ours(int status)
{
	return WSTOPSIG(status) == (is_event(status) ? SIGTRAP : STOP_AT_CALL);
}

long stop_signal(int status)
{
	return is_event(status) || stop_is_ours(status) ? 0 : WSTOPSIG(status);
}
