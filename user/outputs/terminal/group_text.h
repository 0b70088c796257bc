/* group_text: a group as plain text, within one screen however many members it has. Pure functions.
 */
#ifndef ACCOUNTD_OUTPUTS_TERMINAL_GROUP_TEXT_H
#define ACCOUNTD_OUTPUTS_TERMINAL_GROUP_TEXT_H

#include "model/group.h"

/* The answer, the totals, and the members that matter most. */
void group_text_append(GString *out, const char *prefix, const struct group *group, int columns);

/* The totals alone. */
void group_text_append_totals(GString *out, const struct group *group, int columns);

/* One line for a log. */
void group_text_append_line(GString *out, const struct group *group);

#endif
