/*
 * layers: a process's ledgers as a chart stacks them.
 *
 * Censuses are far rarer than readings, and straight edges between them would contradict the lines
 * drawn on top. So between two censuses, layers are fitted to the RSS and the balance that were
 * read. Whatever shows a figure of theirs must mark it as an estimate.
 */
#ifndef ACCOUNTD_OUTPUTS_REPORT_LAYERS_H
#define ACCOUNTD_OUTPUTS_REPORT_LAYERS_H

#include "outputs/report/timeline.h"

/* The rows of a ledger, and then the RSS that it could not split. */
enum { LAYERS = LEDGER_ROWS + 1 };

struct layers {
	double time_s;
	bool measured; /* by a census, rather than fitted */
	bool follows;  /* the one before, with no gap in the readings between them */
	figure bytes[LAYERS];
	figure rss_bytes;
	figure balance_bytes; /* absent unless the census counted requested bytes */
};

/* Its class in a style sheet, and its name for people. */
extern const struct layer_name {
	const char *key;
	const char *label;
} layer_names[LAYERS];

/* Among the ledgers of a process's last image. Each is absent if it has none. */
struct notable_ledgers {
	figure largest_id;  /* with the highest RSS */
	figure wasteful_id; /* with the most slack and retained bytes */
};

/* An array of about `most` struct layers, which keeps the highest RSS of each stretch of time. */
GArray *layers_load(struct recording *recording, const struct process *process,
		    const struct timeline *timeline, guint most, struct notable_ledgers *notable);

#endif
