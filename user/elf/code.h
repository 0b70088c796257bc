/*
 * code: all that depends on the processor. The build chooses code_MACHINE.c, for x86-64 or arm64.
 * Addresses are link-time ones. Safe from any thread.
 */
#ifndef ACCOUNTD_ELF_CODE_H
#define ACCOUNTD_ELF_CODE_H

#include "elf/file.h"

enum { CODE_MAX_ARGUMENTS = 4, CODE_BEGINNING_BYTES = 256 };

/* What a uprobe writes over an instruction. */
extern const struct breakpoint {
	uint8_t bytes[4];
	size_t length;
} code_breakpoint;

/* The bits of a saved address that are the address. On arm64 the others may hold a signature. */
extern const uint64_t code_address_mask;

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

bool code_is_native(const struct elf_file *file);

/* Whether a relocation is one that fills a slot with a function's address. */
bool code_is_slot_relocation(const GElf_Rela *relocation);

/*
 * Chooses where to probe a function: at the first instruction that the kernel emulates while the
 * first argument_count arguments are still in registers, else at the entry. Appends to returns the
 * address (uint64_t) of each return instruction of the function and of those that it jumps to,
 * directly or through one of the file's slots (struct elf_slot).
 */
struct placement code_place(const struct elf_file *file, const GArray *slots,
			    struct function function, int argument_count, GArray *returns);

/*
 * Whether any data in the file, or any code outside the ignored functions, holds the address of one
 * of these. Both are arrays of struct function.
 */
bool code_refers_to(const struct elf_file *file, const GArray *functions, const GArray *ignored);

/*
 * For a function with no branch, which only clears one variable: that variable's address. It is 0
 * if the function does anything else, or the variable has another size.
 */
uint64_t code_cleared_variable(const struct elf_file *file, struct function function, size_t bytes);

/*
 * For a function whose first call is to one that begins by storing a pointer in a variable: that
 * variable's address, else 0.
 */
uint64_t code_callee_variable(const struct elf_file *file, struct function function);

/* Functions of the collector's own that do nothing, on which to time each kind of hit. */
void code_emulated_sample(void);
void code_stepped_sample(void);

#endif
