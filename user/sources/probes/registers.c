/* On both processors, pt_regs begins with the fields of user_regs_struct. */
#include "sources/probes/registers.h"

#include <string.h>
#include <sys/user.h>

#if defined(__x86_64__)

#define COPIED_BYTES offsetof(struct user_regs_struct, ss)

static void convert(const struct user_regs_struct *regs, struct unwinder_start *start)
{
	const uint64_t ordered[] = { regs->rax, regs->rdx, regs->rcx, regs->rbx,
				     regs->rsi, regs->rdi, regs->rbp, regs->rsp,
				     regs->r8,	regs->r9,  regs->r10, regs->r11,
				     regs->r12, regs->r13, regs->r14, regs->r15 };

	memcpy(start->registers, ordered, sizeof(ordered));
	start->register_count = G_N_ELEMENTS(ordered);
	start->pc = regs->rip;
}

#elif defined(__aarch64__)

#define COPIED_BYTES offsetof(struct user_regs_struct, pstate)

static void convert(const struct user_regs_struct *regs, struct unwinder_start *start)
{
	memcpy(start->registers, regs->regs, sizeof(regs->regs));
	start->registers[G_N_ELEMENTS(regs->regs)] = regs->sp;
	start->register_count = G_N_ELEMENTS(regs->regs) + 1;
	start->pc = regs->pc;
}

#endif

_Static_assert(COPIED_BYTES <= WIRE_MAX_REGISTERS * sizeof(__u64), "an event has room");

const size_t registers_bytes = COPIED_BYTES;

void registers_to_unwinder(const __u64 *copy, struct unwinder_start *start)
{
	struct user_regs_struct regs = { 0 };

	memcpy(&regs, copy, COPIED_BYTES);
	convert(&regs, start);
}
