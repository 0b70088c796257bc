/*
 * text: makes a target's bytes safe to show, and lays clean text out in lines and tables. Every
 * string in the model has been through text_clean(). Pure functions.
 *
 * A width counts a terminal's columns. Where a function takes `columns`, no line is wider than
 * that; 0 stands for a file or a pipe, where no word and no row of a table is broken.
 */
#ifndef ACCOUNTD_TEXT_H
#define ACCOUNTD_TEXT_H

#include <glib.h>
#include <sys/types.h>

/*
 * Returns valid UTF-8 with '?' for each control or formatting character; free it with g_free().
 * Reads up to the first NUL, and at most max_bytes unless that is negative. Quotes and markup
 * remain: each output escapes them in its own way.
 */
char *text_clean(const char *raw, ssize_t max_bytes);

/* The same into a buffer, cut between characters where it is too small. */
void text_copy(char *out, size_t out_bytes, const char *raw, ssize_t max_bytes);

/* A copy with '?' for U+FFFE and U+FFFF, which XML forbids, escaped or not. */
char *text_fit_for_xml(const char *clean);

/* Two columns for a wide character, such as a Chinese one, and none for a combining mark. */
int text_width(const char *text);

/* Where the longest start of the text that is at most this wide ends. */
const char *text_fit(const char *text, int width);

/* Appends a paragraph, broken at spaces. The lines after the first line up behind the prefix. */
void text_wrap(GString *out, const char *prefix, const char *text, int columns);

/* Widths are fixed, so that the columns of a live view stay where they are. */
struct text_table {
	GString *out;
	int columns;
	const int *widths; /* ending with 0; as in printf, a negative width aligns left */
};

/*
 * Appends a row, whose cells the format separates by tabs. One more cell than there are widths may
 * follow, of any length. Nothing is cut: a cell that is too wide pushes the next one along, and
 * what would pass the right edge goes on the next line.
 */
G_GNUC_PRINTF(2, 3) void text_row(struct text_table table, const char *format, ...);

#endif
