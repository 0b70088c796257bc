/* threads: what /proc says of a target's threads, and so which of them to stop. It stops none. */
#ifndef ACCOUNTD_INJECT_THREADS_H
#define ACCOUNTD_INJECT_THREADS_H

#include "inject/objection.h"
#include "inject/waits.h"
#include "target/target.h"

struct candidate {
	pid_t tid;
	enum wait_kind wait;
	uint64_t blocked_signals;
};

struct thread_list {
	GArray *candidates;	  /* struct candidate: every thread, the most suitable first */
	uint64_t ignored_signals; /* by choice or by default; bit 0 is signal 1 */
	bool has_filter;
};

/* Returns false if the process is stopped, traced or confined in a way that rules injection out. */
bool threads_list(const struct target *target, struct thread_list *list,
		  struct objection *objection);
void threads_clear(struct thread_list *list); /* also after a failure */

/* A signal that the thread can send to itself with no effect on the program. */
int threads_ring_signal(const struct thread_list *list, const struct candidate *candidate);

#endif
