/* html_report: the gate's --html, which shows its result and every run. For one thread. */
#ifndef ACCOUNTD_GATE_HTML_REPORT_H
#define ACCOUNTD_GATE_HTML_REPORT_H

#include <stdio.h>

#include "gate/result.h"
#include "recording/recording.h"

/* Gives the result a run to show, and takes over the recording. Either argument may be NULL. */
void html_report_add_run(struct gate_result *result, struct recording *recording,
			 const char *label);

void html_report_write(FILE *out, const struct gate_result *result);

#endif
