/*
 * code: what discovery and the probes know of the processor. Each has a file of its own; there is
 * one, for x86-64. Addresses are link-time ones. Safe from any thread.
 */
#ifndef ACCOUNTD_ELF_CODE_H
#define ACCOUNTD_ELF_CODE_H

#include "elf/image.h"

enum { CODE_MAX_ARGUMENTS = 4, CODE_BREAKPOINT = 0xcc };

struct function {
	uint64_t address;
	uint64_t size;
};

/* An instruction that runs exactly once in each call, before the stack has moved. */
struct placement {
	uint64_t address;
	bool emulated; /* else the kernel single-steps it, which takes a second trap */
	uint8_t registers[CODE_MAX_ARGUMENTS]; /* where each argument is, as offsets in pt_regs */
};

bool code_is_native(const struct image *image);

/* Whether a relocation is one that fills a slot with a function's address. */
bool code_is_slot_relocation(const GElf_Rela *relocation);

/*
 * Finds the first emulated instruction that still has the first argument_count arguments, else the
 * entry. Appends to returns (uint64_t) the return instructions that end the function or one that
 * it jumps to. Slots gives the file's own functions by the slot through which it reaches them.
 */
struct placement code_place(const struct image *image, GHashTable *slots, struct function function,
			    int argument_count, GArray *returns);

/*
 * Whether any data in the file, or any code outside the ignored functions, holds the address of one
 * of these. Both are arrays of struct function.
 */
bool code_refers_to(const struct image *image, const GArray *functions, const GArray *ignored);

/* Functions of the collector's own that do nothing, on which to time each kind of hit. */
void code_emulated_sample(void);
void code_stepped_sample(void);

#endif
