#include "python/traceback.h"

#include <string.h>

#include "base/compiler.h"
#include "python/lines.h"

enum {
	PAGE_BYTES = 4096,
	KNOWN_PAGES = 32,
	MAX_STEPS = 4 * FORMAT_FRAMES,
	MAX_FUNCTION_BYTES = 160,
	MAX_OBJECT_LENGTH = 16 << 20,
	REFERENCE_TAGS = 3, /* from 3.14, in a frame's pointer to its code */
};

struct walk {
	const struct interpreter *interpreter;
	const struct python_layout *layout;
	uintptr_t readable[KNOWN_PAGES]; /* page numbers */
};

static bool can_read(struct walk *walk, uintptr_t address, size_t bytes)
{
	if (address < PAGE_BYTES || address + bytes < address)
		return false;
	for (uintptr_t page = address / PAGE_BYTES; page <= (address + bytes - 1) / PAGE_BYTES;
	     page++) {
		uintptr_t *known = &walk->readable[page % KNOWN_PAGES];

		if (*known != page && !walk->interpreter->host.kernel_can_read(page * PAGE_BYTES))
			return false;
		*known = page;
	}
	return true;
}

/* An unsigned field of up to 8 bytes, on a little-endian machine; 0 if it cannot be read. */
HOT_INLINE uintptr_t field(struct walk *walk, uintptr_t object, size_t offset, size_t bytes)
{
	uintptr_t value = 0;

	if (can_read(walk, object + offset, bytes))
		memcpy(&value, (const void *)(object + offset), bytes);
	return value;
}

static uintptr_t word(struct walk *walk, uintptr_t object, size_t offset)
{
	return field(walk, object, offset, sizeof(uintptr_t));
}

/* An object begins with its count of references, which is 0 while it is destroyed. */
static bool is_live(struct walk *walk, uintptr_t object, uintptr_t type)
{
	return word(walk, object, OBJECT_TYPE) == type && word(walk, object, 0);
}

static char *put_utf8(char *out, uint32_t letter)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned more = (letter >= 0x80) + (letter >= 0x800) + (letter >= 0x10000);

	*out++ = (char)(leads[more] | letter >> 6 * more);
	while (more--)
		*out++ = (char)(0x80 | (letter >> 6 * more & 0x3f));
	return out;
}

/* Writes a str as UTF-8, or "?". One too long for the room loses its start. Returns the end. */
static char *put_string(struct walk *walk, uintptr_t string, char *out, size_t room)
{
	unsigned state = field(walk, string, STRING_STATE, 1);
	size_t width = state >> STRING_KIND_SHIFT & 7, length = word(walk, string, OBJECT_LENGTH);
	bool ascii = state & STRING_ASCII;
	uintptr_t data =
		string + (ascii ? walk->layout->string.ascii_data : walk->layout->string.wide_data);

	if (!is_live(walk, string, walk->interpreter->string_type) || !(state & STRING_COMPACT) ||
	    !width || width > sizeof(uint32_t) || length > MAX_OBJECT_LENGTH ||
	    !can_read(walk, data, length * width))
		return put_utf8(out, '?');

	size_t most = (room - strlen("...")) / (ascii ? 1 : width == 4 ? 4 : width + 1);
	size_t first = length > most ? length - most : 0;

	if (first)
		out = mempcpy(out, "...", strlen("..."));
	if (ascii)
		return mempcpy(out, (const char *)data + first, length - first);
	for (size_t i = first; i < length; i++) {
		uint32_t letter = 0;

		memcpy(&letter, (const char *)data + i * width, width);
		out = put_utf8(out, letter);
	}
	return out;
}

static int find_line(struct walk *walk, uintptr_t code, size_t offset)
{
	const struct python_layout *layout = walk->layout;
	uintptr_t table = word(walk, code, layout->code.line_table);
	size_t bytes = word(walk, table, OBJECT_LENGTH);
	const uint8_t *data = (const uint8_t *)(table + BYTES_DATA);
	int first_line = (int)field(walk, code, layout->code.first_line, sizeof(int));

	if (!is_live(walk, table, walk->interpreter->bytes_type) || bytes > MAX_OBJECT_LENGTH ||
	    !can_read(walk, (uintptr_t)data, bytes))
		return 0;
	return python_line_at(layout->minor, (struct line_table){ data, data + bytes, first_line },
			      offset);
}

/* The offset of the frame's instruction in its code. Negative if the frame has yet to start. */
static intptr_t find_instruction(struct walk *walk, uintptr_t frame, uintptr_t code)
{
	const struct python_layout *layout = walk->layout;

	if (layout->minor < 11)
		return (intptr_t)(int)field(walk, frame, layout->frame.instruction, sizeof(int)) *
		       (layout->minor == 9 ? 1 : INSTRUCTION_BYTES);

	intptr_t offset = (intptr_t)(word(walk, frame, layout->frame.instruction) - code -
				     layout->code.basic_size);
	intptr_t first = (intptr_t)field(walk, code, layout->code.first_traceable, sizeof(int));
	bool is_generator = field(walk, frame, layout->frame.owner, 1) == OWNED_BY_GENERATOR;

	return is_generator || offset >= first * INSTRUCTION_BYTES ? offset : -1;
}

/*
 * Puts a frame's names in the segment, and returns their id. It is 0 for a frame that Python's own
 * traceback leaves out. Names are read anew each time, as other code may have taken an address.
 */
static uint32_t describe(struct walk *walk, uintptr_t frame)
{
	const struct python_layout *layout = walk->layout;
	uintptr_t code = word(walk, frame, layout->frame.code) & ~(uintptr_t)REFERENCE_TAGS;
	intptr_t offset = find_instruction(walk, frame, code);
	union format_script_frame record;

	if (!is_live(walk, code, walk->interpreter->code_type) || offset < 0)
		return 0;
	record.line = find_line(walk, code, offset);

	char *end = put_string(walk, word(walk, code, layout->code.name), record.names,
			       MAX_FUNCTION_BYTES);

	*end++ = '\0';
	end = put_string(walk, word(walk, code, layout->code.file), end,
			 record.names + sizeof(record.names) - end - 1);
	do
		*end++ = '\0';
	while ((end - (char *)record.words) % sizeof(*record.words));
	return walk->interpreter->host.stacks_intern(FORMAT_STACK_SCRIPT_FRAME, record.words,
						     (uint64_t *)end - record.words);
}

/*
 * One native call of the interpreter runs a group of frames: one before 3.11, and then as many as
 * call each other directly. Its mark on the native stack is a cframe, or from 3.12 a frame that is
 * owned by C and follows the group.
 */
size_t python_traceback(const struct interpreter *interpreter, uintptr_t thread,
			struct python_frame *frames)
{
	const struct python_layout *layout = interpreter->layout;
	struct walk walk = { .interpreter = interpreter, .layout = layout };
	uintptr_t cframe = layout->thread.cframe ? word(&walk, thread, layout->thread.cframe) : 0;
	uintptr_t frame = layout->thread.frame ? word(&walk, thread, layout->thread.frame)
					       : word(&walk, cframe, layout->cframe.frame);
	size_t count = 0, placed = 0;

	for (unsigned step = 0; frame && step < MAX_STEPS; step++) {
		bool is_mark = layout->minor >= 12 &&
			       field(&walk, frame, layout->frame.owner, 1) >= OWNED_BY_C;
		uint32_t id = is_mark || count == FORMAT_FRAMES ? 0 : describe(&walk, frame);

		if (id)
			frames[count++] = (struct python_frame){ id, UINTPTR_MAX };
		if (is_mark || layout->minor < 11 ||
		    (layout->frame.is_entry && field(&walk, frame, layout->frame.is_entry, 1))) {
			while (placed < count)
				frames[placed++].native_place = is_mark ? frame : cframe;
			cframe = word(&walk, cframe, layout->cframe.previous);
		}
		frame = placed < FORMAT_FRAMES ? word(&walk, frame, layout->frame.previous) : 0;
	}
	return count;
}
