/* layout: where each release of CPython keeps what a traceback needs, on a 64-bit machine. */
#ifndef ACCOUNTD_PYTHON_LAYOUT_H
#define ACCOUNTD_PYTHON_LAYOUT_H

#include <stdint.h>

/* The same in every release. */
enum {
	OBJECT_TYPE = 8,
	OBJECT_LENGTH = 16,
	TYPE_BASIC_SIZE = 32,
	BYTES_DATA = 32,
	STRING_STATE = 32,
	STRING_KIND_SHIFT = 2, /* of three bits: the bytes in a character */
	STRING_COMPACT = 0x20,
	STRING_ASCII = 0x40,
	OWNED_BY_GENERATOR = 1,
	OWNED_BY_C = 3, /* and above: the frame only marks a call from C */
	INSTRUCTION_BYTES = 2,
};

/* Offsets in bytes. Those that a release lacks are 0. */
struct python_layout {
	uint8_t minor;
	struct {
		uint8_t frame, cframe;
	} thread;
	/* From 3.10 to 3.12, each call of the interpreter from C has one on the native stack. */
	struct {
		uint8_t frame, previous;
	} cframe;
	struct {
		uint8_t previous, code, instruction, owner, is_entry;
	} frame;
	struct {
		uint8_t name, file, first_line, line_table, first_traceable;
		uint8_t basic_size; /* from 3.11, the instructions follow */
	} code;
	struct {
		uint8_t ascii_data, wide_data;
	} string;
};

/* NULL for a release that is not known. */
const struct python_layout *python_layout_of(unsigned minor);

#endif
