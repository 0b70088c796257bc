/*
 * The layout of struct machine_frame on arm64, in words, for the C and the assembly.
 *
 * It is a signal frame, because only rt_sigreturn() can restore every register and jump as well.
 * The stub's own words lie where the siginfo_t would, which that call does not read.
 */
#ifndef ACCOUNTD_INJECT_FRAME_AARCH64_H
#define ACCOUNTD_INJECT_FRAME_AARCH64_H

#define FRAME_ALL_SIGNALS 0
#define FRAME_RING_MASK 1 /* all but the ring's signal */
#define FRAME_RING_SIGNAL 2
#define FRAME_NO_TIME 3	   /* a struct timespec of two zeros */
#define FRAME_HANDLED_X0 5 /* these two replace x0 and pc if a signal handler runs */
#define FRAME_HANDLED_PC 6
#define FRAME_RESUMES 7 /* nonzero if the thread's call goes on by restart_syscall() */

#define FRAME_CONTEXT 16 /* a ucontext_t, in which are: */
#define FRAME_STACK_FLAGS 19
#define FRAME_SIGNAL_MASK 21 /* the thread's own */
#define FRAME_X0 39
#define FRAME_PC 71
#define FRAME_VECTOR_HEADER 74 /* a struct fpsimd_context */
#define FRAME_VECTOR_STATUS 75
#define FRAME_VECTORS 76
#define FRAME_WORDS 142 /* with two zeros that end the list of contexts */

#endif
