#include "python/traceback.h"

#include <string.h>

#include "base/compiler.h"
#include "python/lines.h"

enum {
	PAGE_BYTES = 4096,
	KNOWN_PAGES = 1024,
	KNOWN_FRAMES = 2048,
	TICK_SHIFT = 20, /* a tick is about a millisecond */
	HASHED_TABLE_BYTES = 64,
	MAX_STEPS = 4 * FORMAT_FRAMES,
	MAX_FUNCTION_BYTES = 160,
	MAX_OBJECT_LENGTH = 16 << 20,
	REFERENCE_TAGS = 3, /* from 3.14, in a frame's pointer to its code */
};

struct walk {
	const struct interpreter *interpreter;
	const struct python_layout *layout;
	uint64_t tick; /* in the bits above a page's number */
};

/* The contents of a str or a bytes; empty if it is not sound. */
struct contents {
	const char *data;
	size_t length;
	size_t width; /* of a character, in bytes */
	bool is_ascii;
};

/* A frame, as far as its names and line go. */
struct position {
	struct contents function, file, line_table;
	int first_line;
	size_t offset;
};

/* The pages that were found readable, each with that tick. Asking costs as much as 25 frames. */
static uint64_t known_pages[KNOWN_PAGES];

/* From a position's hash to its id. The check is their xor, so that a torn entry never hits. */
static struct known_frame {
	uint64_t check;
	uint64_t id;
} known_frames[KNOWN_FRAMES];

OUTLINED static bool ask_about(const struct walk *walk, uintptr_t address, size_t bytes)
{
	if (address < PAGE_BYTES || address + bytes < address)
		return false;
	for (uintptr_t page = address / PAGE_BYTES; page <= (address + bytes - 1) / PAGE_BYTES;
	     page++) {
		uint64_t *known = &known_pages[page % KNOWN_PAGES];

		if (load_relaxed(known) != (page ^ walk->tick) &&
		    !walk->interpreter->host.kernel_can_read(page * PAGE_BYTES))
			return false;
		store_relaxed(known, page ^ walk->tick);
	}
	return true;
}

HOT_INLINE bool can_read(const struct walk *walk, uintptr_t address, size_t bytes)
{
	uintptr_t page = address / PAGE_BYTES;

	return likely(address % PAGE_BYTES + bytes <= PAGE_BYTES &&
		      load_relaxed(&known_pages[page % KNOWN_PAGES]) == (page ^ walk->tick)) ||
	       ask_about(walk, address, bytes);
}

/* An unsigned field of up to 8 bytes, on a little-endian machine. It is known to be readable. */
HOT_INLINE uintptr_t field(uintptr_t object, size_t offset, size_t bytes)
{
	uintptr_t value = 0;

	/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): page 0 is never readable */
	memcpy(&value, (const void *)(object + offset), bytes);
	return value;
}

HOT_INLINE uintptr_t word(uintptr_t object, size_t offset)
{
	return field(object, offset, sizeof(uintptr_t));
}

static uintptr_t word_or_0(const struct walk *walk, uintptr_t object, size_t offset)
{
	return can_read(walk, object + offset, sizeof(uintptr_t)) ? word(object, offset) : 0;
}

/* An object begins with its count of references, which is 0 while it is destroyed. */
HOT_INLINE bool is_live(const struct walk *walk, uintptr_t object, size_t bytes, uintptr_t type)
{
	return can_read(walk, object, bytes) && word(object, OBJECT_TYPE) == type &&
	       word(object, 0);
}

HOT_INLINE struct contents if_readable(const struct walk *walk, struct contents contents)
{
	bool is_sound = contents.length <= MAX_OBJECT_LENGTH &&
			contents.width - 1 < sizeof(uint32_t) &&
			can_read(walk, (uintptr_t)contents.data, contents.length * contents.width);

	return is_sound ? contents : (struct contents){ 0 };
}

HOT_INLINE struct contents read_string(const struct walk *walk, uintptr_t string)
{
	const struct python_layout *layout = walk->layout;

	if (!is_live(walk, string, layout->string.ascii_data, walk->interpreter->string_type))
		return (struct contents){ 0 };

	unsigned state = field(string, STRING_STATE, 1);
	bool is_ascii = state & STRING_ASCII;
	const char *data = (const char *)string +
			   (is_ascii ? layout->string.ascii_data : layout->string.wide_data);
	size_t width = state & STRING_COMPACT ? state >> STRING_KIND_SHIFT & 7 : 0;

	return if_readable(walk,
			   (struct contents){ data, word(string, OBJECT_LENGTH), width, is_ascii });
}

HOT_INLINE struct contents read_bytes(const struct walk *walk, uintptr_t bytes)
{
	if (!is_live(walk, bytes, BYTES_DATA, walk->interpreter->bytes_type))
		return (struct contents){ 0 };
	return if_readable(walk, (struct contents){ (const char *)bytes + BYTES_DATA,
						    word(bytes, OBJECT_LENGTH), 1, false });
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
static char *put_string(struct contents string, char *out, size_t room)
{
	size_t widest = string.is_ascii ? 1 : string.width < 4 ? string.width + 1 : 4;
	size_t most = (room - strlen("...")) / widest;
	size_t first = string.length > most ? string.length - most : 0;

	if (!string.length)
		return put_utf8(out, '?');
	if (first)
		out = mempcpy(out, "...", strlen("..."));
	if (string.is_ascii)
		return mempcpy(out, string.data + first, string.length - first);
	for (size_t i = first; i < string.length; i++) {
		uint32_t letter = 0;

		memcpy(&letter, string.data + i * string.width, string.width);
		out = put_utf8(out, letter);
	}
	return out;
}

/* Puts the names and the line in the segment, and returns their id. */
OUTLINED static uint32_t publish(const struct walk *walk, const struct position *position)
{
	const uint8_t *table = (const uint8_t *)position->line_table.data;
	union format_script_frame record;
	char *end = put_string(position->function, record.names, MAX_FUNCTION_BYTES);

	record.line = !table ? 0
			     : python_line_at(walk->layout->minor,
					      (struct line_table){
						      table, table + position->line_table.length,
						      position->first_line },
					      position->offset);
	*end++ = '\0';
	end = put_string(position->file, end, record.names + sizeof(record.names) - end - 1);
	do
		*end++ = '\0';
	while ((end - (char *)record.words) % sizeof(*record.words));
	return walk->interpreter->host.stacks_intern(FORMAT_STACK_SCRIPT_FRAME, record.words,
						     (uint64_t *)end - record.words);
}

HOT_INLINE uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 29;
}

/* The last word overlaps the one before it, or for short contents the object's own header. */
HOT_INLINE uint64_t hash_of(struct contents contents, size_t most_bytes)
{
	enum { WORD = sizeof(uint64_t) };
	uintptr_t data = (uintptr_t)contents.data;
	size_t bytes = contents.length * contents.width;
	uint64_t hash = mix(data, bytes);

	for (size_t at = 0; at + WORD < bytes && at < most_bytes; at += WORD)
		hash = mix(hash, word(data, at));
	return bytes ? mix(hash, word(data + bytes - WORD, 0)) : 0;
}

/* A position is known by its contents, since other code may have taken the same addresses. */
HOT_INLINE uint32_t identify(const struct walk *walk, const struct position *position)
{
	uint64_t hash = mix(*walk->interpreter->host.segment_id,
			    (uint64_t)position->first_line << 32 ^ position->offset);

	hash = mix(hash, hash_of(position->function, SIZE_MAX));
	hash = mix(hash, hash_of(position->file, SIZE_MAX));
	hash = mix(hash, hash_of(position->line_table, HASHED_TABLE_BYTES));

	struct known_frame *known = &known_frames[hash % KNOWN_FRAMES];
	uint64_t id = load_acquire(&known->id);

	if (unlikely(!id || (load_relaxed(&known->check) ^ id) != hash)) {
		id = publish(walk, position);
		store_relaxed(&known->check, hash ^ id);
		store_release(&known->id, id);
	}
	return id;
}

/* The offset of the frame's instruction in its code. Negative if the frame has yet to start. */
static intptr_t find_instruction(const struct python_layout *layout, uintptr_t frame,
				 uintptr_t code)
{
	if (layout->minor < 11)
		return (intptr_t)(int)field(frame, layout->frame.instruction, sizeof(int)) *
		       (layout->minor == 9 ? 1 : INSTRUCTION_BYTES);

	intptr_t offset =
		(intptr_t)(word(frame, layout->frame.instruction) - code - layout->code.basic_size);
	intptr_t first = (intptr_t)field(code, layout->code.first_traceable, sizeof(int));
	bool is_generator = field(frame, layout->frame.owner, 1) == OWNED_BY_GENERATOR;

	return is_generator || offset >= first * INSTRUCTION_BYTES ? offset : -1;
}

/* The id of a readable frame, or 0 for one that Python's own traceback leaves out. */
static uint32_t describe(const struct walk *walk, uintptr_t frame)
{
	const struct python_layout *layout = walk->layout;
	uintptr_t code = word(frame, layout->frame.code) & ~(uintptr_t)REFERENCE_TAGS;
	intptr_t offset = is_live(walk, code, layout->code.basic_size, walk->interpreter->code_type)
				  ? find_instruction(layout, frame, code)
				  : -1;

	if (offset < 0)
		return 0;

	const struct position position = {
		.function = read_string(walk, word(code, layout->code.name)),
		.file = read_string(walk, word(code, layout->code.file)),
		.line_table = read_bytes(walk, word(code, layout->code.line_table)),
		.first_line = (int)field(code, layout->code.first_line, sizeof(int)),
		.offset = offset,
	};

	return identify(walk, &position);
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
	/* The top bit keeps an empty entry from standing for page 0. */
	const struct walk walk = { interpreter, layout,
				   interpreter->host.kernel_now_ns() >> TICK_SHIFT << 40 |
					   UINT64_C(1) << 63 };
	size_t frame_bytes = layout->frame.owner ? layout->frame.owner + 1U
						 : layout->frame.instruction + sizeof(int);
	uintptr_t cframe =
		layout->thread.cframe ? word_or_0(&walk, thread, layout->thread.cframe) : 0;
	uintptr_t frame = layout->thread.frame ? word_or_0(&walk, thread, layout->thread.frame)
					       : word_or_0(&walk, cframe, layout->cframe.frame);
	size_t count = 0, placed = 0;

	for (unsigned step = 0;
	     step < MAX_STEPS && placed < FORMAT_FRAMES && can_read(&walk, frame, frame_bytes);
	     step++, frame = word(frame, layout->frame.previous)) {
		bool is_mark =
			layout->minor >= 12 && field(frame, layout->frame.owner, 1) >= OWNED_BY_C;
		uint32_t id = is_mark || count == FORMAT_FRAMES ? 0 : describe(&walk, frame);

		if (id)
			frames[count++] = (struct python_frame){ id, UINTPTR_MAX };
		if (is_mark || layout->minor < 11 ||
		    (layout->frame.is_entry && field(frame, layout->frame.is_entry, 1))) {
			while (placed < count)
				frames[placed++].native_place = is_mark ? frame : cframe;
			cframe = cframe ? word_or_0(&walk, cframe, layout->cframe.previous) : 0;
		}
	}
	return count;
}
