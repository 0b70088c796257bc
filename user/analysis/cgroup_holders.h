/* cgroup_holders: traces the rows of a cgroup's ledger to what lies behind them. Pure functions. */
#ifndef ACCOUNTD_ANALYSIS_CGROUP_HOLDERS_H
#define ACCOUNTD_ANALYSIS_CGROUP_HOLDERS_H

#include "model/group.h"

/*
 * Fills group->holders with the few largest of each row, in the rows' order. `files` are struct
 * charge_holder from a search of the file systems, and may be NULL.
 */
void holders_list(struct group *group, const GPtrArray *processes, const GArray *files);

/* The largest holder of a row, or NULL. */
const struct charge_holder *holders_largest(const struct group *group, enum charge_row row);

#endif
