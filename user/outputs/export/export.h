/*
 * export: a recording's readings in the formats of other tools, streamed.
 *
 * Each writes one process, or all if that is NULL, and reports a failure to read. The caller
 * checks the stream for errors.
 */
#ifndef ACCOUNTD_EXPORT_H
#define ACCOUNTD_EXPORT_H

#include <stdio.h>

#include "recording/recording.h"

int export_csv(FILE *out, struct recording *recording, const struct process *only);
int export_trace(FILE *out, struct recording *recording, const struct process *only);

/* A row for each entry of one list of the summary, such as "findings". `at` picks the sites. */
struct csv_list;
const struct csv_list *csv_list_named(const char *name); /* or NULL */
int export_csv_list(FILE *out, struct recording *recording, const struct process *only,
		    const struct csv_list *list, struct snapshot_choice at);

#endif
