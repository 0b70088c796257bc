/*
 * rules: each looks at the evidence for one kind of memory, and adds a finding for each thing of
 * that kind that is large or growing. For the loop's thread.
 *
 * To add one, write it in a file of its own, declare it here, and list it in verdict.c. A rule
 * keeps no state and need not care about order, which findings_sort() decides.
 */
#ifndef ACCOUNTD_ANALYSIS_RULES_H
#define ACCOUNTD_ANALYSIS_RULES_H

#include "analysis/evidence.h"

typedef void rule(const struct evidence *evidence, GArray *findings);

rule rule_oom_kill;

#endif
