/*
 * The stub that stub.h describes. It is only data to the collector, and runs at any address.
 *
 * x19: the frame    x20: the step    x21: the stub's own stack
 * x22: the address of errno, which is the first step's result    x23: the thread's stack
 */
#include <asm/errno.h>
#include <asm/unistd.h>

#include "inject/frame_aarch64.h"
#include "inject/routine.h"

#define IN_FRAME(word) [x19, 8 * (word)]

#define SIG_SETMASK 2
#define SIGNAL_SET_BYTES 8
#define PROT_READ_WRITE 3
#define MAP_PRIVATE_ANONYMOUS 0x22
#define STACK_BYTES (128 * 1024)

/* Where branch targets are checked, an indirect call must land on this. Elsewhere it is a nop. */
#define CALLABLE hint 34

.macro kernel number
	mov x8, \number
	svc 0
.endm

/* Stores or loads all 32 vector registers. */
.macro vectors instruction
	add x0, x19, 8 * FRAME_VECTORS
	\instruction {v0.2d - v3.2d}, [x0], 64
	\instruction {v4.2d - v7.2d}, [x0], 64
	\instruction {v8.2d - v11.2d}, [x0], 64
	\instruction {v12.2d - v15.2d}, [x0], 64
	\instruction {v16.2d - v19.2d}, [x0], 64
	\instruction {v20.2d - v23.2d}, [x0], 64
	\instruction {v24.2d - v27.2d}, [x0], 64
	\instruction {v28.2d - v31.2d}, [x0], 64
.endm

	.section .rodata
	.balign 16
	.globl stub_code, stub_helper_offsets, stub_size, stub_reentry_offset
stub_code:
	add x1, x19, 8 * FRAME_ALL_SIGNALS
	bl set_signal_mask
	vectors st1
	mrs x0, fpsr
	mrs x1, fpcr
	orr x0, x0, x1, lsl 32
	str x0, IN_FRAME(FRAME_VECTOR_STATUS)

	mov x0, 0
	mov x1, STACK_BYTES
	mov x2, PROT_READ_WRITE
	mov x3, MAP_PRIVATE_ANONYMOUS
	mov x4, -1
	mov x5, 0
	kernel __NR_mmap
	tbnz x0, 63, finish
	mov x21, x0
	mov x23, sp
	add sp, x21, STACK_BYTES
	mov x22, 0
	mov x29, 0

next_step:
	ldp x0, x1, [x20, STEP_ARGUMENTS]
	ldp x2, x3, [x20, STEP_ARGUMENTS + 16]
	ldr x16, [x20, STEP_FUNCTION]
	blr x16
	cmp x22, 0
	csel x22, x0, x22, eq
	str x0, [x20, STEP_RESULT]
	ldr x1, [x20, STEP_COPY_TO]
	cbz x1, 1f
	str x0, [x1]
1:	ldr x1, [x20, STEP_MASK]
	ldp x2, x3, [x20, STEP_IF_CLEAR]
	tst x0, x1
	csel x20, x2, x3, eq
	cbnz x20, next_step

	vectors ld1
	ldr w0, IN_FRAME(FRAME_VECTOR_STATUS)
	msr fpsr, x0
	mov sp, x23
	mov x0, x21
	mov x1, STACK_BYTES
	kernel __NR_munmap

finish:
	bl ring
	b leave

	/* The collector sends the thread through this call: see machine_prepare_return(). */
reentry:
	svc 0

	/* The collector is gone. This ppoll() runs the handlers of any signals that are waiting. */
leave:
	mov x0, 0
	mov x1, 0
	add x2, x19, 8 * FRAME_NO_TIME
	add x3, x19, 8 * FRAME_SIGNAL_MASK
	mov x4, SIGNAL_SET_BYTES
	kernel __NR_ppoll
	cmn x0, EINTR
	ldr x0, IN_FRAME(FRAME_HANDLED_X0)
	b.eq 1f

	/* rt_sigreturn() makes the kernel forget how to resume a timed sleep, so that ends here. */
	ldr x1, IN_FRAME(FRAME_RESUMES)
	cbz x1, 2f
	add x1, x19, 8 * FRAME_SIGNAL_MASK
	bl set_signal_mask
	kernel __NR_restart_syscall
1:	str x0, IN_FRAME(FRAME_X0)
	ldr x0, IN_FRAME(FRAME_HANDLED_PC)
	str x0, IN_FRAME(FRAME_PC)
2:	mov sp, x19
	kernel __NR_rt_sigreturn

ring:
	CALLABLE
	mov x9, x30
	kernel __NR_gettid
	mov x1, x0
	kernel __NR_getpid
	ldr x2, IN_FRAME(FRAME_RING_SIGNAL)
	kernel __NR_tgkill
	add x1, x19, 8 * FRAME_RING_MASK
	bl set_signal_mask
	mov x30, x9
	add x1, x19, 8 * FRAME_ALL_SIGNALS
set_signal_mask:
	mov x0, SIG_SETMASK
	mov x2, 0
	mov x3, SIGNAL_SET_BYTES
	kernel __NR_rt_sigprocmask
	ret

swap_errno:
	CALLABLE
	ldr w1, [x22]
	str w0, [x22]
	mov w0, w1
	ret

swap_near_errno:
	CALLABLE
	ldr x2, [x22, x1]
	str x0, [x22, x1]
	mov x0, x2
	ret

call_anchor:
	CALLABLE
	ldr x16, [x1]
	ldr x16, [x16, x2]
	br x16

close_file:
	CALLABLE
	kernel __NR_close
	ret

fork_handler:
	CALLABLE
	stp x29, x30, [sp, -16]!
	ldr x0, data
	ldr x16, data + 8
	blr x16
	ldp x29, x30, [sp], 16
	ldr x0, data
	ldr x16, data + 16
	br x16

	.balign 8
data:	/* struct stub_data */
	.zero 24
stub_end:

stub_size:
	.short stub_end - stub_code
stub_reentry_offset:
	.short reentry - stub_code
stub_helper_offsets: /* in the order of enum stub_helper */
	.irp helper, swap_errno, swap_near_errno, call_anchor, close_file, ring, fork_handler
	.short \helper - stub_code
	.endr

	.section .note.GNU-stack, "", %progbits
