/* The encodings are those of the Arm Architecture Reference Manual, chapter C4. */
#include <stddef.h>
#include <string.h>
#include <sys/user.h>

#include "elf/instructions.h"

enum { WORD = 4, LINK_REGISTER = 30, STACK_OR_ZERO = 31, REGISTER_COUNT = 32, PAGE_BITS = 12 };

__asm__(".pushsection .text\n"
	".balign 4\n"
	".globl code_emulated_sample, code_stepped_sample\n"
	"code_emulated_sample: b 1f\n"
	"1: ret\n"
	"code_stepped_sample: mov x0, 0\n"
	"ret\n"
	".popsection");

const struct breakpoint code_breakpoint = { { 0xa0, 0x00, 0x20, 0xd4 }, WORD }; /* brk 5 */
const uint64_t code_address_mask = (UINT64_C(1) << 48) - 1;

/* An instruction is of a form if these of its bits have these values. */
struct form {
	uint32_t mask;
	uint32_t value;
};

static const struct form JUMP = { 0xfc000000, 0x14000000 }, /* b */
	JUMP_OR_CALL = { 0x7c000000, 0x14000000 },	    /* b, bl */
	JUMP_IF = { 0xff000010, 0x54000000 },		    /* b.cond */
	JUMP_IF_ZERO = { 0x7e000000, 0x34000000 },	    /* cbz, cbnz */
	JUMP_IF_BIT = { 0x7e000000, 0x36000000 },	    /* tbz, tbnz */
	JUMP_TO_REGISTER = { 0xfeff0000, 0xd61f0000 },	    /* br, and its authenticating forms */
	RETURN = { 0xffff0000, 0xd65f0000 },		    /* ret, retaa, retab */
	BREAK = { 0xffe0001f, 0xd4200000 },		    /* brk */
	UNDEFINED = { 0xffff0000, 0 },			    /* udf, which padding is */
	ADDRESS = { 0x9f000000, 0x10000000 },		    /* adr */
	PAGE_ADDRESS = { 0x9f000000, 0x90000000 },	    /* adrp */
	ADD_CONSTANT = { 0xffc00000, 0x91000000 },	    /* add x, x, #n */
	LOAD_WORD = { 0xffc00000, 0xf9400000 },		    /* ldr x, [x, #n] */
	LANDING_PAD = { 0xffffff3f, 0xd503241f },	    /* bti */
	NO_OPERATION = { 0xffffffff, 0xd503201f },	    /* nop */
	THREAD_POINTER = { 0xffffffe0, 0xd53bd040 },	    /* mrs x, tpidr_el0 */
	COMPUTE_CONSTANT = { 0x1c000000, 0x10000000 },	    /* data processing, immediate */
	COMPUTE_REGISTER = { 0x0e000000, 0x0a000000 },	    /* data processing, register */
	FLAGS_BY_CONSTANT = { 0x3f800000, 0x31000000 },	    /* adds, subs; to no register, cmp */
	FLAGS_BY_REGISTER = { 0x3f000000, 0x2b000000 };

static bool is(uint32_t word, struct form form)
{
	return (word & form.mask) == form.value;
}

static unsigned destination(uint32_t word)
{
	return word & 31;
}

static unsigned source(uint32_t word)
{
	return word >> 5 & 31;
}

static uint64_t constant(uint32_t word)
{
	return word >> 10 & 0xfff;
}

static uint64_t signed_field(uint32_t word, unsigned lowest, unsigned bits)
{
	return (uint64_t)((int32_t)(word << (32 - lowest - bits)) >> (32 - bits));
}

/* What an adr or an adrp puts in its register. */
static uint64_t address_made(uint32_t word, uint64_t address)
{
	uint64_t offset = signed_field(word, 5, 19) << 2 | (word >> 29 & 3);

	return is(word, ADDRESS) ? address + offset
				 : ((address >> PAGE_BITS) + offset) << PAGE_BITS;
}

/* 0 unless it is a direct jump or call. */
static uint64_t branch_target(uint32_t word, uint64_t address)
{
	if (is(word, JUMP_OR_CALL))
		return address + signed_field(word, 0, 26) * WORD;
	if (is(word, JUMP_IF) || is(word, JUMP_IF_ZERO))
		return address + signed_field(word, 5, 19) * WORD;
	return is(word, JUMP_IF_BIT) ? address + signed_field(word, 5, 14) * WORD : 0;
}

bool code_is_native(const struct elf_file *file)
{
	return file->header.e_machine == EM_AARCH64 && file->header.e_ident[EI_CLASS] == ELFCLASS64;
}

bool code_is_slot_relocation(const GElf_Rela *relocation)
{
	return GELF_R_TYPE(relocation->r_info) == R_AARCH64_GLOB_DAT ||
	       GELF_R_TYPE(relocation->r_info) == R_AARCH64_JUMP_SLOT;
}

static bool read_words(struct code_reader *reader, uint64_t address, uint32_t *words, size_t count)
{
	const uint8_t *bytes;

	if (address % WORD || code_fetch(reader, address, count * WORD, &bytes) < count * WORD)
		return false;
	memcpy(words, bytes, count * WORD);
	return true;
}

/* A jump through a slot ends "adrp; ldr; br", or in a PLT entry "adrp; ldr; add; br". Else 0. */
static uint64_t slot_of_jump(struct code_reader *reader, uint64_t address, uint32_t jump)
{
	for (uint64_t count = 2; count <= 3; count++) {
		uint64_t start = address - count * WORD;
		uint32_t words[3];

		if (read_words(reader, start, words, count) && is(words[0], PAGE_ADDRESS) &&
		    is(words[1], LOAD_WORD) && source(words[1]) == destination(words[0]) &&
		    destination(words[1]) == source(jump) &&
		    (count == 2 ||
		     (is(words[2], ADD_CONSTANT) && destination(words[2]) != source(jump))))
			return address_made(words[0], start) +
			       constant(words[1]) * sizeof(uint64_t);
	}
	return 0;
}

bool code_read_flow(struct code_reader *reader, uint64_t address, struct code_flow *flow)
{
	uint32_t word;

	if (!read_words(reader, address, &word, 1))
		return false;

	bool is_call = is(word, JUMP_OR_CALL) && !is(word, JUMP);

	*flow = (struct code_flow){ .length = WORD,
				    .returns = is(word, RETURN),
				    .stops = is(word, RETURN) || is(word, JUMP) ||
					     is(word, BREAK) || is(word, JUMP_TO_REGISTER) ||
					     is(word, UNDEFINED),
				    .target = is_call ? 0 : branch_target(word, address) };
	if (is(word, JUMP_TO_REGISTER)) {
		flow->target = slot_of_jump(reader, address, word);
		flow->jump = flow->target ? JUMP_THROUGH_SLOT : JUMP_COMPUTED;
	} else if (flow->target) {
		flow->jump = JUMP_DIRECT;
	}
	return true;
}

/* The kernel emulates what depends on the program counter. */
static bool is_emulated(uint32_t word, uint64_t address)
{
	return branch_target(word, address) || is(word, ADDRESS) || is(word, PAGE_ADDRESS);
}

/*
 * Whether it leaves the arguments, the stack pointer and the return address as they are. paciasp
 * does not: it signs the return address, which a return probe could then no longer replace.
 */
static bool is_harmless(uint32_t word, int argument_count)
{
	if (is(word, LANDING_PAD) || is(word, NO_OPERATION))
		return true;
	if (destination(word) == STACK_OR_ZERO)
		return is(word, FLAGS_BY_CONSTANT) || is(word, FLAGS_BY_REGISTER);
	return destination(word) >= (unsigned)argument_count &&
	       destination(word) != LINK_REGISTER &&
	       (is(word, COMPUTE_CONSTANT) || is(word, COMPUTE_REGISTER) || is(word, LOAD_WORD) ||
		is(word, THREAD_POINTER));
}

struct placement code_slide(struct code_reader *reader, struct function function,
			    int argument_count, uint64_t limit)
{
	struct placement placement = { .address = function.address };
	uint32_t word;

	/* pt_regs begins as user_regs_struct does. */
	for (size_t i = 0; i < CODE_MAX_ARGUMENTS; i++)
		placement.registers[i] =
			offsetof(struct user_regs_struct, regs) + i * sizeof(uint64_t);
	limit = MIN(limit, function.address + (uint64_t)CODE_MAX_SLIDE_INSTRUCTIONS * WORD);
	for (uint64_t address = function.address;
	     address < limit && read_words(reader, address, &word, 1); address += WORD) {
		placement.emulated = is_emulated(word, address);
		if (placement.emulated)
			placement.address = address;
		if (placement.emulated || !is_harmless(word, argument_count))
			break;
	}
	return placement;
}

/* An address is made by an adrp of its page, and some instructions later by an add. */
void code_search_references(struct reference_search *search, const struct elf_piece *piece)
{
	uint64_t pages[REGISTER_COUNT] = { 0 }; /* the last that each register was given */
	uint32_t word;

	for (size_t i = -piece->address % WORD; !search->found && i + WORD <= piece->size;
	     i += WORD) {
		uint64_t address = piece->address + i;

		memcpy(&word, piece->bytes + i, WORD);
		if (is(word, PAGE_ADDRESS))
			pages[destination(word)] = address_made(word, address);
		else if (is(word, ADD_CONSTANT))
			code_note_reference(search, address, pages[source(word)] + constant(word));
		else if (is(word, ADDRESS))
			code_note_reference(search, address, address_made(word, address));
		else
			code_note_reference(search, address, branch_target(word, address));
	}
}

/* How many bytes it stores, and at what offset from its base register. 0 if it is no store. */
static uint64_t bytes_stored(uint32_t word, uint64_t *offset)
{
	static const struct form SCALED = { 0x3fc00000, 0x39000000 };	/* str */
	static const struct form UNSCALED = { 0x3fe00c00, 0x38000000 }; /* stur */
	static const struct form PAIR = { 0xffc00000, 0xa9000000 };	/* stp x, x */
	uint64_t bytes = UINT64_C(1) << (word >> 30);

	if (is(word, PAIR)) {
		*offset = signed_field(word, 15, 7) * sizeof(uint64_t);
		return 2 * sizeof(uint64_t);
	}
	*offset = is(word, SCALED) ? constant(word) * bytes : signed_field(word, 12, 9);
	return is(word, SCALED) || is(word, UNSCALED) ? bytes : 0;
}

uint64_t code_cleared_variable(const struct elf_file *file, struct function function, size_t bytes)
{
	struct code_reader reader = { .file = file };
	uint64_t holds[REGISTER_COUNT] = { 0 }, start = UINT64_MAX, end = 0, offset;
	uint32_t word;

	for (uint64_t at = function.address;
	     at - function.address < function.size && read_words(&reader, at, &word, 1);
	     at += WORD) {
		uint64_t base = holds[source(word)], stored = bytes_stored(word, &offset);

		if (is(word, RETURN))
			return end - start == bytes ? start : 0;
		if (is(word, PAGE_ADDRESS) || is(word, ADDRESS)) {
			holds[destination(word)] = address_made(word, at);
		} else if (base && is(word, ADD_CONSTANT)) {
			holds[destination(word)] = base + constant(word);
		} else if (base && stored) {
			start = MIN(start, base + offset);
			end = MAX(end, base + offset + stored);
		} else if (!is(word, LANDING_PAD) && !is(word, NO_OPERATION)) {
			break;
		}
	}
	return 0;
}

static uint64_t first_callee(struct code_reader *reader, struct function function)
{
	uint32_t word;

	for (uint64_t at = function.address;
	     at - function.address < function.size && read_words(reader, at, &word, 1);
	     at += WORD) {
		if (is(word, JUMP_OR_CALL) && !is(word, JUMP))
			return branch_target(word, at);
	}
	return 0;
}

uint64_t code_callee_variable(const struct elf_file *file, struct function function)
{
	struct code_reader reader = { .file = file };
	uint64_t pages[REGISTER_COUNT] = { 0 }, callee = first_callee(&reader, function), offset;
	uint32_t word;

	for (uint64_t at = callee; callee && at - callee < CODE_BEGINNING_BYTES &&
				   read_words(&reader, at, &word, 1) && !is(word, RETURN);
	     at += WORD) {
		if (is(word, PAGE_ADDRESS))
			pages[destination(word)] = address_made(word, at);
		else if (is(word, LOAD_WORD) || is(word, COMPUTE_CONSTANT) ||
			 is(word, COMPUTE_REGISTER))
			pages[destination(word)] = 0;
		else if (pages[source(word)] && bytes_stored(word, &offset) == sizeof(uint64_t))
			return pages[source(word)] + offset;
	}
	return 0;
}
