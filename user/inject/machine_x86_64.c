#include "inject/machine.h"

#include <cpuid.h>
#include <errno.h>
#include <linux/audit.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "inject/frame_x86_64.h"
#include "inject/stops.h"

enum { SYSCALL_BYTES = 2, USER_CODE_SEGMENT = 0x33, NOTE_SHADOW_STACK = 0x204 };

const uint32_t machine_audit_arch = AUDIT_ARCH_X86_64;

int machine_stop(pid_t tid, struct machine_state *state)
{
	uint64_t shadow_stack;
	struct iovec room = { &shadow_stack, sizeof(shadow_stack) };
	int status = stop_interrupt(tid);

	*state = (struct machine_state){ .stops = 1 };
	if (status < 0)
		return status;
	if (ptrace(PTRACE_GETREGS, tid, NULL, &state->registers) != 0)
		return -errno;
	if (state->registers.cs != USER_CODE_SEGMENT)
		state->obstacle = "running 32-bit code";
	else if (ptrace(PTRACE_GETREGSET, tid, (long)NOTE_SHADOW_STACK, &room) == 0)
		state->obstacle = "using a shadow stack";
	return status;
}

int machine_set_state(pid_t tid, const struct machine_state *state)
{
	return ptrace(PTRACE_SETREGS, tid, NULL, &state->registers) == 0 ? 0 : -errno;
}

uint64_t machine_stack_pointer(const struct machine_state *state)
{
	return state->registers.rsp;
}

void machine_start_unwinding(const struct machine_state *state, struct unwinder_start *start)
{
	const struct user_regs_struct *r = &state->registers;
	const uint64_t ordered[] = {
		r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp,
		r->r8,	r->r9,	r->r10, r->r11, r->r12, r->r13, r->r14, r->r15
	};

	start->pc = r->rip;
	start->register_count = G_N_ELEMENTS(ordered);
	memcpy(start->registers, ordered, sizeof(ordered));
}

static bool is_restartable(const struct user_regs_struct *r)
{
	return (int64_t)r->orig_rax >= 0 && machine_is_restart((int64_t)r->rax);
}

long machine_interrupted_call(const struct machine_state *state, uint64_t arguments[6])
{
	const struct user_regs_struct *r = &state->registers;

	memcpy(arguments, (uint64_t[]){ r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9 },
	       6 * sizeof(*arguments));
	return is_restartable(r) ? (long)r->orig_rax : -1;
}

void machine_set_argument(struct machine_state *state, unsigned index, uint64_t value)
{
	struct user_regs_struct *r = &state->registers;
	unsigned long long *arguments[] = { &r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9 };

	*arguments[index] = value;
}

bool machine_undo_failure(struct machine_state *state)
{
	struct user_regs_struct *r = &state->registers;

	/* A close() that fails has still released its descriptor. */
	if ((int64_t)r->orig_rax < 0 || r->orig_rax == SYS_close || (int64_t)r->rax != -EINTR)
		return false;
	r->rax = (uint64_t)RESTART_IF_UNHANDLED;
	return true;
}

static bool has_xsave(void)
{
	static int known = -1; /* in a virtual machine, cpuid is slow */
	unsigned eax, ebx, ecx = 0, edx;

	if (known < 0)
		known = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_OSXSAVE;
	return known;
}

/* Does what the kernel would with an interrupted call, for a stub that must leave by itself. */
static void plan_restart(const struct user_regs_struct *r, uint64_t *words)
{
	int64_t result = (int64_t)r->rax;
	bool fails_if_handled = result == RESTART_IF_UNHANDLED || result == RESUME_IF_UNHANDLED;

	if (is_restartable(r)) {
		words[FRAME_RAX] =
			result == RESUME_IF_UNHANDLED ? SYS_restart_syscall : r->orig_rax;
		words[FRAME_RIP] -= SYSCALL_BYTES;
	}
	fails_if_handled &= is_restartable(r);
	words[FRAME_HANDLED_RAX] = fails_if_handled ? (uint64_t)-EINTR : words[FRAME_RAX];
	words[FRAME_HANDLED_RIP] = fails_if_handled ? r->rip : words[FRAME_RIP];
}

void machine_make_frame(const struct machine_state *state, uint64_t signal_mask, int ring_signal,
			struct machine_frame *frame)
{
	const struct user_regs_struct *r = &state->registers;
	const uint64_t popped[] = { r->r15, r->r14, r->r13, r->r12,    r->r11, r->r10,
				    r->r9,  r->r8,  r->rbp, r->rdi,    r->rsi, r->rdx,
				    r->rcx, r->rbx, r->rax, r->eflags, r->rip };

	_Static_assert(FRAME_REGISTERS + G_N_ELEMENTS(popped) == FRAME_WORDS, "they end the frame");
	*frame = (struct machine_frame){
		.address = r->rsp - RED_ZONE_BYTES - FRAME_WORDS * sizeof(uint64_t),
		.bytes = FRAME_WORDS * sizeof(uint64_t),
		.words = { [FRAME_SIGNAL_MASK] = signal_mask,
			   [FRAME_ALL_SIGNALS] = MACHINE_HELD_SIGNALS,
			   [FRAME_RING_MASK] = ~(UINT64_C(1) << (ring_signal - 1)),
			   [FRAME_RING_SIGNAL] = (uint64_t)ring_signal,
			   [FRAME_HAS_XSAVE] = has_xsave() },
	};
	memcpy(frame->words + FRAME_REGISTERS, popped, sizeof(popped));
	plan_restart(r, frame->words);
}

struct machine_state machine_enter_stub(const struct machine_state *state, uint64_t stub_address,
					const struct machine_frame *frame, uint64_t routine_address)
{
	struct machine_state entry = *state;

	entry.registers.rip = stub_address;
	entry.registers.rbx = frame->address;
	entry.registers.rsp = entry.registers.rbp = routine_address;
	entry.registers.orig_rax = (uint64_t)-1; /* so that the kernel restarts nothing */
	return entry;
}

/* The ring's own stop will do. */
int machine_prepare_return(pid_t tid, const struct machine_state *state,
			   const struct machine_state *entry)
{
	(void)tid, (void)state, (void)entry;
	return 0;
}
