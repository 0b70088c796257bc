/* aarch64: all that the programs know of the processor. x86_64.h describes the functions. */
#ifndef ACCOUNTD_BPF_AARCH64_H
#define ACCOUNTD_BPF_AARCH64_H

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* Its start, which is user_pt_regs and never changes. */
struct pt_regs {
	__u64 regs[31];
	__u64 sp;
	__u64 pc;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};
#pragma clang attribute pop

enum { MACHINE_RETURN_POP_BYTES = 0, MACHINE_LINK_REGISTER = 30 };

static __always_inline __u64 machine_stack(const struct pt_regs *regs)
{
	return regs->sp;
}

static __always_inline __u64 machine_result(const struct pt_regs *regs)
{
	return regs->regs[0];
}

static __always_inline __u64 machine_return_address(const struct pt_regs *regs)
{
	return regs->regs[MACHINE_LINK_REGISTER];
}

/* Each function chooses where to save its return address, so the stack cannot tell. */
static __always_inline int machine_frame_is_gone(__u64 stack, __u64 return_address)
{
	(void)stack, (void)return_address;
	return 0;
}

/* As of the thread's start or its last context switch. */
static __always_inline __u64 machine_thread_pointer(const struct thread_struct *thread)
{
	return BPF_CORE_READ(thread, uw.tp_value);
}

#endif
