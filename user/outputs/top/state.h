/* state: what top shows. Keys and readings change it, on the loop's thread. */
#ifndef ACCOUNTD_TOP_STATE_H
#define ACCOUNTD_TOP_STATE_H

#include "outputs/top/detail.h"
#include "outputs/top/rows.h"

struct top_state {
	struct top_view view;
	GString *filter; /* the view's */
	bool typing;	 /* keys go into the filter */
	bool helping;
	bool quitting;

	GPtrArray *processes; /* references, as of the last interval */
	struct top_rows *rows;
	int cursor;	/* among the lines */
	bool following; /* once moved, the cursor stays with its row when the order changes */
	int first_line; /* on the screen */
	int page_lines; /* how many fit */

	struct process *opened; /* a reference, or NULL while the list is shown */
	int text_line;		/* the first one on the screen, of a process or of the help */
	struct top_detail detail;
};

void top_state_init(struct top_state *state, const struct top_view *view);
void top_state_clear(struct top_state *state);
void top_state_update(struct top_state *state, const GPtrArray *processes);

/* Takes a key as terminal.h gives it. */
void top_state_press(struct top_state *state, int key);

/* Whole lines that list the keys. */
extern const char top_state_help[];

#endif
