/* data: what the report's scripts are given, within a bounded size. types.d.ts describes it. */
#ifndef ACCOUNTD_HTML_DATA_H
#define ACCOUNTD_HTML_DATA_H

#include "outputs/html/html.h"

/* NULL after reporting a failure to read. */
json_t *data_of_runs(const struct html_run *runs, guint count);

/* Maps the id of each process to an array of its snapshots, for data_of_sites(). */
GHashTable *data_index_snapshots(struct recording *recording);

/*
 * The leading call sites of a process's last image in about max_bytes, with their figures in up to
 * max_snapshots that are spread over the run. The last and the largest are always among them.
 */
json_t *data_of_sites(struct recording *recording, const struct process *process, GHashTable *index,
		      guint max_snapshots, size_t max_bytes);

#endif
