/*
 * terminal: ncurses on GLib's main loop. While it is open, messages for the terminal's stderr are
 * held back, and they are printed when it closes. There is one at a time.
 *
 * Sending a frame can wait for ever, as after Ctrl-S, so another thread does it. Meanwhile nothing
 * else may call ncurses: keys stay unread, and a redraw is put off.
 */
#ifndef ACCOUNTD_TOP_TERMINAL_H
#define ACCOUNTD_TOP_TERMINAL_H

#define NCURSES_WIDECHAR 1
#include <curses.h>

/* With NO_COLOR, or no colours in the terminal, each still differs by weight or inversion. */
enum top_style {
	TOP_STYLE_PLAIN,
	TOP_STYLE_TITLE,
	TOP_STYLE_BAR,
	TOP_STYLE_SORTED,
	TOP_STYLE_SELECTED,
	TOP_STYLE_NOTICE,
	TOP_STYLE_ALARM,
	TOP_STYLE_COUNT,
};

/* A key is a character, or TOP_KEY() of one of ncurses's codes, which overlap the characters. */
#define TOP_KEY(code) (-(code))
#define TOP_KEY_HANGUP TOP_KEY(KEY_MAX + 1)

struct top_terminal;

/*
 * Calls on_key and draw from the loop. Only draw may use ncurses and the two functions at the end.
 * Returns NULL after reporting why.
 */
struct top_terminal *top_terminal_open(void (*on_key)(void *context, int key),
				       void (*draw)(void *context), void *context);
void top_terminal_redraw(struct top_terminal *terminal);
void top_terminal_close(struct top_terminal *terminal);

/* Draws UTF-8 text, cut at the right edge, and fills the rest of the line. */
void top_terminal_line(int y, enum top_style style, const char *text);

/* Gives a part of a line another style. */
void top_terminal_restyle(int y, int x, int width, enum top_style style);

#endif
