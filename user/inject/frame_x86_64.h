/* The layout of struct machine_frame on x86-64, in words, for the C and the assembly. */
#ifndef ACCOUNTD_INJECT_FRAME_X86_64_H
#define ACCOUNTD_INJECT_FRAME_X86_64_H

#define FRAME_SIGNAL_MASK 0 /* the thread's own */
#define FRAME_ALL_SIGNALS 1
#define FRAME_RING_MASK 2 /* all but the ring's signal */
#define FRAME_RING_SIGNAL 3
#define FRAME_HAS_XSAVE 4
#define FRAME_NO_TIME 5	    /* a struct timespec of two zeros */
#define FRAME_HANDLED_RAX 7 /* these two replace the last ones if a signal handler runs */
#define FRAME_HANDLED_RIP 8
#define FRAME_REGISTERS 9 /* in the order in which the stub pops them, up to: */
#define FRAME_RAX 23
#define FRAME_FLAGS 24
#define FRAME_RIP 25
#define FRAME_WORDS 26

/* A function may keep data this far below its stack pointer. */
#define RED_ZONE_BYTES 128

#endif
