/*
 * tables: the schema of a recording, and the struct that stands for a row of each table.
 *
 * A new column is one more COLUMN() at the end of its TABLE() in tables.c. Make it a FIGURE or a
 * text, which an older recording gives as absent. A new list of a process or a ledger is a TABLE()
 * and a line in process_lists or ledger_lists. Neither changes the version, since a reader asks
 * only for the columns that it knows.
 */
#ifndef ACCOUNTD_RECORDING_TABLES_H
#define ACCOUNTD_RECORDING_TABLES_H

#include "model/group.h"
#include "recording/table.h"

enum {
	RECORDING_APPLICATION_ID = 0x61636374, /* "acct" */
	RECORDING_VERSION = 1,
	/* Of a file in which some balance is an estimate, which an older reader would take as
	   exact. */
	RECORDING_VERSION_ESTIMATED = 2,
};

struct recording_row {
	char accountd_version[32];
	char host[72];
	double start_unix_s; /* 0 for a trace */
	double interval_s;   /* likewise */
	bool complete;	     /* its collector closed it */
	int64_t lost_readings;
};

/* An id is absent where the process's last image has no such thing. */
struct process_row {
	struct process process; /* of which only plain members and the cgroup are used */
	double image_start_s;
	figure end_order;
	figure ledger_id;
	figure first_snapshot_id;
	figure largest_snapshot_id;
	figure last_snapshot_id;
};

/* A source can change during a run, and says what kind of figure the balance is. */
struct reading_row {
	struct reading reading;
	enum source_kind source;
};

enum event_kind { EVENT_WARNING, EVENT_EXEC, EVENT_VERDICT };

struct event_row {
	double time_s;
	enum event_kind kind;
	char *text;
};

/*
 * One cause through a process's run: the finding as it was when largest. The rows are renewed
 * whenever a cause comes or goes, so only those of causes that are over are sure to be current.
 */
struct episode_row {
	struct finding finding;
	double time_s;
	double first_s, last_s; /* when it was first and last found */
};

struct audit_row {
	double time_s;
	struct audit audit;
};

struct site_row {
	struct site site; /* less its frames */
	int64_t stack;
};

struct stack_frame_row {
	int32_t depth;
	int64_t frame_id;
};

extern const struct table table_recording, table_processes, table_readings, table_events,
	table_episodes, table_audits, table_sites, table_mapping_sites, table_stack_frames;
extern const struct table *const site_tables[]; /* those two, and NULL */

/* The rows of these are the model's own structs. A pool's reading is a struct pool. */
extern const struct table table_pool_readings, table_marks, table_ledgers, table_snapshots,
	table_frames;

/* A struct group as it last stood, and each of its struct group_readings. */
extern const struct table table_groups, table_group_readings;

/* Parts of table_readings, for the passes whose time goes into decoding columns. */
extern const struct table table_indexed_readings, table_charted_readings;

/* A GArray in a struct, and the table of its elements. A list of them ends with a NULL table. */
struct table_list {
	const struct table *table;
	size_t offset;
};

enum { MAX_PROCESS_LISTS = 16 };
extern const struct table_list process_lists[], ledger_lists[], group_lists[];
extern const struct table_list *const all_tables[]; /* lists that name each table once, then NULL */

static inline GArray *table_list_of(const struct table_list *list, const void *record)
{
	return *(GArray *const *)((const char *)record + list->offset);
}

#endif
