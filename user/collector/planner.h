/* planner: decides the plan of a process, and of each of its allocators. For the loop's thread. */
#ifndef ACCOUNTD_COLLECTOR_PLANNER_H
#define ACCOUNTD_COLLECTOR_PLANNER_H

#include "model/process.h"
#include "model/settings.h"

/*
 * Sets the process's plan, source and allocators from what the sources have learned so far, and
 * warns of each allocator that may be in use and that the balance does not cover. When the ledger's
 * supplier changes, it drops the other's ledger and returns true.
 */
bool planner_update(struct process *process, const struct settings *settings);

#endif
