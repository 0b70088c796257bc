/* gate_options: the gate's command line. */
#ifndef ACCOUNTD_GATE_OPTIONS_H
#define ACCOUNTD_GATE_OPTIONS_H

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

/* Returns STATUS_OK, or STATUS_USAGE after reporting why. Clear the options in either case. */
int gate_options_parse(struct gate_options *options, int argc, char **argv);
void gate_options_clear(struct gate_options *options);

#endif
