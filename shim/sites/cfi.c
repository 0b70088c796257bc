/* The formats are those of the LSB's "Exception Frames" and of DWARF 4, section 6.4. */
#include "sites/cfi.h"

#include <string.h>

#include "sites/machine.h"

enum encoding {
	ENCODING_UDATA2 = 0x02,
	ENCODING_UDATA4 = 0x03,
	ENCODING_SDATA2 = 0x0a,
	ENCODING_SDATA4 = 0x0b,
	ENCODING_FORMAT = 0x0f,
	ENCODING_DATAREL = 0x30,
};

enum opcode {
	OP_NOP,
	OP_SET_LOC,
	OP_ADVANCE_LOC1,
	OP_ADVANCE_LOC2,
	OP_ADVANCE_LOC4,
	OP_OFFSET_EXTENDED,
	OP_RESTORE_EXTENDED,
	OP_UNDEFINED,
	OP_SAME_VALUE,
	OP_REGISTER,
	OP_REMEMBER_STATE,
	OP_RESTORE_STATE,
	OP_DEF_CFA,
	OP_DEF_CFA_REGISTER,
	OP_DEF_CFA_OFFSET,
	OP_DEF_CFA_EXPRESSION,
	OP_EXPRESSION,
	OP_OFFSET_EXTENDED_SF,
	OP_DEF_CFA_SF,
	OP_DEF_CFA_OFFSET_SF,
	OP_NEGATE_RA_STATE = 0x2d,
	OP_ARGS_SIZE = 0x2e,
	OP_ADVANCE_LOC = 0x40, /* these three have an operand in their low bits */
	OP_OFFSET = 0x80,
	OP_RESTORE = 0xc0,
};

enum { EXPRESSION_DEREF = 0x06, EXPRESSION_BREG0 = 0x70, MAX_REMEMBERED = 4, WORD_BYTES = 8 };

struct place {
	enum cfi_base base;
	int64_t offset;
};

struct cfi_row {
	struct place frame;
	struct place returns;
	struct place saved;
	bool indirect;
};

struct cfi_program {
	const uint8_t *at;
	const uint8_t *end;
	uintptr_t location;
	uint64_t code_factor;
	int64_t data_factor;
	uint64_t return_register;
	uint8_t address_encoding;
	bool augmented;
	bool signal;
	struct cfi_row row;
	struct cfi_row initial;
	struct cfi_row remembered[MAX_REMEMBERED];
	unsigned remembered_count;
};

static uint64_t read_fixed(struct cfi_program *program, size_t bytes)
{
	uint64_t value = 0;

	for (size_t i = 0; i < bytes; i++)
		value |= (uint64_t)*program->at++ << 8 * i;
	return value;
}

static uint64_t read_leb(struct cfi_program *program, bool is_signed)
{
	uint64_t value = 0;
	unsigned shift = 0;
	uint8_t byte;

	do {
		byte = *program->at++;
		value |= (uint64_t)(byte & 0x7f) << shift;
		shift += 7;
	} while (byte & 0x80 && shift < 64);
	return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t read_unsigned(struct cfi_program *program)
{
	return read_leb(program, false);
}

static int64_t read_signed(struct cfi_program *program)
{
	return (int64_t)read_leb(program, true);
}

/* The number alone, whatever it is relative to. */
static uint64_t read_encoded(struct cfi_program *program, uint8_t encoding)
{
	uint8_t format = encoding & ENCODING_FORMAT;

	if (format == ENCODING_UDATA2 || format == ENCODING_SDATA2)
		return read_fixed(program, 2);
	return read_fixed(program, format == ENCODING_UDATA4 || format == ENCODING_SDATA4 ? 4 : 8);
}

static enum cfi_base base_of(uint64_t number)
{
	if (number == MACHINE_STACK_POINTER)
		return CFI_STACK_POINTER;
	return number == MACHINE_FRAME_POINTER ? CFI_FRAME_POINTER : CFI_NONE;
}

/* Understands a register plus an offset, and where that is allowed, a load from there. */
static struct place read_expression(struct cfi_program *program, bool *indirect)
{
	size_t bytes = read_unsigned(program);
	const uint8_t *end = program->at + bytes;
	struct place place = { base_of(read_fixed(program, 1) - EXPRESSION_BREG0), 0 };

	if (place.base != CFI_NONE)
		place.offset = read_signed(program);
	if (indirect && (*indirect = program->at < end && *program->at == EXPRESSION_DEREF))
		program->at++;
	if (program->at != end)
		place.base = CFI_NONE;
	program->at = end;
	return place;
}

static void set_register(struct cfi_program *program, uint64_t number, struct place place)
{
	if (number == program->return_register)
		program->row.returns = place;
	else if (number == MACHINE_FRAME_POINTER)
		program->row.saved = place;
}

static void set_in_frame(struct cfi_program *program, uint64_t number, bool is_signed)
{
	int64_t offset = (int64_t)read_leb(program, is_signed) * program->data_factor;

	set_register(program, number, (struct place){ CFI_FRAME, offset });
}

static void restore_register(struct cfi_program *program, uint64_t number)
{
	set_register(program, number,
		     number == program->return_register ? program->initial.returns
							: program->initial.saved);
}

static bool step_frame(struct cfi_program *program, uint8_t opcode)
{
	struct cfi_row *row = &program->row;

	if (opcode == OP_DEF_CFA_EXPRESSION) {
		row->frame = read_expression(program, &row->indirect);
		return true;
	}
	if (opcode == OP_DEF_CFA || opcode == OP_DEF_CFA_SF || opcode == OP_DEF_CFA_REGISTER) {
		row->frame.base = base_of(read_unsigned(program));
		row->indirect = false;
	}
	if (opcode == OP_DEF_CFA || opcode == OP_DEF_CFA_OFFSET)
		row->frame.offset = (int64_t)read_unsigned(program);
	else if (opcode == OP_DEF_CFA_SF || opcode == OP_DEF_CFA_OFFSET_SF)
		row->frame.offset = read_signed(program) * program->data_factor;
	else if (opcode != OP_DEF_CFA_REGISTER)
		return false;
	return true;
}

/* Runs one instruction. False if it is not one that this file knows. */
static bool step(struct cfi_program *program)
{
	uint8_t byte = *program->at++, operand = byte & 0x3f;
	uint64_t number;

	switch (byte & 0xc0 ? byte & 0xc0 : byte) {
	case OP_ADVANCE_LOC:
		program->location += operand * program->code_factor;
		return true;
	case OP_ADVANCE_LOC1:
	case OP_ADVANCE_LOC2:
	case OP_ADVANCE_LOC4:
		number = read_fixed(program, 1U << (byte - OP_ADVANCE_LOC1));
		program->location += number * program->code_factor;
		return true;
	case OP_OFFSET:
		set_in_frame(program, operand, false);
		return true;
	case OP_OFFSET_EXTENDED:
	case OP_OFFSET_EXTENDED_SF:
		set_in_frame(program, read_unsigned(program), byte == OP_OFFSET_EXTENDED_SF);
		return true;
	case OP_RESTORE:
	case OP_RESTORE_EXTENDED:
		restore_register(program, byte & 0xc0 ? operand : read_unsigned(program));
		return true;
	case OP_UNDEFINED:
	case OP_SAME_VALUE:
	case OP_REGISTER:
		set_register(program, read_unsigned(program), (struct place){ CFI_NONE, 0 });
		if (byte == OP_REGISTER)
			read_unsigned(program);
		return true;
	case OP_EXPRESSION:
		number = read_unsigned(program);
		set_register(program, number, read_expression(program, NULL));
		return true;
	case OP_REMEMBER_STATE:
		if (program->remembered_count == MAX_REMEMBERED)
			return false;
		program->remembered[program->remembered_count++] = program->row;
		return true;
	case OP_RESTORE_STATE:
		if (program->remembered_count == 0)
			return false;
		program->row = program->remembered[--program->remembered_count];
		return true;
	case OP_ARGS_SIZE:
		read_unsigned(program);
		return true;
	case OP_NOP:
	case OP_NEGATE_RA_STATE:
		return true;
	default:
		return step_frame(program, byte);
	}
}

static bool run(struct cfi_program *program, uintptr_t address)
{
	while (program->at < program->end && program->location <= address) {
		if (!step(program))
			return false;
	}
	return true;
}

/* Moves to the start of a CIE or an FDE, and past its length. */
static bool open_entry(struct cfi_program *program, const uint8_t *entry)
{
	program->at = entry;

	uint64_t bytes = read_fixed(program, 4);

	program->end = program->at + bytes;
	return bytes > 0 && bytes < UINT32_MAX;
}

/* Reads what a group of functions has in common (the CIE), and runs its instructions. */
static bool read_common(struct cfi_program *program, const uint8_t *entry)
{
	if (!open_entry(program, entry) || read_fixed(program, 4) != 0)
		return false;

	uint64_t version = read_fixed(program, 1);
	const char *letters = (const char *)program->at;

	program->at += strlen(letters) + 1;
	program->code_factor = read_unsigned(program);
	program->data_factor = read_signed(program);
	program->return_register = version == 1 ? read_fixed(program, 1) : read_unsigned(program);
	program->augmented = *letters == 'z';
	if (version > 3 || (*letters && !program->augmented))
		return false;

	size_t data_bytes = program->augmented ? read_unsigned(program) : 0;
	const uint8_t *instructions = program->at + data_bytes;

	for (; *letters; letters++) {
		if (*letters == 'R')
			program->address_encoding = read_fixed(program, 1);
		else if (*letters == 'P')
			read_encoded(program, read_fixed(program, 1));
		else if (*letters == 'L')
			program->at++;
		program->signal |= *letters == 'S';
	}
	program->at = instructions;
	return run(program, UINTPTR_MAX);
}

/* The linker's table of functions, sorted, with offsets from the index's own start. */
struct index {
	uint8_t version;
	uint8_t frames_encoding;
	uint8_t count_encoding;
	uint8_t table_encoding;
	int32_t frames;
	uint32_t count;
	struct index_entry {
		int32_t start;
		int32_t entry;
	} table[];
};

static const struct index_entry *search(const struct index *index, uintptr_t address)
{
	intptr_t offset = (intptr_t)(address - (uintptr_t)index);
	size_t low = 0, high;

	if (index->version != 1 || (index->frames_encoding & ENCODING_FORMAT) != ENCODING_SDATA4 ||
	    index->count_encoding != ENCODING_UDATA4 ||
	    index->table_encoding != (ENCODING_DATAREL | ENCODING_SDATA4))
		return NULL;
	for (high = index->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (index->table[middle].start <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low > 0 ? &index->table[low - 1] : NULL;
}

static bool is_within_frame(union cfi_rule rule, enum cfi_base base, int64_t words)
{
	return base == CFI_FRAME && words < 0 && words >= -rule.frame_words;
}

static union cfi_rule pack(const struct cfi_row *row, bool signal)
{
	union cfi_rule rule = { .frame_words = row->frame.offset / WORD_BYTES,
				.return_words = row->returns.offset / WORD_BYTES,
				.saved_words = row->saved.offset / WORD_BYTES,
				.frame_base = row->frame.base,
				.return_base = row->returns.base,
				.saved_base = row->saved.base,
				.indirect = row->indirect,
				.signal = signal };
	bool fits = (int64_t)rule.frame_words * WORD_BYTES == row->frame.offset &&
		    (int64_t)rule.return_words * WORD_BYTES == row->returns.offset &&
		    (int64_t)rule.saved_words * WORD_BYTES == row->saved.offset;

	rule.plain = !rule.indirect && !signal &&
		     is_within_frame(rule, rule.return_base, rule.return_words) &&
		     (!rule.saved_base || is_within_frame(rule, rule.saved_base, rule.saved_words));
	return fits && rule.frame_base && rule.return_base ? rule : (union cfi_rule){ .bits = 0 };
}

union cfi_rule cfi_find(const void *index, uintptr_t address)
{
	const union cfi_rule none = { .bits = 0 };
	const struct index_entry *found = index ? search(index, address) : NULL;
	struct cfi_program program = { 0 };

	if (!found || !open_entry(&program, (const uint8_t *)index + found->entry))
		return none;

	const uint8_t *link = program.at, *end = program.end;

	if (!read_common(&program, link - read_fixed(&program, 4)))
		return none;
	program.initial = program.row;
	program.at = link + 4;
	program.end = end;
	program.location = (uintptr_t)index + found->start;
	read_encoded(&program, program.address_encoding);
	if (address - program.location >= read_encoded(&program, program.address_encoding))
		return none;

	size_t data_bytes = program.augmented ? read_unsigned(&program) : 0;

	program.at += data_bytes;
	return run(&program, address) ? pack(&program.row, program.signal) : none;
}
