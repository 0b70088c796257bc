/*
 * waits: which system calls a thread may be stopped in, and how long it has been in one.
 *
 * A wait is safe if libc never makes it while it holds a lock that dlopen() needs, and if it can be
 * resumed with the same result. A write cannot: it would return early, with part of its bytes.
 */
#ifndef ACCOUNTD_INJECT_WAITS_H
#define ACCOUNTD_INJECT_WAITS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The most suitable first. */
enum wait_kind {
	WAIT_RESUMES,	   /* the kernel goes on from where it was */
	WAIT_MILLISECONDS, /* it starts again, but its timeout is an argument that can be cut */
	WAIT_FOR_INPUT,	   /* like the first, unless its socket has a timeout, which starts again */
	WAIT_STARTS_AGAIN, /* with its whole timeout, so it is stopped only as it begins */
	WAIT_NONE,	   /* it is running */
	WAIT_UNSUITABLE,
	WAIT_TRANSFER, /* a stop would cut it short */
};

enum { WAIT_MILLISECONDS_ARGUMENT = 3 };

/* Classifies a call by its number, which is negative for none. */
enum wait_kind wait_classify(long number, const uint64_t arguments[6]);

struct wait_call {
	long number; /* negative for none */
	uint64_t arguments[6];
	uint64_t stack_pointer;
	uint64_t pc;
	bool is_running;
};

/* These look at a thread without stopping it. */
struct wait_call wait_read_call(pid_t tid);
enum wait_kind wait_look(pid_t tid);

/* How many times the thread has gone to sleep, or -1. It tells one wait from the next. */
int64_t wait_count(pid_t tid);

/* No more than the time for which the thread has been asleep. Negative if that cannot be known. */
double wait_elapsed_s(pid_t tid);

/* The text of /proc/TID/name, to g_free(); empty if it cannot be read. */
char *wait_read_proc(pid_t tid, const char *name);

#endif
