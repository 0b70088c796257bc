/* statistics: what the gate learns of one process. Counted; for the loop's thread. */
#ifndef ACCOUNTD_GATE_STATISTICS_H
#define ACCOUNTD_GATE_STATISTICS_H

#include "base/periodic.h"
#include "gate/bounds.h"
#include "gate/checks.h"
#include "gate/hoard.h"
#include "gate/inventory.h"
#include "gate/tally.h"
#include "gate/unreserved.h"
#include "model/series.h"

/* Three series that are sampled together, so that one index serves them all. */
struct samples {
	struct series balance;
	struct series iteration;  /* how many had ended */
	struct series suppressed; /* the part of the balance that suppressions excuse */
};

enum samples_kind { SAMPLES_READINGS, SAMPLES_OWN_MARKS, SAMPLES_EXTERNAL_MARKS, SAMPLES_COUNT };

struct statistics {
	const struct checks *checks;
	unsigned image;

	/* Of its last image, between the server's being ready and the end of its load. */
	struct samples samples[SAMPLES_COUNT];
	double begun_s;
	double settled_s;   /* the points up to here have had their suppressed bytes set */
	bool held;	    /* the load is over, and the samples are complete */
	bool is_suspect;    /* it grew, and more rounds are run to confirm that */
	struct hoard hoard; /* as of the latest round, or of the end */
	struct ruling ruling;

	struct symbols *symbols;
	struct periodic inventories;
	double next_update_s; /* of the symbols' list of modules */
	GQueue history;	      /* a few struct profile_checkpoint from while it ran, oldest first */
	struct inventory *late; /* the latest from while it ran, if held or with suppressions */
	struct inventory *last; /* from its end; or NULL */

	/* Of its last image. */
	int64_t threads;
	struct bounds image_peak;
	struct bounds image_unreserved;
	struct unreserved_peak unreserved;
	int64_t proven_bytes; /* the highest exact balance of any reading */
	/* The widest bound of a reading and of a mark; 0 unless the balance is an estimate. */
	int64_t balance_error_bytes, mark_error_bytes;

	/* Over all its images, and complete at its end. */
	struct bounds peak, peak_rss, peak_unreserved;

	/* Set at its end. */
	char comm[64];
	char program[256]; /* its whole name, less any hash that changes with its version */
	char name[280];	   /* "redis-server (pid 12)" */
	bool forked;
	struct bounds live;    /* less what it inherited and what is suppressed */
	bool rss_is_final;     /* else the kernel's mark may have risen after the last reading */
	bool live_is_estimate; /* it freed inherited blocks, and not all its own have stacks */
	int64_t suppressed_bytes;
	struct tally tallies[TALLY_KINDS]; /* under --scale */
};

struct statistics *statistics_new(const struct checks *checks);
struct statistics *statistics_ref(struct statistics *stats);
void statistics_unref(struct statistics *stats); /* NULL is fine */

/* Takes in a reading. The iteration is the tree's, which serves a process that marks none. */
void statistics_read(struct statistics *stats, const struct process *process, int64_t iteration);

/* Forgets the samples so far. */
void statistics_restart(struct statistics *stats);

/* Takes an inventory now, and waits for it. With hold, nothing later is added to the samples. */
void statistics_pause(struct statistics *stats, const struct process *process, bool hold);

/* Call it at the end, whether or not the process has a balance. */
void statistics_name(struct statistics *stats, const struct process *process);

/* For one with a balance. False if its call sites could not be read. */
bool statistics_end(struct statistics *stats, const struct process *process);

/* The marks that count its iterations, which may be none. */
const struct samples *statistics_marks(const struct statistics *stats);

/* The samples that --max-growth judges, and the index of the first after the warm-up. */
const struct samples *statistics_judged(const struct statistics *stats, size_t *first);

#endif
