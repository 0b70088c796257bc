#include "elf/code.h"

#include <Zydis/Zydis.h>
#include <stddef.h>
#include <string.h>
#include <sys/user.h>

enum {
	MAX_SLIDE_INSTRUCTIONS = 32,
	MAX_WALK_INSTRUCTIONS = 50000,
	CACHE_BYTES = 4096,
	REGISTER_COUNT = 16,
	NO_ARGUMENT = -1,
};

__asm__(".pushsection .text\n"
	".globl code_emulated_sample, code_stepped_sample\n"
	"code_emulated_sample: jmp 1f\n"
	"1: ret\n"
	"code_stepped_sample: xor %eax, %eax\n"
	"ret\n"
	".popsection");

const uint8_t code_breakpoint = 0xcc;

#define SAVED_AT(name) offsetof(struct user_regs_struct, name)

/* By register number. pt_regs begins as user_regs_struct does. */
static const uint8_t saved_at[REGISTER_COUNT] = {
	SAVED_AT(rax), SAVED_AT(rcx), SAVED_AT(rdx), SAVED_AT(rbx), SAVED_AT(rsp), SAVED_AT(rbp),
	SAVED_AT(rsi), SAVED_AT(rdi), SAVED_AT(r8),  SAVED_AT(r9),  SAVED_AT(r10), SAVED_AT(r11),
	SAVED_AT(r12), SAVED_AT(r13), SAVED_AT(r14), SAVED_AT(r15),
};

static const ZydisRegister argument_registers[CODE_MAX_ARGUMENTS] = {
	ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RCX
};

struct code_reader {
	const struct elf_file *file;
	ZydisDecoder decoder;
	uint64_t cached_address;
	size_t cached_bytes;
	uint8_t cache[CACHE_BYTES];
};

struct instruction {
	uint64_t address;
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

bool code_is_native(const struct elf_file *file)
{
	return file->header.e_machine == EM_X86_64 && file->header.e_ident[EI_CLASS] == ELFCLASS64;
}

bool code_is_slot_relocation(const GElf_Rela *relocation)
{
	return GELF_R_TYPE(relocation->r_info) == R_X86_64_GLOB_DAT ||
	       GELF_R_TYPE(relocation->r_info) == R_X86_64_JUMP_SLOT;
}

static bool decode(struct code_reader *reader, uint64_t address, struct instruction *instruction)
{
	uint64_t skipped = address - reader->cached_address;

	if (skipped >= reader->cached_bytes ||
	    reader->cached_bytes - skipped < ZYDIS_MAX_INSTRUCTION_LENGTH) {
		reader->cached_address = address;
		reader->cached_bytes =
			elf_file_read_code(reader->file, address, reader->cache, CACHE_BYTES);
		skipped = 0;
	}
	instruction->address = address;
	return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&reader->decoder, reader->cache + skipped,
						   reader->cached_bytes - skipped,
						   &instruction->decoded, instruction->operands));
}

/* The kernel emulates plain relative jumps and calls, nop, and the push of a register. */
static bool is_emulated(const ZydisDecodedInstruction *decoded)
{
	uint8_t opcode = decoded->opcode;

	if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return false;
	if (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F)
		return (opcode & 0xf0) == 0x80 && !decoded->raw.prefix_count;
	if (decoded->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
		return false;
	if ((opcode & 0xf8) == 0x50)
		return !decoded->raw.prefix_count ||
		       (decoded->raw.prefix_count == 1 && decoded->raw.prefixes[0].value == 0x41);
	return !decoded->raw.prefix_count && ((opcode & 0xf0) == 0x70 || opcode == 0xe8 ||
					      opcode == 0xe9 || opcode == 0xeb || opcode == 0x90);
}

/* Follows the arguments through one instruction. False if it moves the stack or the flow. */
static bool step_over(const struct instruction *instruction, int holds[REGISTER_COUNT])
{
	const ZydisDecodedOperand *operands = instruction->operands;
	int copied = NO_ARGUMENT;

	if (instruction->decoded.mnemonic == ZYDIS_MNEMONIC_MOV &&
	    operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    ZydisRegisterGetClass(operands[1].reg.value) == ZYDIS_REGCLASS_GPR64)
		copied = holds[ZydisRegisterGetId(operands[1].reg.value)];

	for (int i = 0; i < instruction->decoded.operand_count; i++) {
		if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;

		ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
								       operands[i].reg.value);

		if (whole == ZYDIS_REGISTER_RSP ||
		    ZydisRegisterGetClass(operands[i].reg.value) == ZYDIS_REGCLASS_IP)
			return false;
		if (ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64)
			holds[ZydisRegisterGetId(whole)] = copied;
	}
	return true;
}

/* False if an argument is no longer in any register. */
static bool locate_arguments(const int holds[REGISTER_COUNT], int argument_count,
			     struct placement *placement)
{
	unsigned located = 0;

	for (int number = 0; number < REGISTER_COUNT; number++) {
		if (holds[number] == NO_ARGUMENT)
			continue;
		placement->registers[holds[number]] = saved_at[number];
		located |= 1U << holds[number];
	}
	return (~located & ((1U << argument_count) - 1)) == 0;
}

/* Moves a placement from the entry along straight code, to an emulated instruction if it can. */
static struct placement slide(struct code_reader *reader, struct function function,
			      int argument_count, uint64_t limit)
{
	struct placement entry = { .address = function.address };
	struct instruction instruction;
	uint64_t address = function.address;
	int holds[REGISTER_COUNT];

	for (int number = 0; number < REGISTER_COUNT; number++)
		holds[number] = NO_ARGUMENT;
	for (int argument = 0; argument < CODE_MAX_ARGUMENTS; argument++)
		holds[ZydisRegisterGetId(argument_registers[argument])] = argument;
	locate_arguments(holds, argument_count, &entry);

	for (int i = 0; i < MAX_SLIDE_INSTRUCTIONS && address < limit; i++) {
		struct placement here = { .address = address, .emulated = true };

		if (!decode(reader, address, &instruction) ||
		    !locate_arguments(holds, argument_count, &here))
			break;
		if (is_emulated(&instruction.decoded))
			return here;
		if (!step_over(&instruction, holds))
			break;
		address += instruction.decoded.length;
	}
	return entry;
}

/* A walk over every instruction that a function may run in its own frame. */
struct code_walk {
	struct code_reader *reader;
	const GArray *slots;
	struct function function;
	GHashTable *seen;
	GArray *branches; /* uint64_t: targets not yet followed */
	GArray *returns;
	uint64_t first_join; /* the lowest address past the entry that a jump may reach */
};

/* Returns 0 unless the slot leads to a function of the same file. */
static uint64_t function_in_slot(const GArray *slots, uint64_t address)
{
	for (guint i = 0; i < slots->len; i++) {
		const struct elf_slot *slot = &g_array_index(slots, struct elf_slot, i);

		if (slot->address == address && slot->symbol.is_function)
			return slot->symbol.address;
	}
	return 0;
}

static void note_jump(struct code_walk *walk, const struct instruction *jump)
{
	const ZydisDecodedOperand *operand = &jump->operands[0];
	ZyanU64 target;

	/* A jump through a register or a table may land anywhere in the function. */
	if (!ZYAN_SUCCESS(
		    ZydisCalcAbsoluteAddress(&jump->decoded, operand, jump->address, &target))) {
		if (jump->address - walk->function.address < walk->function.size)
			walk->first_join = walk->function.address + 1;
		return;
	}
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
		target = function_in_slot(walk->slots, target);
	if (target)
		g_array_append_val(walk->branches, target);
	if (target > walk->function.address)
		walk->first_join = MIN(walk->first_join, target);
}

static void follow(struct code_walk *walk, uint64_t address)
{
	struct instruction instruction;

	while (g_hash_table_add(walk->seen, GSIZE_TO_POINTER(address))) {
		if (g_hash_table_size(walk->seen) > MAX_WALK_INSTRUCTIONS ||
		    !decode(walk->reader, address, &instruction)) {
			walk->first_join = walk->function.address + 1;
			return;
		}

		ZydisInstructionCategory category = instruction.decoded.meta.category;

		/* These are zeros that pad a call that never returns, and not code. */
		if (instruction.decoded.mnemonic == ZYDIS_MNEMONIC_ADD &&
		    !instruction.decoded.opcode && !instruction.decoded.raw.modrm.mod &&
		    !instruction.decoded.raw.modrm.reg)
			return;
		if (category == ZYDIS_CATEGORY_RET)
			g_array_append_val(walk->returns, address);
		if (category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR)
			note_jump(walk, &instruction);
		address += instruction.decoded.length;
		if (category == ZYDIS_CATEGORY_RET || category == ZYDIS_CATEGORY_UNCOND_BR ||
		    instruction.decoded.mnemonic == ZYDIS_MNEMONIC_UD2 ||
		    instruction.decoded.mnemonic == ZYDIS_MNEMONIC_INT3 ||
		    address == walk->function.address + walk->function.size)
			return;
	}
}

struct placement code_place(const struct elf_file *file, const GArray *slots,
			    struct function function, int argument_count, GArray *returns)
{
	struct code_reader reader = { .file = file };
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) branches = g_array_new(false, false, sizeof(uint64_t));
	struct code_walk walk = { .reader = &reader,
				  .slots = slots,
				  .function = function,
				  .seen = seen,
				  .branches = branches,
				  .returns = returns,
				  .first_join = function.address + MAX(function.size, 1) };

	ZydisDecoderInit(&reader.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	g_array_append_val(branches, function.address);
	for (guint i = 0; i < branches->len; i++)
		follow(&walk, g_array_index(branches, uint64_t, i));
	return slide(&reader, function, argument_count, walk.first_join);
}

struct reference_search {
	const GArray *functions;
	const GArray *ignored;
	uint64_t lowest;
	uint64_t highest;
	bool has_fixed_addresses; /* so that an instruction may hold one whole */
	bool found;
};

static bool is_sought(const struct reference_search *search, uint64_t address)
{
	if (address < search->lowest || address > search->highest)
		return false;
	for (guint i = 0; i < search->functions->len; i++) {
		if (g_array_index(search->functions, struct function, i).address == address)
			return true;
	}
	return false;
}

static bool is_ignored(const struct reference_search *search, uint64_t address)
{
	for (guint i = 0; i < search->ignored->len; i++) {
		const struct function *function =
			&g_array_index(search->ignored, struct function, i);

		if (address - function->address < function->size)
			return true;
	}
	return false;
}

/* A call, a jump, or an operand relative to the next instruction. */
static bool precedes_displacement(uint8_t byte_before, uint8_t byte)
{
	return byte == 0xe8 || byte == 0xe9 || (byte_before == 0x0f && (byte & 0xf0) == 0x80) ||
	       (byte & 0xc7) == 0x05;
}

/* Tries every position without decoding, which can only err towards "yes". */
static void search_code(struct reference_search *search, const struct elf_piece *piece)
{
	const uint8_t *bytes = piece->bytes;
	int32_t word;

	for (size_t i = 2; !search->found && i + sizeof(word) <= piece->size; i++) {
		memcpy(&word, bytes + i, sizeof(word));
		if ((search->has_fixed_addresses && is_sought(search, (uint32_t)word)) ||
		    (is_sought(search, piece->address + i + sizeof(word) + word) &&
		     precedes_displacement(bytes[i - 2], bytes[i - 1])))
			search->found = !is_ignored(search, piece->address + i);
	}
}

static void search_piece(void *context, const struct elf_piece *piece)
{
	struct reference_search *search = context;
	uint64_t word;

	if (piece->is_code)
		search_code(search, piece);
	for (size_t i = -piece->address % sizeof(word);
	     !search->found && i + sizeof(word) <= piece->size; i += sizeof(word)) {
		memcpy(&word, piece->bytes + i, sizeof(word));
		search->found = is_sought(search, word);
	}
}

bool code_refers_to(const struct elf_file *file, const GArray *functions, const GArray *ignored)
{
	struct reference_search search = { .functions = functions,
					   .ignored = ignored,
					   .lowest = UINT64_MAX,
					   .has_fixed_addresses = file->header.e_type == ET_EXEC };

	for (guint i = 0; i < functions->len; i++) {
		uint64_t address = g_array_index(functions, struct function, i).address;

		search.lowest = MIN(search.lowest, address);
		search.highest = MAX(search.highest, address);
	}
	elf_file_scan(file, 0, search_piece, &search);
	return search.found;
}

uint64_t code_cleared_variable(const struct elf_file *file, struct function function, size_t bytes)
{
	struct code_reader reader = { .file = file };
	struct instruction instruction;
	uint64_t start = UINT64_MAX, end = 0;

	ZydisDecoderInit(&reader.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (uint64_t at = function.address;
	     at - function.address < function.size && decode(&reader, at, &instruction);
	     at += instruction.decoded.length) {
		const ZydisDecodedOperand *to = &instruction.operands[0];
		ZyanU64 address;

		if (instruction.decoded.mnemonic == ZYDIS_MNEMONIC_RET)
			return end - start == bytes ? start : 0;
		if (instruction.decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
			break;
		if (instruction.decoded.operand_count && to->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    ZYAN_SUCCESS(
			    ZydisCalcAbsoluteAddress(&instruction.decoded, to, at, &address))) {
			start = MIN(start, address);
			end = MAX(end, address + to->size / 8);
		}
	}
	return 0;
}
