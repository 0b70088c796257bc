/* charge_text: a cgroup's charge and its ledger as plain text. Pure functions. */
#ifndef ACCOUNTD_OUTPUTS_TERMINAL_CHARGE_TEXT_H
#define ACCOUNTD_OUTPUTS_TERMINAL_CHARGE_TEXT_H

#include "model/group.h"

/* Each appends nothing for a group that has no charge. */
void charge_text_append(GString *out, const struct group *group, int columns);
void charge_text_append_brief(GString *out, const struct charge *charge); /* within a line */

/* " (pod 1234, container abcd)", or nothing. */
void charge_text_append_labels(GString *out, const struct group *group);

#endif
