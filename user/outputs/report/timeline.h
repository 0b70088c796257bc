/*
 * timeline: the readings of a process or a group, thinned to what a chart can hold.
 *
 * Where they are too many, time is cut into buckets, and each gives two rows: every series' lowest
 * and highest reading, in the order in which they came. So each value was really read, and no peak
 * is lost, but its time may be off by a bucket.
 */
#ifndef ACCOUNTD_OUTPUTS_REPORT_TIMELINE_H
#define ACCOUNTD_OUTPUTS_REPORT_TIMELINE_H

#include "recording/recording.h"

enum timeline_series {
	TIMELINE_BALANCE,
	TIMELINE_PEAK,
	TIMELINE_ALLOCATOR,
	TIMELINE_RSS,
	TIMELINE_RESERVED,
	TIMELINE_UNRESERVED,
	TIMELINE_ALLOCS,
	TIMELINE_ALLOCATED,
	TIMELINE_POOLS, /* and one more for each pool */
};

struct curve {
	char name[64];	    /* a field of struct reading, or a pool */
	figure limit_bytes; /* a pool's latest */
	GArray *values;	    /* a figure for each row */
	figure highest;	    /* absent if it was never measured */

	figure low, high; /* of the open bucket */
	bool falls;
};

struct timeline {
	GArray *times;	 /* a double for each row */
	GArray *curves;	 /* struct curve, by enum timeline_series */
	GArray *gaps;	 /* a double: the time of each row that stands for missing readings */
	double bucket_s; /* 0 if every reading has a row */
	bool lacks_pools;
	bool shimmed, probed; /* at any reading */

	guint max_pools;
	double gap_s;
	double opened_s, latest_s;
	int64_t in_bucket;
	figure allocator_bytes; /* the latest, and the balance when it was new */
	figure allocator_balance_bytes;
};

/* It will hold about max_values in all. */
struct timeline *timeline_new(const struct recording *recording, const struct process *process,
			      int max_values);
void timeline_free(struct timeline *timeline);

/* Fills a table from struct process to struct timeline, in one pass. Reports a failure. */
int timelines_fill(struct recording *recording, GHashTable *timelines);

/* Filled at once. Its curves are named for fields of the group, and it has no pools. */
struct timeline *timeline_of_group(struct recording *recording, const struct group *group,
				   int max_rows);

/* What its TIMELINE_BALANCE may be called. */
const char *timeline_balance_name(const struct timeline *timeline);

static inline struct curve *timeline_curve(const struct timeline *timeline, guint series)
{
	return &g_array_index(timeline->curves, struct curve, series);
}

#endif
