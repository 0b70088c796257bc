/* steady: what is said of a process in which no rule finds anything. */
#ifndef ACCOUNTD_ANALYSIS_STEADY_H
#define ACCOUNTD_ANALYSIS_STEADY_H

#include "analysis/phrases.h"

struct verdict verdict_of(enum verdict_kind kind, struct phrase finding, const char *remedy);

/* Steady if that has been earned, and else unknown, with the doubt. */
struct verdict verdict_of_steady(const struct evidence *evidence);

/* Whether the findings are all harmless, and would hide a rise that none of them accounts for. */
bool steady_is_unearned(const struct evidence *evidence, const GArray *findings);

#endif
