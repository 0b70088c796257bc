#include "collector/host_trees.h"

static const struct process *parent_in_tree(GHashTable *by_pid, const struct process *process)
{
	const struct process *parent = g_hash_table_lookup(by_pid, GINT_TO_POINTER(process->ppid));

	return parent && parent->pid != 1 && g_strcmp0(parent->cgroup, process->cgroup) == 0
		       ? parent
		       : NULL;
}

GHashTable *host_tree_roots(const GPtrArray *processes)
{
	g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
	GHashTable *roots = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < processes->len; i++) {
		struct process *process = processes->pdata[i];

		g_hash_table_insert(by_pid, GINT_TO_POINTER(process->pid), process);
	}
	for (guint i = 0; i < processes->len; i++) {
		const struct process *root = processes->pdata[i], *above;

		/* A stale ppid and a reused pid can make a cycle, so the steps are counted. */
		for (guint steps = 0;
		     steps < processes->len && (above = parent_in_tree(by_pid, root)); steps++) {
			if ((root = g_hash_table_lookup(roots, above)))
				break;
			root = above;
		}
		g_hash_table_insert(roots, processes->pdata[i], (void *)root);
	}
	return roots;
}
