/*
 * sink: something that consumes readings. Embed it as the first member of the output's own struct.
 * The collector calls it on the loop's thread. Every callback but close is optional, and only
 * close may wait: the others hand their text to a thread, as base/outqueue.h does.
 */
#ifndef ACCOUNTD_MODEL_SINK_H
#define ACCOUNTD_MODEL_SINK_H

#include "model/group.h"

struct sink {
	/* After each reading of a process, the final one included. */
	void (*reading)(struct sink *sink, const struct process *process);

	/* After each interval's readings, with the running processes in order of discovery. */
	void (*tick)(struct sink *sink, const GPtrArray *processes);

	/* After each reading of a group, which comes before the tick. Its last has `ended` set. */
	void (*group)(struct sink *sink, const struct group *group);

	/* Once for each process, after its final reading; also for PROCESS_LEFT. */
	void (*ended)(struct sink *sink, struct process *process);

	/*
	 * Completes the output and frees the sink. Returns 0, or a negative errno that it reported.
	 * If it saw no process at all, it leaves the user's files as they were.
	 */
	int (*close)(struct sink *sink);
};

#endif
