/*
 * recording: opens a recording or a Comet trace, and gives back its processes.
 *
 * The file is untrusted, and may still be growing: a reader sees it as it was when opened. One
 * thread uses a recording at a time. Functions that fail report why, and return NULL or a negative
 * errno; a command then exits with STATUS_USAGE.
 */
#ifndef ACCOUNTD_RECORDING_RECORDING_H
#define ACCOUNTD_RECORDING_RECORDING_H

#include "recording/store.h"

/* What a recording knows of a process beside its struct process. */
struct recorded {
	struct process *process; /* its unreserved_history spans the whole of its last image */
	struct process_row row;
	int64_t readings;
	int64_t last_reading_id;
	double first_reading_s;
};

struct recording {
	char *name; /* for messages */
	struct store *store;
	struct recording_row header;
	bool growing;	/* a collector is still writing it */
	bool temporary; /* the user has no such file */

	/* Each struct process as it last stood, the launched or named one first. */
	GPtrArray *processes;
	GPtrArray *groups; /* each struct group as it last stood */
	GHashTable *by_id; /* struct recorded */
	int64_t last_reading_id;
};

struct recording *recording_open(const char *path);
void recording_close(struct recording *recording); /* NULL is fine */

/* Reads a store that was just written, and owns it from now on, even on failure. */
struct recording *recording_of_store(struct store *store, const char *name);

struct recorded *recording_find(const struct recording *recording, int64_t process_id);

/* Returns 0, or a negative errno after reporting that a read failed. */
int recording_check(const struct recording *recording);

/* A sentence if the recording lacks something as a whole, else NULL; free it with g_free(). */
char *recording_caveat(const struct recording *recording);

/* Among the snapshots of call sites of a process's last image. */
struct snapshot_choice {
	enum snapshot_kind {
		SNAPSHOT_AT_START,
		SNAPSHOT_AT_END,
		SNAPSHOT_AT_PEAK,
		SNAPSHOT_AT_TIME
	} kind;
	double time_s; /* the latest that is no later than this, or else the first */
};

#define SNAPSHOT_FIRST ((struct snapshot_choice){ .kind = SNAPSHOT_AT_START })
#define SNAPSHOT_LAST ((struct snapshot_choice){ .kind = SNAPSHOT_AT_END })
#define SNAPSHOT_LARGEST ((struct snapshot_choice){ .kind = SNAPSHOT_AT_PEAK })

/* Sets *sites to a new reference, or to NULL if the process has no snapshot. */
int recording_load_sites(struct recording *recording, const struct process *process,
			 struct snapshot_choice which, struct sites **sites);

/* Sets the process's sites to those chosen, and its peak_sites. Both must be NULL. */
int recording_fill_sites(struct recording *recording, struct process *process,
			 struct snapshot_choice which);

/* With its lists; NULL if there is none with this id. */
struct ledger *recording_load_ledger(struct recording *recording, figure id);

/*
 * Visits every reading in the order in which they were taken, with its struct pools. Only the given
 * columns of a reading are set: table_readings, or a part of it.
 */
int recording_scan(struct recording *recording, const struct table *columns,
		   void (*visit)(void *context, const struct process *process,
				 const struct reading_row *row, const GArray *pools),
		   void *context);

#endif
