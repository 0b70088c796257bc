/* gate: runs a command, once or at each size, checks it, and writes the reports. */
#ifndef ACCOUNTD_GATE_GATE_H
#define ACCOUNTD_GATE_GATE_H

#include "gate/drive.h"

#define SCALE_PLACEHOLDER "{n}"

struct gate_options {
	struct settings settings; /* for the collector */
	struct checks checks;
	struct drive_plan plan;
	const char *junit_path;
	const char *markdown_path;
	bool quiet;
	char **command;
};

/* Returns the exit status. It reads the suppressions into the options' checks. */
int gate_execute(struct gate_options *options);

#endif
