/*
 * Preloaded into accountd, it kills the injector just before its Nth step on the target, N being
 * FATAL_STEP. Between two of these calls, nothing that the injector does can reach the target.
 * It first sends FATAL_SIGNAL, if that is set, to the process FATAL_PID.
 */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

static long setting(const char *name)
{
	const char *text = getenv(name);

	return text ? strtol(text, NULL, 10) : 0;
}

static void step(void)
{
	static long steps;

	if (strcmp(program_invocation_name, "accountd-injector") != 0 ||
	    ++steps != setting("FATAL_STEP"))
		return;
	if (setting("FATAL_SIGNAL"))
		kill((pid_t)setting("FATAL_PID"), (int)setting("FATAL_SIGNAL"));
	if (!setting("FATAL_SURVIVES"))
		raise(SIGKILL);
}

#define COUNTED(name)                                                                              \
	long counted_##name(long a, long b, long c, long d) __asm__(#name);                        \
	long counted_##name(long a, long b, long c, long d)                                        \
	{                                                                                          \
		step();                                                                            \
		return ((long (*)(long, long, long, long))dlsym(RTLD_NEXT, #name))(a, b, c, d);    \
	}

COUNTED(ptrace)
COUNTED(pwrite)
COUNTED(waitpid)
