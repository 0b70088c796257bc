/*
 * source: one way of learning about a process. The collector calls each in a fixed order, on the
 * loop's thread, so none may wait: slow work belongs in a job.
 */
#ifndef ACCOUNTD_MODEL_SOURCE_H
#define ACCOUNTD_MODEL_SOURCE_H

#include "model/process.h"
#include "model/settings.h"

struct source {
	/*
	 * Returns the state for one image of a process, or NULL if its plan gives this source no
	 * work. Sources are closed and opened again at an exec, and when a segment turns up late.
	 * The process may have ended already. The settings outlive the state.
	 */
	void *(*open)(struct process *process, const struct settings *settings);

	/* At each reading while the process runs. process->now.time_s is set. */
	void (*read)(void *state, struct process *process);

	/*
	 * Optional. Once the state is no longer PROCESS_RUNNING, called every few milliseconds
	 * until it returns true, to put the final figures in place.
	 */
	bool (*finish)(void *state, struct process *process);

	void (*close)(void *state);

	/*
	 * Optional, for start-up that should not wait for the second reading, which may be minutes
	 * away. After the first reading, called every few milliseconds until it returns true, and
	 * only once the sources before it have.
	 */
	bool (*start)(void *state, struct process *process);
};

/* In the order in which they run, after /proc was read. */
extern const struct source source_shim;
extern const struct source source_pool_commands;
extern const struct source source_cgroup;
extern const struct source source_descriptors;
extern const struct source source_tmpfs;
extern const struct source source_discovery;
extern const struct source source_probes; /* the audit, or the balance with no shim */
extern const struct source source_heap;
extern const struct source source_census;
extern const struct source source_sites;

/* Analysis, which runs last, when the derived figures and histories are up to date. */
extern const struct source analysis_verdict;

#endif
