/*
 * collector: the one loop under every command. A command chooses targets and sinks, and runs it.
 *
 * It runs on GLib's default main context, where a command may add timeouts and descriptors of its
 * own. Only that thread may call it. Functions that fail report why, and return a negative errno.
 */
#ifndef ACCOUNTD_COLLECTOR_H
#define ACCOUNTD_COLLECTOR_H

#include "collector/group_watch.h"
#include "model/settings.h"
#include "model/sink.h"

struct collector;

/* The settings must outlive it. One collector is open at a time; another may follow it. */
struct collector *collector_open(const struct settings *settings);

/* The collector closes the sink. */
void collector_add_sink(struct collector *collector, struct sink *sink);

/* Watches a running process. -ESRCH is not reported for a role on the host. */
int collector_watch(struct collector *collector, pid_t pid, enum process_role role);
bool collector_is_watching(const struct collector *collector, pid_t pid);

/* Whether the processes that were there at the start have their PSS and titles. */
bool collector_has_read_sharing(const struct collector *collector);

/* Notes on each watched process how many of its children are not watched. */
void collector_note_unwatched_children(struct collector *collector);

/* Takes effect at the next reading, which opens the sources again. A sink may call it. */
void collector_set_role(struct collector *collector, pid_t pid, enum process_role role);

/* Keeps the loop going with no process to watch. */
void collector_keep_running(struct collector *collector);

/* Calls scan before each interval's readings, and keeps the loop going with no process to watch. */
void collector_set_scan(struct collector *collector, void (*scan)(void *context), void *context);

/*
 * Takes the watched processes, or those that the source holds, as one group. The collector takes
 * over both, and the source may be NULL. A launched command's tree is a group without this.
 */
void collector_add_group(struct collector *collector, struct group *group,
			 struct group_source *source);

/*
 * Starts a command under the shim, follows its tree and forwards signals to it. The process is
 * valid until the collector is closed; its state and end_code say how the command ended. It fails
 * with -ENOENT if there is no such command, and -ENOEXEC if it cannot be run.
 */
int collector_launch(struct collector *collector, char *const argv[], struct process **launched);

/* Sends a signal to the launched command, or to all that runs of its tree. */
void collector_signal(struct collector *collector, int signal, bool whole_tree);

/* Reads every process now, and gives each an external mark. */
void collector_mark(struct collector *collector, const char *label);

/*
 * Runs until every target has ended, the duration is over, collector_stop() is called or, with
 * nothing launched, SIGINT, SIGTERM or SIGHUP arrives. By then the sinks have seen every end.
 */
void collector_run(struct collector *collector);
void collector_stop(struct collector *collector);

/* Closes the sinks, unless that was done. Fails if an output could not be completed. */
int collector_close_sinks(struct collector *collector);

/*
 * After collector_run(), waits for the launched command, and goes on forwarding signals. Returns
 * its status as a shell gives it.
 */
int collector_wait(struct collector *collector);

/* Returns what collector_close_sinks() does. */
int collector_close(struct collector *collector);

#endif
