/*
 * The stub that stub.h describes. It is only data to the collector, and runs at any address.
 *
 * rbx: the frame    rbp: the step    r12: the stub's own stack    r13: the thread's stack
 * r14: the address of errno, which is the first step's result
 */
#include <asm/errno.h>
#include <asm/unistd.h>

#include "inject/frame_x86_64.h"
#include "inject/routine.h"

#define IN_FRAME(word) (8 * (word))(%rbx)

#define SIG_SETMASK 2
#define SIGNAL_SET_BYTES 8
#define PROT_READ_WRITE 3
#define MAP_PRIVATE_ANONYMOUS 0x22
#define STACK_BYTES (128 * 1024)
#define SAVE_BYTES (16 * 1024)
/* x87, SSE, AVX, AVX-512 and APX. Nothing that the stub calls touches the other state. */
#define SAVED_STATE 0x800e7

	.section .rodata
	.balign 16
	.globl stub_code, stub_helper_offsets, stub_size
stub_code:
	lea IN_FRAME(FRAME_ALL_SIGNALS), %rsi
	call set_signal_mask
	mov $__NR_mmap, %eax
	xor %edi, %edi
	mov $STACK_BYTES, %esi
	mov $PROT_READ_WRITE, %edx
	mov $MAP_PRIVATE_ANONYMOUS, %r10d
	mov $-1, %r8
	xor %r9d, %r9d
	syscall
	test %rax, %rax
	js finish
	mov %rax, %r12
	mov %rsp, %r13
	lea STACK_BYTES - SAVE_BYTES(%rax), %rsp
	fxsave64 (%rsp)
	call choose_state
	jz 1f
	xsave64 (%rsp)
1:	cld
	xor %r14d, %r14d

next_step:
	mov STEP_ARGUMENTS(%rbp), %rdi
	mov STEP_ARGUMENTS + 8(%rbp), %rsi
	mov STEP_ARGUMENTS + 16(%rbp), %rdx
	mov STEP_ARGUMENTS + 24(%rbp), %rcx
	call *STEP_FUNCTION(%rbp)
	test %r14, %r14
	cmovz %rax, %r14
	mov %rax, STEP_RESULT(%rbp)
	mov STEP_COPY_TO(%rbp), %rcx
	jrcxz 1f
	mov %rax, (%rcx)
1:	test %rax, STEP_MASK(%rbp)
	mov STEP_IF_SET(%rbp), %rcx
	cmovz STEP_IF_CLEAR(%rbp), %rcx
	mov %rcx, %rbp
	test %rbp, %rbp
	jnz next_step

	fxrstor64 (%rsp)
	call choose_state
	jz 1f
	xrstor64 (%rsp)
1:	mov %r13, %rsp
	mov $__NR_munmap, %eax
	mov %r12, %rdi
	mov $STACK_BYTES, %esi
	syscall

finish:
	call ring

	/* The collector is gone. This ppoll() runs the handlers of any signals that are waiting. */
	mov $__NR_ppoll, %eax
	xor %edi, %edi
	xor %esi, %esi
	lea IN_FRAME(FRAME_NO_TIME), %rdx
	lea IN_FRAME(FRAME_SIGNAL_MASK), %r10
	mov $SIGNAL_SET_BYTES, %r8d
	syscall
	cmp $-EINTR, %eax
	jne 1f
	push IN_FRAME(FRAME_HANDLED_RAX)
	pop IN_FRAME(FRAME_RAX)
	push IN_FRAME(FRAME_HANDLED_RIP)
	pop IN_FRAME(FRAME_RIP)
1:	lea IN_FRAME(FRAME_SIGNAL_MASK), %rsi
	call set_signal_mask

	/* Not rt_sigreturn(), which would make the kernel forget how to resume a timed sleep. */
	lea IN_FRAME(FRAME_REGISTERS), %rsp
	.irp register, r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax
	pop %\register
	.endr
	popf
	ret $RED_ZONE_BYTES

/* Sets up xsave's mask, and the zero flag if the processor has only fxsave. */
choose_state:
	mov $SAVED_STATE, %eax
	xor %edx, %edx
	cmp %edx, IN_FRAME(FRAME_HAS_XSAVE)
	ret

ring:
	mov $__NR_gettid, %eax
	syscall
	mov %eax, %esi
	mov $__NR_getpid, %eax
	syscall
	mov %eax, %edi
	mov IN_FRAME(FRAME_RING_SIGNAL), %edx
	mov $__NR_tgkill, %eax
	syscall
	lea IN_FRAME(FRAME_RING_MASK), %rsi
	call set_signal_mask
	lea IN_FRAME(FRAME_ALL_SIGNALS), %rsi
set_signal_mask:
	mov $__NR_rt_sigprocmask, %eax
	mov $SIG_SETMASK, %edi
	xor %edx, %edx
	mov $SIGNAL_SET_BYTES, %r10d
	syscall
	ret

swap_errno:
	mov (%r14), %eax
	mov %edi, (%r14)
	ret

swap_near_errno:
	mov (%r14, %rsi), %rax
	mov %rdi, (%r14, %rsi)
	ret

call_anchor:
	add (%rsi), %rdx
	jmp *(%rdx)

close_file:
	mov $__NR_close, %eax
	syscall
	ret

fork_handler:
	mov data(%rip), %rdi
	push %rdi
	call *data + 8(%rip)
	pop %rdi
	jmp *data + 16(%rip)

	.balign 8
data:	/* struct stub_data */
	.zero 24
stub_end:

stub_size:
	.short stub_end - stub_code
stub_helper_offsets: /* in the order of enum stub_helper */
	.irp helper, swap_errno, swap_near_errno, call_anchor, close_file, ring, fork_handler
	.short \helper - stub_code
	.endr

	.section .note.GNU-stack, "", @progbits
