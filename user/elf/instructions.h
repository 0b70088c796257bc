/* instructions: what code.c needs of one processor's instruction set, from code_MACHINE.c. */
#ifndef ACCOUNTD_ELF_INSTRUCTIONS_H
#define ACCOUNTD_ELF_INSTRUCTIONS_H

#include "elf/code.h"

enum { CODE_CACHE_BYTES = 4096, CODE_MAX_SLIDE_INSTRUCTIONS = 32 };

struct code_reader {
	const struct elf_file *file;
	uint64_t cached_address;
	size_t cached_bytes;
	uint8_t cache[CODE_CACHE_BYTES];
};

/* Points at the code at an address, and returns how much is there. At its end, less than wanted. */
size_t code_fetch(struct code_reader *reader, uint64_t address, size_t wanted,
		  const uint8_t **bytes);

/* Where a thread can go from one instruction. A call counts as an ordinary instruction. */
struct code_flow {
	unsigned length;
	bool returns;
	bool stops; /* the next instruction does not follow */
	enum { JUMP_NONE, JUMP_DIRECT, JUMP_THROUGH_SLOT, JUMP_COMPUTED } jump;
	uint64_t target; /* of a direct jump; or the slot */
};

/* False if there is no valid instruction there. */
bool code_read_flow(struct code_reader *reader, uint64_t address, struct code_flow *flow);

/* Moves a placement from the entry along straight code below limit, to an emulated instruction. */
struct placement code_slide(struct code_reader *reader, struct function function,
			    int argument_count, uint64_t limit);

struct reference_search {
	const GArray *functions;
	const GArray *ignored;
	uint64_t lowest;
	uint64_t highest;
	bool has_fixed_addresses; /* so that an instruction may hold one whole */
	bool found;
};

/* Notes that the instruction at an address refers to a target, which may be a sought function. */
void code_note_reference(struct reference_search *search, uint64_t address, uint64_t target);

/* A quick test that rules out nearly every target. */
static inline bool code_may_be_sought(const struct reference_search *search, uint64_t target)
{
	return target >= search->lowest && target <= search->highest;
}

/* Notes every reference in a piece of code. It may also note some that are not real. */
void code_search_references(struct reference_search *search, const struct elf_piece *piece);

#endif
