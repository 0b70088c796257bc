/*
 * screen: redraws a block of text on a terminal. There is one at a time, on the loop's thread.
 *
 * A footer shares the terminal with a launched program: it keeps to the bottom rows, below a
 * scrolling region, and goes for good once the program shows that it wants the terminal.
 */
#ifndef ACCOUNTD_SCREEN_H
#define ACCOUNTD_SCREEN_H

#include <stdbool.h>
#include <stdio.h>

#include "base/outqueue.h"

struct screen {
	FILE *out;
	struct outqueue *queue; /* for out */
	bool footer;
	int drawn_rows;
	int terminal_rows; /* when the footer was placed */
	bool yielded;
};

struct screen_size {
	int rows; /* that a block may take; 0 if nothing may be drawn */
	int columns;
};

struct screen_size screen_measure(struct screen *screen);

/* Replaces the block with these lines, cut to the size. */
void screen_draw(struct screen *screen, const char *text, struct screen_size size);
void screen_erase(struct screen *screen);

#endif
