/* table: top's rows as aligned text, for the screen and for --once alike. Pure functions. */
#ifndef ACCOUNTD_TOP_TABLE_H
#define ACCOUNTD_TOP_TABLE_H

#include "outputs/top/rows.h"

struct top_layout {
	int start[TOP_COLUMN_COUNT];
	int width[TOP_COLUMN_COUNT]; /* 0 for a column that was left out */
	int columns;
	bool exact;
	bool grouped;
	bool name_is_title;
};

/* Leaves out the least needed columns until the rest fit; with 0 columns, none. */
struct top_layout top_table_layout(const struct top_view *view, int columns);

/* One line with no newline: the heading, for a NULL row. Free it with g_free(). */
char *top_table_line(const struct top_layout *layout, const struct top_row *row);

/* What the signs beside the balances of this row mean; empty if there are none. */
char *top_table_legend(const struct top_row *row);

#endif
