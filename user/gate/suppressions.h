/* suppressions: LeakSanitizer's "leak:pattern" rules. Immutable, and safe from any thread. */
#ifndef ACCOUNTD_GATE_SUPPRESSIONS_H
#define ACCOUNTD_GATE_SUPPRESSIONS_H

#include "model/sites.h"

struct suppression {
	char *pattern; /* as written */
	unsigned line;

	char **pieces; /* between its stars */
	bool at_start, at_end;
};

/* An array of struct suppression, or NULL after reporting why. The path is for messages. */
GArray *suppressions_parse(const char *text, const char *path);

enum { SUPPRESSION_NONE = -1 };

/* The index of the first rule that matches the frame's function, file or module. */
int suppressions_match(const GArray *rules, const struct frame *frame);

#endif
