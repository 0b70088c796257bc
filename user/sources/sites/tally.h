/*
 * tally: a page's sampled blocks at one moment, summed by stack and not yet named.
 * Counted, immutable, and safe from any thread.
 */
#ifndef ACCOUNTD_TALLY_H
#define ACCOUNTD_TALLY_H

#include "base/job.h"
#include "elf/symbolizer.h"
#include "shm/segment.h"

/* Far above any real heap, and small enough that sums over a forged page cannot overflow. */
#define TALLY_MAX_BYTES (INT64_C(1) << 42)

struct tally_stack {
	uint32_t id;
	enum site_kind kind;
	int64_t live_bytes;
	int64_t live_blocks;
	int64_t error_bytes;
	int64_t recent_bytes; /* the live bytes born after since_s */
	int64_t allocated_bytes;
	int64_t allocs;
	int64_t peak_bytes; /* the most that was ever live here */
	double peak_time_s; /* when that last rose */
	double age_s;
	size_t depth;
	uint64_t *frames;
};

struct tally {
	double time_s;
	int64_t sample_bytes;
	int64_t lost_samples;
	bool exact;	/* every block is in it */
	GArray *stacks; /* struct tally_stack, by id */
};

/* Returns 0 or one of page.h's errors. It gives up when the job, which may be NULL, is cancelled.
 */
int tally_take(const struct segment *segment, double since_s, const struct job *job,
	       struct tally **tally);
struct tally *tally_ref(struct tally *tally);
void tally_unref(struct tally *tally); /* NULL is fine */

/* NULL if the tally, which may be NULL, has no such stack. */
const struct tally_stack *tally_find(const struct tally *tally, uint32_t stack_id);

/* Names a stack and adds it to the sites, with no growth yet. */
struct site *tally_add_site(struct sites *sites, const struct tally_stack *stack,
			    struct symbols *symbols);

#endif
