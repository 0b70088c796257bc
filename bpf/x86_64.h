/* x86_64: all that the programs know of the processor. */
#ifndef ACCOUNTD_BPF_X86_64_H
#define ACCOUNTD_BPF_X86_64_H

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

struct pt_regs {
	unsigned long ax;
	unsigned long sp;
} __attribute__((preserve_access_index));

struct thread_struct {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

/* A return pops this much, so a return probe sees the stack this far above the entry's. */
enum { MACHINE_RETURN_POP_BYTES = 8 };

static __always_inline __u64 machine_stack(const struct pt_regs *regs)
{
	return regs->sp;
}

static __always_inline __u64 machine_result(const struct pt_regs *regs)
{
	return regs->ax;
}

/* 0 if it cannot be read. */
static __always_inline __u64 word_on_stack(__u64 stack)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (const void *)stack);
	return word;
}

/* At a function's entry. */
static __always_inline __u64 machine_return_address(const struct pt_regs *regs)
{
	return word_on_stack(regs->sp);
}

/* Whether a call has certainly ended, given its stack pointer and return address at its entry. */
static __always_inline int machine_frame_is_gone(__u64 stack, __u64 return_address)
{
	return word_on_stack(stack) != return_address;
}

static __always_inline __u64 machine_thread_pointer(const struct thread_struct *thread)
{
	return BPF_CORE_READ(thread, fsbase);
}

#endif
