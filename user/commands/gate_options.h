/* gate_options: the gate's command line. */
#ifndef ACCOUNTD_GATE_OPTIONS_H
#define ACCOUNTD_GATE_OPTIONS_H

#include "gate/gate.h"

/* Returns STATUS_OK, or STATUS_USAGE after reporting why. Clear the options in either case. */
int gate_options_parse(struct gate_options *options, int argc, char **argv);
void gate_options_clear(struct gate_options *options);

#endif
