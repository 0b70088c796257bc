/* gate_drive: runs the command once for the gate, and loads and stops it if it is a server. */
#ifndef ACCOUNTD_GATE_DRIVE_H
#define ACCOUNTD_GATE_DRIVE_H

#include "collector/collector.h"
#include "gate/run.h"

struct drive_plan {
	const char *ready; /* shell commands, or NULL */
	const char *load;
	int64_t rounds;
	int stop_signal;
	double duration_s; /* 0: none */
	double timeout_s;  /* likewise */
};

/*
 * Feeds the run until the whole tree has ended, and closes the collector. Returns false, with a
 * finding in the result, if the run did not go as planned.
 */
bool gate_drive(struct collector *collector, char *const argv[], const struct drive_plan *plan,
		struct gate_run *run, struct gate_result *result);

#endif
