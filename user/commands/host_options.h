/* host_options: the options that `top` and `serve` share. */
#ifndef ACCOUNTD_HOST_OPTIONS_H
#define ACCOUNTD_HOST_OPTIONS_H

#include "collector/host.h"
#include "commands/cli.h"

#define HOST_OPTIONS_TITLE "Processes that also get the census, probes and the heap reader"

/* A table over struct host_choice: --match, --cgroup. */
extern const struct cli_option host_options[];

/* Frees what the options put in a choice. */
void host_options_clear(struct host_choice *choice);

#endif
