/* host_trees: divides a host's processes into trees. A pure function. */
#ifndef ACCOUNTD_COLLECTOR_HOST_TREES_H
#define ACCOUNTD_COLLECTOR_HOST_TREES_H

#include "model/process.h"

/*
 * Maps each struct process to the root of its tree: its highest ancestor, short of pid 1, in an
 * unbroken line within its own cgroup. So a service is one tree, and so is each login.
 */
GHashTable *host_tree_roots(const GPtrArray *processes);

#endif
