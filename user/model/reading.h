/* reading: the figures of one process at one moment. */
#ifndef ACCOUNTD_READING_H
#define ACCOUNTD_READING_H

#include "model/figure.h"

/* reading_fields says what each figure means. */
struct reading {
	double time_s;
	figure balance_bytes;
	figure balance_error_bytes;
	figure peak_balance_bytes;
	figure allocator_bytes;
	figure allocs;
	figure frees;
	figure allocated_bytes;
	figure allocs_per_s;
	figure allocated_bytes_per_s;
	figure rss_bytes;
	figure rss_anon_bytes;
	figure rss_file_bytes;
	figure rss_shmem_bytes;
	figure peak_rss_bytes;
	figure reserved_bytes;
	figure unreserved_bytes;
	figure gap_bytes;
	figure growth_bytes_per_s;
	figure cgroup_limit_bytes;
	figure cgroup_charged_bytes;
	figure pss_bytes;
	figure pss_error_bytes;
	figure private_bytes;
	figure threads;

	/* Memory that the process causes, but that is not in its RSS. */
	figure swap_bytes;
	figure page_table_bytes;
	figure open_file_bytes;
	figure socket_bytes;
};

/* How much of a process's resident memory it shares, all as of one moment. */
struct sharing {
	double time_s;
	figure rss_bytes;
	figure anon_bytes;
	figure pss_bytes;
	figure pss_anon_bytes;
	figure pss_error_bytes;
	figure private_bytes;
};

extern const struct figure_field reading_fields[];

/* The last four of reading_fields, which JSON gives in the object `outside_rss`. */
extern const struct figure_field *const outside_rss_fields;

#endif
