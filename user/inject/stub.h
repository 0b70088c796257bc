/*
 * stub: the code that a thread of the target runs for the collector.
 *
 * The stub is a few hundred bytes of code that are copied into the target. A thread that is sent
 * there needs no more help, so the collector may die at any moment:
 *
 *   1. It blocks all signals, maps a stack of its own and saves the vector registers.
 *   2. It makes the calls of a routine (routine.h), and undoes step 1, but for the signals.
 *   3. It rings: it sends itself a signal that the program ignores. That stops it if it is still
 *      traced. The collector then puts the registers and the signal mask back, and the kernel
 *      restarts or fails an interrupted system call exactly as it would have.
 *   4. If nobody is tracing, the signal is lost, and the stub puts those back itself.
 */
#ifndef ACCOUNTD_INJECT_STUB_H
#define ACCOUNTD_INJECT_STUB_H

#include <stddef.h>
#include <stdint.h>

/* Functions in the stub that a routine may call. The two for errno need its first step's result. */
enum stub_helper {
	HELPER_SWAP_ERRNO,	/* (value): exchanges errno */
	HELPER_SWAP_NEAR_ERRNO, /* (value, offset): exchanges a word of the same thread-local block
				 */
	HELPER_CALL_ANCHOR,	/* (request, &bias, offset): calls the anchor at bias + offset */
	HELPER_CLOSE,		/* (fd): close(), but no cancellation point */
	HELPER_RING,		/* (): stops for the collector, if there is one */
	HELPER_FORK_HANDLER,	/* (): takes and releases a mutex */
};

size_t stub_helper_offset(enum stub_helper helper);

/* What HELPER_FORK_HANDLER needs. It lies at the end of the stub. */
struct stub_data {
	uint64_t mutex;
	uint64_t lock;
	uint64_t unlock;
};

size_t stub_bytes(void); /* a multiple of 8, with the data */
void stub_copy(void *buffer, const struct stub_data *data);

#endif
