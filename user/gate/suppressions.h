/* suppressions: LeakSanitizer's "leak:pattern" rules. Immutable, and safe from any thread. */
#ifndef ACCOUNTD_GATE_SUPPRESSIONS_H
#define ACCOUNTD_GATE_SUPPRESSIONS_H

#include "model/sites.h"

struct suppression {
	char *pattern; /* as written */
	unsigned line; /* 0 if it is from the command line */

	char **pieces; /* between its stars */
	bool at_start, at_end;
	bool names_title; /* it has a frame as accountd prints one: "parse (request.c:41)" */
	GArray *links;	  /* struct suppression, for a chain such as "parse < main"; else NULL */
};

/* The rules are an array of struct suppression, which may be NULL at first. */

/* Adds a file's lines, or returns false after reporting why. The path is for messages. */
bool suppressions_parse(GArray **rules, const char *text, const char *path);

/* Adds one pattern. Returns what is wrong, or NULL. */
const char *suppressions_add(GArray **rules, const char *pattern);

enum { SUPPRESSION_NONE = -1 };

/* The index of the first rule that matches the frame's function, file or module. */
int suppressions_match(const GArray *rules, const struct frame *frame);

/* The same for the chains, which match a function and its callers among the struct frame. */
bool suppressions_have_chain(const GArray *rules);
int suppressions_match_chain(const GArray *rules, const GArray *frames);

#endif
