#include "inject/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "base/clock.h"
#include "inject/stops.h"
#include "inject/stub.h"
#include "inject/waits.h"

_Static_assert(sizeof(struct routine) + sizeof(struct machine_frame) + 256 <= TRACEE_STACK_BYTES,
	       "both fit, below any red zone");

static uint64_t pc_of(const struct tracee *tracee)
{
	struct unwinder_start start;

	machine_start_unwinding(&tracee->state, &start);
	return start.pc;
}

/* The count rises only for the stops themselves if this is still the wait that was measured. */
static void cut_timeout(struct tracee *tracee, int64_t waits_before, double elapsed_s)
{
	uint64_t arguments[6];
	long number = machine_interrupted_call(&tracee->state, arguments);

	if (elapsed_s <= 0 || wait_classify(number, arguments) != WAIT_MILLISECONDS ||
	    wait_count(tracee->tid) != waits_before + tracee->state.stops)
		return;

	double left_ms = (int)arguments[WAIT_MILLISECONDS_ARGUMENT] - elapsed_s * 1e3;

	machine_set_argument(&tracee->state, WAIT_MILLISECONDS_ARGUMENT,
			     (uint64_t)MAX(left_ms, 0) + 1);
}

int tracee_stop(struct tracee *tracee, pid_t tid, const struct linkage *linkage)
{
	int64_t waits = wait_count(tid);
	double elapsed_s = wait_look(tid) == WAIT_MILLISECONDS ? wait_elapsed_s(tid) : -1;

	if (ptrace(PTRACE_SEIZE, tid, NULL, (long)PTRACE_O_TRACESYSGOOD) != 0)
		return -errno;
	*tracee = (struct tracee){ .tid = tid };

	int status = machine_stop(tid, &tracee->state);

	tracee->stopped_s = clock_now_s();
	if (status >= 0 && machine_undo_failure(&tracee->state)) {
		machine_set_state(tid, &tracee->state);
		/* Other code that makes the call itself may count on the register afterwards. */
		if (linkage_owner(linkage, pc_of(tracee)) == OWNER_LIBC)
			cut_timeout(tracee, waits, elapsed_s);
		machine_set_state(tid, &tracee->state);
	}
	if (status >= 0 && stop_is_ours(status))
		return 0;
	ptrace(PTRACE_DETACH, tid, NULL, status < 0 ? 0 : stop_signal(status));
	return status < 0 ? status : -EAGAIN;
}

double tracee_release(const struct tracee *tracee)
{
	double held_s = clock_now_s() - tracee->stopped_s;

	/* A thread that was killed meanwhile stays a zombie until its tracer has seen that. */
	if (ptrace(PTRACE_DETACH, tracee->tid, NULL, NULL) != 0)
		stop_await(tracee->tid);
	return held_s;
}

bool tracee_is_in_rseq(const struct tracee *tracee, const struct target *target)
{
	struct __ptrace_rseq_configuration where = { 0 };
	struct rseq_cs sequence = { 0 };
	uint64_t current = 0;

	ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->tid, sizeof(where), &where);
	if (where.rseq_abi_pointer)
		target_read(target, where.rseq_abi_pointer + offsetof(struct rseq, rseq_cs),
			    &current, sizeof(current));
	if (current)
		target_read(target, current, &sequence, sizeof(sequence));
	return pc_of(tracee) - sequence.start_ip < sequence.post_commit_offset;
}

static int write_exactly(int fd, const void *buffer, size_t bytes, uint64_t address)
{
	return pwrite(fd, buffer, bytes, (off_t)address) == (ssize_t)bytes ? 0 : -EFAULT;
}

/* The stub stays, since a fork handler of an earlier visit may still be leaving it. */
static int place_stub(const struct tracee *tracee, const struct tracee_task *task)
{
	const struct linkage *linkage = task->linkage;
	const struct stub_data data = { linkage->loader_lock, linkage->functions[LIBC_MUTEX_LOCK],
					linkage->functions[LIBC_MUTEX_UNLOCK] };
	g_autofree uint64_t *words = g_malloc(stub_bytes());

	stub_copy(words, &data);
	if (write_exactly(task->memory_fd, words, stub_bytes(), linkage->stub_address) == 0)
		return 0;
	/* A kernel may be set to let only ptrace() write to code. */
	for (size_t i = 0; i < stub_bytes() / sizeof(*words); i++) {
		if (ptrace(PTRACE_POKETEXT, tracee->tid, linkage->stub_address + i * sizeof(*words),
			   words[i]) != 0)
			return -errno;
	}
	return 0;
}

static int set_signal_mask(pid_t tid, uint64_t mask)
{
	return ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask) == 0 ? 0 : -errno;
}

/* Runs the thread until the stub rings. A signal that is not blocked may come between. */
static int run_until_ring(pid_t tid, int ring_signal)
{
	for (long signal = 0;;) {
		ptrace(PTRACE_CONT, tid, NULL, signal);

		int status = stop_await(tid);

		if (status < 0)
			return status;
		signal = stop_signal(status);
		if (signal == ring_signal)
			return 0;
	}
}

_Static_assert(sizeof(struct routine) + sizeof(struct machine_frame) + 256 <= TRACEE_STACK_BYTES,
	       "they fit below the red zone");

/* Until the routine ends, a ring is a request for the shim, or the same signal from elsewhere. */
static bool asks_for_shim(const struct routine *routine)
{
	return routine->steps[STEP_CREATE_FILE].result != ROUTINE_NOT_RUN &&
	       routine->steps[STEP_RESTORE_ERRNO].result == ROUTINE_NOT_RUN;
}

/* Fills the thread's memfd of this number, and writes its path at an address. */
static void pass_file(const struct tracee *tracee, const struct tracee_task *task, void *file,
		      int number, uint64_t path_address)
{
	g_autofree char *ours = g_strdup_printf("/proc/%d/fd/%d", tracee->tid, number);
	g_autofree char *theirs =
		g_strdup_printf(INJECT_PATH_PREFIX "proc/thread-self/fd/%d", number);
	int fd = open(ours, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0)
		return;
	if (task->fill_file(file, fd))
		write_exactly(task->memory_fd, theirs, strlen(theirs) + 1, path_address);
	close(fd);
}

static int follow(const struct tracee *tracee, const struct tracee_task *task,
		  struct routine *routine, uint64_t routine_address)
{
	for (bool passed = false;; passed = true) {
		int err = run_until_ring(tracee->tid, task->ring_signal);

		if (err)
			return err;
		if (pread(task->memory_fd, routine, sizeof(*routine), (off_t)routine_address) !=
		    sizeof(*routine))
			return -ESRCH;
		routine->text[sizeof(routine->text) - 1] = '\0';
		if (!asks_for_shim(routine))
			return 0;
		if (passed)
			continue;
		pass_file(tracee, task, task->context, (int)routine->steps[STEP_CREATE_FILE].result,
			  routine_address + offsetof(struct routine, text));
		if (task->python_context)
			pass_file(tracee, task, task->python_context,
				  (int)routine->steps[STEP_CREATE_PYTHON_FILE].result,
				  routine_address + offsetof(struct routine, python_path));
	}
}

int tracee_run(const struct tracee *tracee, const struct tracee_task *task, struct routine *routine)
{
	struct machine_frame frame;
	uint64_t mask;

	/* In a call such as sigsuspend(), this is the mask that the thread will have afterwards. */
	if (ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(mask), &mask) != 0)
		return -errno;
	machine_make_frame(&tracee->state, mask, task->ring_signal, &frame);

	uint64_t address = (frame.address - sizeof(*routine)) / 16 * 16;
	const struct machine_state entry =
		machine_enter_stub(&tracee->state, task->linkage->stub_address, &frame, address);

	routine_build(routine, address, task->linkage, task->order);

	int err = write_exactly(task->memory_fd, routine, sizeof(*routine), address);

	err = err ? err : write_exactly(task->memory_fd, frame.words, frame.bytes, frame.address);
	err = err ? err : place_stub(tracee, task);
	/* Signals are blocked only while the registers are the stub's, which would unblock them. */
	err = err ? err : machine_set_state(tracee->tid, &entry);
	err = err ? err : set_signal_mask(tracee->tid, MACHINE_HELD_SIGNALS);
	err = err ? err : follow(tracee, task, routine, address);
	err = err ? err : machine_prepare_return(tracee->tid, &tracee->state, &entry);
	err = err ? err : set_signal_mask(tracee->tid, mask);
	return err ? err : machine_set_state(tracee->tid, &tracee->state);
}
