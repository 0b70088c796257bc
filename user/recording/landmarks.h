/* landmarks: what a chart draws beside a process's readings: its annotations and its ledgers. */
#ifndef ACCOUNTD_RECORDING_LANDMARKS_H
#define ACCOUNTD_RECORDING_LANDMARKS_H

#include "recording/timeline.h"

struct annotation {
	double time_s;
	const char *kind; /* mark, exec, mismatch, warning, verdict, exit or kill */
	char text[400];
};

/*
 * An array of struct annotation in order of time. Of each kind it keeps at most about `most`,
 * evenly spread, and adds the number of the rest to *omitted.
 */
GArray *landmarks_annotations(struct recording *recording, const struct process *process,
			      guint most, int64_t *omitted);

/* The rows of a ledger, and then the RSS that it could not split. */
enum { LAYERS = LEDGER_ROWS + 1 };

struct layers {
	double time_s;
	bool follows; /* the one before, with no gap in the readings between them */
	figure bytes[LAYERS];
};

/* Its class in a style sheet, and its name for people. */
extern const struct layer_name {
	const char *key;
	const char *label;
} layer_names[LAYERS];

/*
 * An array of about `most` struct layers, which keeps the highest RSS of each stretch of time. It
 * sets *wasteful_id to the ledger with the most slack and retained bytes, or to absent.
 */
GArray *landmarks_layers(struct recording *recording, const struct process *process,
			 const struct timeline *timeline, guint most, figure *wasteful_id);

#endif
