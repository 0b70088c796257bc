/*
 * machine: the part of injection that depends on the processor. The build chooses the files
 * machine_MACHINE.c and stub_MACHINE.S.
 */
#ifndef ACCOUNTD_INJECT_MACHINE_H
#define ACCOUNTD_INJECT_MACHINE_H

#include <sys/user.h>

#include "elf/unwinder.h"

/* The architecture in a seccomp filter's terms (AUDIT_ARCH_*). */
extern const uint32_t machine_audit_arch;

/*
 * The signals that are blocked while a thread runs the stub: all but glibc's own signal 33. With
 * that one, setuid() has every thread follow it, and it waits for them with a lock that dlopen()
 * needs.
 */
#define MACHINE_HELD_SIGNALS (~(UINT64_C(1) << (33 - 1)))

/* The results of a call that the kernel may restart. No program ever sees these. */
enum {
	RESTART_IF_ASKED = -512, /* unless a handler without SA_RESTART runs */
	RESTART_ALWAYS = -513,
	RESTART_IF_UNHANDLED = -514,
	RESUME_IF_UNHANDLED = -516, /* by restart_syscall(), which knows the time that is left */
};

static inline bool machine_is_restart(int64_t result)
{
	return result == RESTART_IF_ASKED || result == RESTART_ALWAYS ||
	       result == RESTART_IF_UNHANDLED || result == RESUME_IF_UNHANDLED;
}

/* A stopped thread's registers. */
struct machine_state {
	struct user_regs_struct registers;
	const char *obstacle; /* what it is doing that the stub could not keep intact, or NULL */
	unsigned stops;	      /* how many it took to get here */

	/* Only arm64 needs these. */
	bool is_at_exit; /* from a system call */
	uint64_t first_argument;
};

/* Stops a seized thread. Returns the status of the stop (stops.h), or a negative errno. */
int machine_stop(pid_t tid, struct machine_state *state);

/* Returns 0 or a negative errno. */
int machine_set_state(pid_t tid, const struct machine_state *state);

uint64_t machine_stack_pointer(const struct machine_state *state);
void machine_start_unwinding(const struct machine_state *state, struct unwinder_start *start);

/* The number of the system call that the stop interrupted, or -1. It gives the arguments too. */
long machine_interrupted_call(const struct machine_state *state, uint64_t arguments[6]);
void machine_set_argument(struct machine_state *state, unsigned index, uint64_t value);

/*
 * A few calls, such as epoll_wait(), fail with EINTR at any stop. This makes the kernel restart
 * such a call, unless a signal handler runs first. It says whether the thread was in one.
 */
bool machine_undo_failure(struct machine_state *state);

/* What the stub needs to leave by itself. It lies between the routine and the thread's stack. */
struct machine_frame {
	uint64_t address;
	size_t bytes;
	uint64_t words[144];
};

void machine_make_frame(const struct machine_state *state, uint64_t signal_mask, int ring_signal,
			struct machine_frame *frame);

/* The state in which a thread begins the stub. The routine lies below the frame. */
struct machine_state machine_enter_stub(const struct machine_state *state, uint64_t stub_address,
					const struct machine_frame *frame,
					uint64_t routine_address);

/*
 * Called when the stub has rung, before the state is put back. It brings the thread to a stop from
 * which the kernel will restart its call. Returns 0 or a negative errno.
 */
int machine_prepare_return(pid_t tid, const struct machine_state *state,
			   const struct machine_state *entry);

#endif
