/* summary: the JSON of --summary, one entry at a time. The caller checks the stream for errors. */
#ifndef ACCOUNTD_SUMMARY_H
#define ACCOUNTD_SUMMARY_H

#include <stdio.h>

#include "model/group.h"

/* Enough digits for a microsecond in a day, and none of a double's noise. */
#define SUMMARY_JSON_REALS JSON_REAL_PRECISION(11)

/* At least one entry, and then the end. */
void summary_write_entry(FILE *out, const struct process *process, bool first);
void summary_write_end(FILE *out, const GPtrArray *groups, bool complete);

#endif
