/* svg: one process's memory over time, as a static picture with no script and no outside file. */
#ifndef ACCOUNTD_SVG_H
#define ACCOUNTD_SVG_H

#include <stdio.h>

#include "recording/recording.h"

/* Reports a failure to read. The caller checks the stream for errors. */
int svg_write(FILE *out, struct recording *recording, const struct process *process);

#endif
