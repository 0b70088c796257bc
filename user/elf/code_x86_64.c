#include <Zydis/Zydis.h>
#include <stddef.h>
#include <string.h>
#include <sys/user.h>

#include "elf/instructions.h"

enum { REGISTER_COUNT = 16, NO_ARGUMENT = -1 };

__asm__(".pushsection .text\n"
	".globl code_emulated_sample, code_stepped_sample\n"
	"code_emulated_sample: jmp 1f\n"
	"1: ret\n"
	"code_stepped_sample: xor %eax, %eax\n"
	"ret\n"
	".popsection");

const struct breakpoint code_breakpoint = { { 0xcc }, 1 };
const uint64_t code_address_mask = UINT64_MAX;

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

struct instruction {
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
	const uint8_t *bytes;
	size_t size = code_fetch(reader, address, ZYDIS_MAX_INSTRUCTION_LENGTH, &bytes);
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction->decoded,
						   instruction->operands));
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

struct placement code_slide(struct code_reader *reader, struct function function,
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

	for (int i = 0; i < CODE_MAX_SLIDE_INSTRUCTIONS && address < limit; i++) {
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

bool code_read_flow(struct code_reader *reader, uint64_t address, struct code_flow *flow)
{
	struct instruction instruction;
	ZyanU64 target;

	if (!decode(reader, address, &instruction))
		return false;

	const ZydisDecodedInstruction *decoded = &instruction.decoded;
	ZydisInstructionCategory category = decoded->meta.category;
	/* These are zeros that pad a call that never returns, and not code. */
	bool is_padding = decoded->mnemonic == ZYDIS_MNEMONIC_ADD && !decoded->opcode &&
			  !decoded->raw.modrm.mod && !decoded->raw.modrm.reg;

	*flow = (struct code_flow){ .length = decoded->length,
				    .returns = category == ZYDIS_CATEGORY_RET,
				    .stops = is_padding || category == ZYDIS_CATEGORY_RET ||
					     category == ZYDIS_CATEGORY_UNCOND_BR ||
					     decoded->mnemonic == ZYDIS_MNEMONIC_UD2 ||
					     decoded->mnemonic == ZYDIS_MNEMONIC_INT3 };
	if (category != ZYDIS_CATEGORY_COND_BR && category != ZYDIS_CATEGORY_UNCOND_BR)
		return true;
	flow->jump = JUMP_COMPUTED;
	if (ZYAN_SUCCESS(
		    ZydisCalcAbsoluteAddress(decoded, instruction.operands, address, &target))) {
		flow->jump = instruction.operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY
				     ? JUMP_THROUGH_SLOT
				     : JUMP_DIRECT;
		flow->target = target;
	}
	return true;
}

/* A call, a jump, or an operand relative to the next instruction. */
static bool precedes_displacement(uint8_t byte_before, uint8_t byte)
{
	return byte == 0xe8 || byte == 0xe9 || (byte_before == 0x0f && (byte & 0xf0) == 0x80) ||
	       (byte & 0xc7) == 0x05;
}

/* Tries every position without decoding, which can only err towards "yes". */
void code_search_references(struct reference_search *search, const struct elf_piece *piece)
{
	const uint8_t *bytes = piece->bytes;
	int32_t word;

	for (size_t i = 2; !search->found && i + sizeof(word) <= piece->size; i++) {
		uint64_t address = piece->address + i;

		memcpy(&word, bytes + i, sizeof(word));
		if (search->has_fixed_addresses && code_may_be_sought(search, (uint32_t)word))
			code_note_reference(search, address, (uint32_t)word);
		if (code_may_be_sought(search, address + sizeof(word) + word) &&
		    precedes_displacement(bytes[i - 2], bytes[i - 1]))
			code_note_reference(search, address, address + sizeof(word) + word);
	}
}

uint64_t code_cleared_variable(const struct elf_file *file, struct function function, size_t bytes)
{
	struct code_reader reader = { .file = file };
	struct instruction instruction;
	uint64_t start = UINT64_MAX, end = 0;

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

static uint64_t first_callee(struct code_reader *reader, struct function function)
{
	struct instruction instruction;
	ZyanU64 address;

	for (uint64_t at = function.address;
	     at - function.address < function.size && decode(reader, at, &instruction);
	     at += instruction.decoded.length) {
		if (instruction.decoded.mnemonic == ZYDIS_MNEMONIC_CALL &&
		    instruction.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		    ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&instruction.decoded,
							  instruction.operands, at, &address)))
			return address;
	}
	return 0;
}

uint64_t code_callee_variable(const struct elf_file *file, struct function function)
{
	struct code_reader reader = { .file = file };
	struct instruction instruction;
	uint64_t callee = first_callee(&reader, function);

	for (uint64_t at = callee;
	     callee && at - callee < CODE_BEGINNING_BYTES && decode(&reader, at, &instruction) &&
	     instruction.decoded.mnemonic != ZYDIS_MNEMONIC_RET;
	     at += instruction.decoded.length) {
		const ZydisDecodedOperand *to = &instruction.operands[0];
		ZyanU64 address;

		if (instruction.decoded.mnemonic == ZYDIS_MNEMONIC_MOV &&
		    to->type == ZYDIS_OPERAND_TYPE_MEMORY && to->mem.base == ZYDIS_REGISTER_RIP &&
		    to->size / 8 == sizeof(uint64_t) &&
		    ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&instruction.decoded, to, at, &address)))
			return address;
	}
	return 0;
}
