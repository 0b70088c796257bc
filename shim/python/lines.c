#include "python/lines.h"

#include "python/layout.h"

/* 3.9: each pair of bytes says how much further the next line starts, and how its number moves. */
static int64_t decode_starts(struct line_table table, size_t offset)
{
	int64_t line = table.first_line;

	for (size_t start = 0; table.end - table.at >= 2; table.at += 2) {
		start += table.at[0];
		if (start > offset)
			break;
		line += (int8_t)table.at[1];
	}
	return line;
}

/* 3.10: each pair is the length of a range of instructions, and how the number moves for it. */
static int64_t decode_ranges(struct line_table table, size_t offset)
{
	enum { NO_LINE = 0x80 };
	int64_t line = table.first_line;

	for (size_t end = 0; table.end - table.at >= 2; table.at += 2) {
		end += table.at[0];
		line += table.at[1] == NO_LINE ? 0 : (int8_t)table.at[1];
		if (end > offset)
			return table.at[1] == NO_LINE ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, the lowest first, and 0x40 if more follow. The number's low bit is its sign. */
static int64_t signed_varint(const uint8_t *at, const uint8_t *end)
{
	int64_t value = 0;

	for (unsigned shift = 0; at < end && shift < 32; shift += 6) {
		value |= (int64_t)(*at & 0x3f) << shift;
		if (!(*at++ & 0x40))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/*
 * From 3.11, only an entry's first byte has its top bit set. Four bits of form follow, and three
 * for the number of instructions less one.
 *
 * Example: 0xd9 is 1 1011 001. Form 11 moves one line down, for two instructions.
 */
static int64_t decode_locations(struct line_table table, size_t offset)
{
	enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };
	int64_t line = table.first_line;

	for (size_t end = 0; table.at < table.end; table.at++) {
		unsigned form = *table.at >> 3 & 15;

		if (!(*table.at & 0x80))
			continue;
		if (form == NO_COLUMNS || form == LONG_FORM)
			line += signed_varint(table.at + 1, table.end);
		else if (form > SAME_LINE && form != NO_LINE)
			line += form - SAME_LINE;
		end += (size_t)((*table.at & 7) + 1) * INSTRUCTION_BYTES;
		if (end > offset)
			return form == NO_LINE ? 0 : line;
	}
	return 0;
}

int python_line_at(unsigned minor, struct line_table table, size_t offset)
{
	int64_t line = minor == 9    ? decode_starts(table, offset)
		       : minor == 10 ? decode_ranges(table, offset)
				     : decode_locations(table, offset);

	return line > 0 && line <= INT32_MAX ? (int)line : 0;
}
