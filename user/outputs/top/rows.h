/* rows: the lines of top's list, filtered, grouped and sorted. For the loop's thread. */
#ifndef ACCOUNTD_TOP_ROWS_H
#define ACCOUNTD_TOP_ROWS_H

#include "model/process.h"

enum top_column {
	TOP_PID,
	TOP_SOURCE,
	TOP_RSS, /* from here to TOP_GROWTH, a group's row has the sum of its members */
	TOP_PSS, /* shown for a group in place of that sum of RSS, which counts shared pages often
		  */
	TOP_CHARGED, /* this and the next are not sums, but those of a group's cgroup */
	TOP_LIMIT,
	TOP_BALANCE,
	TOP_GAP,
	TOP_RESERVED,
	TOP_GROWTH,
	TOP_VERDICT,
	TOP_NAME,
	TOP_CGROUP,
	TOP_TITLE,
	TOP_COLUMN_COUNT,
};

enum top_grouping {
	TOP_UNGROUPED,
	TOP_BY_CGROUP,
	TOP_BY_CONTAINER,
	TOP_BY_TREE,
	TOP_GROUPING_COUNT
};

/* As --sort and --group spell them. Each ends with NULL. */
extern const char *const top_column_names[];
extern const char *const top_grouping_names[];

struct top_view {
	enum top_column sort;
	bool reverse; /* of the usual order: figures falling, pids and names rising */
	enum top_grouping grouping;
	const char *filter; /* text to find in a name, title, pid, cgroup or verdict; may be NULL */
	bool measured_only; /* leaves out the processes with RSS alone */
	bool exact;	    /* sizes in plain bytes */
	bool folded;	    /* groups hide their members */
	int64_t whole_stacks; /* of the call sites of an open process */
	GHashTable *excepted; /* names of the groups to which `folded` is reversed; may be NULL */
};

struct top_row {
	const struct process *process; /* borrowed; NULL for a group */
	char *name;
	const char *cgroup;
	figure values[TOP_VERDICT + 1]; /* by column; a group's verdict is its gravest */
	bool rounded;			/* the balance is, or includes, allocator_bytes */
	bool since_attach;		/* likewise, a net figure from probes */
	int64_t error_bytes; /* the bound, if the balance is or includes an estimate; else 0 */
	bool partial;	     /* the balance lacks something */
	bool pss_at_most;    /* where a PSS was not read, the RSS stands for it */
	GPtrArray *members;  /* of a group: struct top_row */
	unsigned measured;   /* how many of them have more than RSS */
	bool folded;
};

struct top_rows {
	GPtrArray *lines;     /* struct top_row, as shown; the tree owns them */
	GPtrArray *tree;      /* the groups, or else the processes */
	unsigned matched;     /* processes that pass the filter */
	struct top_row total; /* of every process, whatever the filter */
	unsigned process_count;
	GPtrArray *
		problems; /* struct process: those that pass the filter and have one, worst first */
};

/* The processes must outlive the rows. */
struct top_rows *top_rows_new(const GPtrArray *processes, const struct top_view *view);
void top_rows_free(struct top_rows *rows); /* NULL is fine */

/* Replaces an array of references, which may be NULL, with references to these processes. */
void top_rows_hold(GPtrArray **held, const GPtrArray *processes);

#endif
