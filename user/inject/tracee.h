/*
 * tracee: one thread of the target, from its stop to its release.
 *
 * The order of the changes is such that the thread carries on rightly by itself if the caller dies
 * after any one of them. Errors are negative errnos. These wait for the thread, however long.
 */
#ifndef ACCOUNTD_INJECT_TRACEE_H
#define ACCOUNTD_INJECT_TRACEE_H

#include "inject/linkage.h"
#include "inject/machine.h"
#include "inject/routine.h"

struct tracee {
	pid_t tid;
	struct machine_state state; /* in which it will go on */
	double stopped_s;
};

/*
 * If the thread is in a wait whose timeout is in milliseconds, that is cut by the time that has
 * passed. -EAGAIN means that a signal came first, and the thread was left to take it.
 */
int tracee_stop(struct tracee *tracee, pid_t tid, const struct linkage *linkage);

/* Lets it go, and returns for how long it was held. */
double tracee_release(const struct tracee *tracee);

/* Whether it is in a restartable sequence, which only the kernel may interrupt. */
bool tracee_is_in_rseq(const struct tracee *tracee, const struct target *target);

/* How far below its stack pointer tracee_run() writes. */
enum { TRACEE_STACK_BYTES = 4096 };

struct tracee_task {
	const struct linkage *linkage;
	const struct routine_order *order;
	int memory_fd;	 /* /proc/PID/mem, to read and write */
	int ring_signal; /* one that the process ignores */
	/* Fills the memfd that the thread has made, for an order with no path. */
	bool (*fill_file)(void *context, int fd);
	void *context;
	void *python_context; /* the same for libaccountd-python.so; NULL if that is missing */
};

/* Has the thread run the order, and copies the routine back with its results. */
int tracee_run(const struct tracee *tracee, const struct tracee_task *task,
	       struct routine *routine);

#endif
