/*
 * tree: a launched command and all its descendants, which it adds to a roster.
 *
 * Shims announce themselves and their execs. What has no shim is found in the kernel's log of
 * execs, in /proc, or when it is reaped: the collector is a subreaper, so even a daemon stays below
 * it. For the loop's thread.
 */
#ifndef ACCOUNTD_TREE_H
#define ACCOUNTD_TREE_H

#include "collector/process_table.h"

struct tree;

/* on_news is called from the loop when tree_gather() has work. Errors are launch_command()'s. */
int tree_launch(struct process_table *table, const struct settings *settings, char *const argv[],
		void (*on_news)(void *context), void *context, struct tree **tree);

/* Leaves every process running. */
void tree_close(struct tree *tree);

/* Stops following, and no longer touches the roster. */
void tree_detach(struct tree *tree);

struct process *tree_command(const struct tree *tree);

/* The command's status as a shell gives it, or -1 while it runs. */
int tree_status(const struct tree *tree);

/* Takes in every message and every ended child. */
void tree_gather(struct tree *tree);

/* Looks in /proc for descendants that have said nothing. Unless forced, at most once a second. */
void tree_scan(struct tree *tree, bool force);

void tree_signal(const struct tree *tree, int signal, bool whole_tree);

#endif
