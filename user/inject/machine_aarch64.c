/*
 * Unlike x86-64, arm64 rewinds an interrupted system call before the thread stops, and hides how
 * the call would have gone on. So a thread is held at the exit from its call instead. There x0
 * still has the kernel's code for a restart, and the kernel acts on it when the thread is let go.
 */
#include "inject/machine.h"

#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "inject/frame_aarch64.h"
#include "inject/stops.h"
#include "inject/waits.h"

enum {
	INSTRUCTION_BYTES = 4,
	NUMBER_REGISTER = 8,
	SCRATCH_REGISTER = 7, /* the kernel borrows it during a stop at a call */
	BRANCH_TYPE_BITS = 3 << 10,
	NO_STACK_FLAGS = 0x7f, /* invalid, so that rt_sigreturn() leaves the signal stack alone */
	NOTE_MATRIX = 0x40c,
	NOTE_SHADOW_STACK = 0x410,
};

static const uint32_t SYSCALL_INSTRUCTION = 0xd4000001;

const uint32_t machine_audit_arch = AUDIT_ARCH_AARCH64;

extern const uint16_t stub_reentry_offset;

#define CONTEXT_WORD(member) (FRAME_CONTEXT + offsetof(ucontext_t, member) / sizeof(uint64_t))
_Static_assert(CONTEXT_WORD(uc_stack.ss_flags) == FRAME_STACK_FLAGS &&
		       CONTEXT_WORD(uc_sigmask) == FRAME_SIGNAL_MASK &&
		       CONTEXT_WORD(uc_mcontext.regs) == FRAME_X0 &&
		       CONTEXT_WORD(uc_mcontext.pc) == FRAME_PC &&
		       CONTEXT_WORD(uc_mcontext.__reserved) == FRAME_VECTOR_HEADER,
	       "the kernel reads it");

static bool get_set(pid_t tid, long note, void *buffer, size_t bytes)
{
	struct iovec room = { buffer, bytes };

	return ptrace(PTRACE_GETREGSET, tid, note, &room) == 0 && room.iov_len == bytes;
}

static int put_set(pid_t tid, long note, const void *buffer, size_t bytes)
{
	struct iovec room = { (void *)buffer, bytes };

	return ptrace(PTRACE_SETREGSET, tid, note, &room) == 0 ? 0 : -errno;
}

int machine_set_state(pid_t tid, const struct machine_state *state)
{
	return put_set(tid, NT_PRSTATUS, &state->registers, sizeof(state->registers));
}

/* The stub's own system calls would discard the upper parts of the vector registers. */
static const char *find_obstacle(pid_t tid, bool is_in_call)
{
	struct {
		uint32_t bytes, max_bytes;
		uint16_t length, max_length, flags, unused;
	} header; /* of both SVE's and SME's registers */
	uint64_t enabled;

	if (get_set(tid, NOTE_SHADOW_STACK, &enabled, sizeof(enabled)) && enabled & 1)
		return "using a shadow stack";
	if (get_set(tid, NOTE_MATRIX, &header, sizeof(header)) && header.bytes > sizeof(header))
		return "using SME's registers";
	if (!is_in_call && get_set(tid, NT_ARM_SVE, &header, sizeof(header)) && header.flags & 1)
		return "running, and using SVE's registers";
	return NULL;
}

static bool is_syscall(pid_t tid, uint64_t address)
{
	return (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, address, NULL) == SYSCALL_INSTRUCTION;
}

/*
 * Whether the stop made the call that was seen just before it fail with EINTR. If so, this rewinds
 * the registers. The result has replaced the first argument, and only that earlier look has it.
 */
static bool rewind_failure(const struct wait_call *before, struct user_regs_struct *r)
{
	if ((int64_t)r->regs[0] != -EINTR || (long)r->regs[NUMBER_REGISTER] != before->number ||
	    wait_classify(before->number, before->arguments) >= WAIT_NONE || r->pc != before->pc ||
	    r->sp != before->stack_pointer || r->regs[1] != before->arguments[1] ||
	    r->regs[2] != before->arguments[2])
		return false;
	r->regs[0] = before->arguments[0];
	r->pc -= INSTRUCTION_BYTES;
	return true;
}

static int run_to_call_stop(pid_t tid, long signal)
{
	ptrace(PTRACE_SYSCALL, tid, NULL, signal);
	return stop_await(tid);
}

/* The thread is about to make a call. It makes it, but is interrupted at once. */
static int run_to_exit(pid_t tid, struct machine_state *state)
{
	uint64_t scratch = state->registers.regs[SCRATCH_REGISTER];
	int status = run_to_call_stop(tid, 0);

	if (status < 0 || WSTOPSIG(status) != STOP_AT_CALL)
		return status;
	get_set(tid, NT_PRSTATUS, &state->registers, sizeof(state->registers));
	state->first_argument = state->registers.regs[0];
	ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
	status = run_to_call_stop(tid, 0);
	get_set(tid, NT_PRSTATUS, &state->registers, sizeof(state->registers));
	state->registers.regs[SCRATCH_REGISTER] = scratch;
	state->is_at_exit = true;
	state->stops += 2;
	return status;
}

int machine_stop(pid_t tid, struct machine_state *state)
{
	struct user_regs_struct *r = &state->registers;
	const struct wait_call before = wait_read_call(tid);
	int status = stop_interrupt(tid);

	*state = (struct machine_state){ .stops = 1 };
	if (status < 0)
		return status;
	if (!get_set(tid, NT_PRSTATUS, r, sizeof(*r)))
		return -EIO;

	const struct machine_state as_stopped = *state;
	bool rewound = rewind_failure(&before, r);
	uint64_t arguments[6];

	memcpy(arguments, r->regs, sizeof(arguments));
	if (rewound)
		machine_set_state(tid, state);
	if (stop_is_ours(status) && is_syscall(tid, r->pc) &&
	    wait_classify((long)r->regs[NUMBER_REGISTER], arguments) < WAIT_NONE)
		status = run_to_exit(tid, state);
	/* A signal came first, and so the failure stands. */
	if (rewound && status >= 0 && !stop_is_ours(status) && !state->is_at_exit)
		machine_set_state(tid, &as_stopped);
	state->obstacle = find_obstacle(tid, state->is_at_exit);
	return status;
}

uint64_t machine_stack_pointer(const struct machine_state *state)
{
	return state->registers.sp;
}

void machine_start_unwinding(const struct machine_state *state, struct unwinder_start *start)
{
	start->pc = state->registers.pc;
	start->register_count = G_N_ELEMENTS(state->registers.regs) + 1;
	memcpy(start->registers, state->registers.regs, sizeof(state->registers.regs));
	start->registers[start->register_count - 1] = state->registers.sp;
}

static bool is_restartable(const struct machine_state *state)
{
	return state->is_at_exit && machine_is_restart((int64_t)state->registers.regs[0]);
}

long machine_interrupted_call(const struct machine_state *state, uint64_t arguments[6])
{
	memcpy(arguments, state->registers.regs, 6 * sizeof(*arguments));
	arguments[0] = state->first_argument;
	return is_restartable(state) ? (long)state->registers.regs[NUMBER_REGISTER] : -1;
}

/* Not the first, which the kernel keeps for itself. */
void machine_set_argument(struct machine_state *state, unsigned index, uint64_t value)
{
	state->registers.regs[index] = value;
}

bool machine_undo_failure(struct machine_state *state)
{
	if (!state->is_at_exit || (int64_t)state->registers.regs[0] != -EINTR)
		return false;
	state->registers.regs[0] = (uint64_t)RESTART_IF_UNHANDLED;
	return true;
}

/* Does what the kernel would with an interrupted call, for a stub that must leave by itself. */
static void plan_restart(const struct machine_state *state, uint64_t *words)
{
	int64_t result = is_restartable(state) ? (int64_t)state->registers.regs[0] : 0;
	bool fails_if_handled = result == RESTART_IF_UNHANDLED || result == RESUME_IF_UNHANDLED;

	if (result) {
		words[FRAME_X0] = state->first_argument;
		words[FRAME_PC] -= INSTRUCTION_BYTES;
	}
	words[FRAME_RESUMES] = result == RESUME_IF_UNHANDLED;
	words[FRAME_HANDLED_X0] = fails_if_handled ? (uint64_t)-EINTR : words[FRAME_X0];
	words[FRAME_HANDLED_PC] = fails_if_handled ? state->registers.pc : words[FRAME_PC];
}

void machine_make_frame(const struct machine_state *state, uint64_t signal_mask, int ring_signal,
			struct machine_frame *frame)
{
	*frame = (struct machine_frame){
		.address = (state->registers.sp - FRAME_WORDS * sizeof(uint64_t)) / 16 * 16,
		.bytes = FRAME_WORDS * sizeof(uint64_t),
		.words = { [FRAME_ALL_SIGNALS] = MACHINE_HELD_SIGNALS,
			   [FRAME_RING_MASK] = ~(UINT64_C(1) << (ring_signal - 1)),
			   [FRAME_RING_SIGNAL] = (uint64_t)ring_signal,
			   [FRAME_STACK_FLAGS] = NO_STACK_FLAGS,
			   [FRAME_SIGNAL_MASK] = signal_mask,
			   [FRAME_VECTOR_HEADER] = FPSIMD_MAGIC | sizeof(struct fpsimd_context)
									  << 32 },
	};
	memcpy(frame->words + FRAME_X0, &state->registers, sizeof(state->registers));
	plan_restart(state, frame->words);
}

struct machine_state machine_enter_stub(const struct machine_state *state, uint64_t stub_address,
					const struct machine_frame *frame, uint64_t routine_address)
{
	struct machine_state entry = *state;

	entry.registers.pc = stub_address;
	entry.registers.regs[19] = frame->address;
	entry.registers.sp = entry.registers.regs[20] = routine_address;
	entry.registers.regs[0] = 0; /* so that the kernel restarts nothing */
	entry.registers.pstate &= ~(uint64_t)BRANCH_TYPE_BITS;
	return entry;
}

/* A getpid() with the same first argument brings the thread to the exit from a call again. */
int machine_prepare_return(pid_t tid, const struct machine_state *state,
			   const struct machine_state *entry)
{
	struct machine_state reentry = *entry;

	if (!is_restartable(state))
		return 0;
	reentry.registers.pc += stub_reentry_offset;
	reentry.registers.regs[0] = state->first_argument;
	reentry.registers.regs[NUMBER_REGISTER] = SYS_getpid;

	int err = machine_set_state(tid, &reentry);

	for (long signal = 0, call_stops = 0; !err && call_stops < 2;) {
		int status = run_to_call_stop(tid, signal);

		err = MIN(status, 0);
		call_stops += WSTOPSIG(status) == STOP_AT_CALL;
		signal = stop_signal(status);
	}
	return err;
}
