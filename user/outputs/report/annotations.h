/* annotations: the moments that a chart flags on a process's time axis. */
#ifndef ACCOUNTD_OUTPUTS_REPORT_ANNOTATIONS_H
#define ACCOUNTD_OUTPUTS_REPORT_ANNOTATIONS_H

#include "recording/recording.h"

struct annotation {
	double time_s;
	const char *kind; /* mark, exec, mismatch, warning, verdict, exit or kill */
	char text[400];
};

/*
 * An array of struct annotation in order of time. Of marks, of events and of mismatches it keeps at
 * most `most` each, evenly spread, and adds the number of the rest to *omitted.
 */
GArray *annotations_load(struct recording *recording, const struct process *process, guint most,
			 int64_t *omitted);

#endif
