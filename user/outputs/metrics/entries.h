/*
 * entries: copies of the first entries of a process's lists, such as its findings, each of which
 * becomes a set of labelled series. Taken on the loop's thread; then immutable.
 */
#ifndef ACCOUNTD_METRICS_ENTRIES_H
#define ACCOUNTD_METRICS_ENTRIES_H

#include "model/process.h"

enum entry_list {
	ENTRY_FINDINGS,
	ENTRY_DESCRIPTORS,
	ENTRY_REGIONS,
	ENTRY_FILES,
	ENTRY_CONTENTS,
	ENTRY_RUNTIME,
	ENTRY_SITES,
	ENTRY_PEAK_SITES,
};

/* A figure that its list does not have is absent. */
struct list_entry {
	enum entry_list list;
	const char *labels[5]; /* names and values in turn, up to a NULL */
	figure count;
	figure bytes;
	figure growth_bytes_per_s;
	figure bounded; /* 1 or 0 */
	figure mapped_bytes;
	figure used_bytes;
	figure limit_bytes;
	figure resident_bytes;
};

/*
 * An array of struct list_entry, in which no two of a list have the same labels: such entries are
 * summed. The labels' values are kept in `strings`.
 */
GArray *entries_take(const struct process *process, GStringChunk *strings);

#endif
