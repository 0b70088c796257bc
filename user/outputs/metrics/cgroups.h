/* cgroups: the metrics of the cgroups that hold the host's processes, and of those above them. */
#ifndef ACCOUNTD_OUTPUTS_METRICS_CGROUPS_H
#define ACCOUNTD_OUTPUTS_METRICS_CGROUPS_H

#include <glib.h>
#include <stdbool.h>

struct cgroup_table;

/* For the loop's thread. */
struct cgroup_table *cgroup_table_new(size_t max_cgroups);
void cgroup_table_free(struct cgroup_table *table);

/* Reads those that are due, and returns a copy of all the figures, which any thread may use. */
GArray *cgroup_table_read(struct cgroup_table *table);

/* Writes one metric of such a copy into an empty text. False if the index is past the last. */
bool cgroups_write_metric(GString *text, const GArray *copy, size_t index);

#endif
