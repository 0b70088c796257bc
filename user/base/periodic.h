/*
 * periodic: a job that its owner repeats, one run at a time. For the loop's thread.
 *
 * At each reading the owner collects a run that has ended, and may start the next:
 *
 *	struct walk *walk = periodic_collect(&state->periodic);
 *
 *	if (walk) {
 *		publish(walk, process);
 *		periodic_rest(&state->periodic, PERIOD_S);
 *	}
 *	if (periodic_is_due(&state->periodic))
 *		periodic_start(&state->periodic, &walk_job, JOB_PACED, &(struct walk){ ... });
 */
#ifndef ACCOUNTD_BASE_PERIODIC_H
#define ACCOUNTD_BASE_PERIODIC_H

#include <stddef.h>

#include "base/job.h"

struct periodic_kind {
	enum worker_queue queue;
	size_t data_bytes;
	void (*work)(void *data, const struct job *job);
	void (*destroy)(void *data); /* frees the data too, with g_free() */
};

/* All zero is a new one, which is due. The owner may read the fields. */
struct periodic {
	struct job *running; /* or NULL */
	enum job_pace pace;  /* of the run that was started last */
	unsigned starts;
	double due_s;

	struct job *collected; /* holds `result` */
	void *result;	       /* the data of the run that was collected last, or NULL */
	double cpu_s;	       /* what that run cost */
	double waited_s;       /* and how long it was queued */

	bool finishing;
};

/* Starts a run on a copy of the data, and cancels any that is under way. */
void periodic_start(struct periodic *periodic, const struct periodic_kind *kind, enum job_pace pace,
		    const void *data);

/* The data of a run that has just ended, else NULL. It lives until the next is collected. */
void *periodic_collect(struct periodic *periodic);

/* Makes the next run due this long from now. */
void periodic_rest(struct periodic *periodic, double seconds);

/*
 * For an owner that shares its queue with many: like periodic_is_due(), but an owner whose subject
 * has not changed since the last run gives way. It waits several times as long as that run was
 * queued, so that those who have changed are served often. On an idle queue this changes nothing.
 */
bool periodic_is_due_in_turn(const struct periodic *periodic, bool changed);

/* Whether no run is under way and the rest is over. */
bool periodic_is_due(const struct periodic *periodic);

/* Whether a run is under way that does not wait for its queue's pace. */
bool periodic_is_hurrying(const struct periodic *periodic);

/*
 * For a source's finish(), which calls it until `running` is NULL. Only the first call returns
 * true, and only if a last run is wanted: the owner then starts it. If none is wanted, a run that
 * is under way is cancelled.
 */
bool periodic_needs_last_run(struct periodic *periodic, bool wanted);

/* Cancels any run, and leaves a new one. */
void periodic_clear(struct periodic *periodic);

#endif
