/* lines: decodes the table that gives the line of each instruction of a code object. */
#ifndef ACCOUNTD_PYTHON_LINES_H
#define ACCOUNTD_PYTHON_LINES_H

#include <stddef.h>
#include <stdint.h>

struct line_table {
	const uint8_t *at;
	const uint8_t *end;
	int first_line;
};

/* The line of the instruction at an offset in bytes, or 0 if it has none. Any table is safe. */
int python_line_at(unsigned minor, struct line_table table, size_t offset);

#endif
