/* x86_64: all that the programs know of the processor. */
#ifndef ACCOUNTD_BPF_X86_64_H
#define ACCOUNTD_BPF_X86_64_H

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* As ptrace's ABI fixes it. It is spelled out so that the programs build on any machine. */
struct pt_regs {
	__u64 r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
	__u64 orig_rax, rip, cs, eflags, rsp, ss;
};
_Static_assert(sizeof(struct pt_regs) == 168, "kernel ABI");

/* A return pops this much, so a return probe sees the stack this far above the entry's. */
enum { MACHINE_RETURN_POP_BYTES = 8 };

static __always_inline __u64 machine_stack(const struct pt_regs *regs)
{
	return regs->rsp;
}

static __always_inline __u64 machine_result(const struct pt_regs *regs)
{
	return regs->rax;
}

/* Given the stack as it was at a function's entry. 0 if it cannot be read. */
static __always_inline __u64 machine_return_address(__u64 stack)
{
	__u64 address = 0;

	bpf_probe_read_user(&address, sizeof(address), (const void *)stack);
	return address;
}

#endif
