/*
 * profile: stacks with their live bytes at one moment. Immutable once built, and then safe from
 * any thread.
 *
 * A profile holds no frames, so a stack costs 96 bytes however deep it is. In one that was read
 * from a segment, a stack's id is the segment's, and its frames are fetched by that id when wanted.
 * To compare two runs, whose ids differ, build profiles by name: the id is then the GQuark of a
 * site_key(), and stacks with the same name are summed.
 */
#ifndef ACCOUNTD_MODEL_PROFILE_H
#define ACCOUNTD_MODEL_PROFILE_H

#include "model/sites.h"

enum { PROFILE_MANY_STACKS = 100000 };

struct profile_stack {
	uint32_t id;
	uint32_t origin; /* in a profile by name: the builder's number for the largest one summed */
	enum site_kind kind;
	enum mapped_as mapped_as;
	int64_t live_bytes;
	int64_t resident_bytes;
	double live_blocks;
	double age_s;	      /* the mean age of the live bytes */
	double variance;      /* of live_bytes; 0 when exact */
	int64_t recent_bytes; /* the live bytes that were allocated after a time given by the reader
			       */
	int64_t allocated_bytes;
	int64_t allocs;
	int64_t peak_bytes; /* the most that was ever live here */
	double peak_time_s; /* when that last rose */
};

struct profile {
	double time_s;
	int64_t sample_bytes;
	int64_t lost_samples;
	bool exact;	    /* every block is in it */
	bool has_residency; /* else resident_bytes mean nothing */
	GArray *stacks;	    /* struct profile_stack, by id */
};

struct profile *profile_new(void);
void profile_free(struct profile *profile); /* NULL is fine */

static inline struct profile_stack *profile_at(const struct profile *profile, unsigned index)
{
	return &g_array_index(profile->stacks, struct profile_stack, index);
}

/* Call it once every stack has been appended. It sorts them, and sums those with the same id. */
void profile_finish(struct profile *profile);

/* NULL if the profile, which may be NULL, has no such stack. */
const struct profile_stack *profile_find(const struct profile *profile, uint32_t id);

/* Adds a stack's figures, none of them negative, to the sum. Sums stop rising at 2^62. */
void profile_stack_add(struct profile_stack *sum, const struct profile_stack *stack);

/* Appends a site with the stack's figures and copies of the frames (struct frame). */
struct site *profile_stack_to_site(const struct profile_stack *stack, const GArray *frames,
				   struct sites *sites);

/* One stack in two profiles. Where one of them lacks it, all its figures there are 0. */
struct profile_change {
	const struct profile_stack *before, *after;
	uint32_t id;
	int64_t growth_bytes;
};

/*
 * The struct profile_change of each stack in two profiles by name, the most grown first. A NULL
 * before is an empty profile.
 */
GArray *profile_diff(const struct profile *before, const struct profile *after);

/* What is needed of a profile to measure growth from it later. It is a GLib atomic rc box. */
struct profile_checkpoint {
	double time_s;
	size_t count;
	struct profile_checkpoint_stack {
		uint32_t id;
		float peak_bytes, freed_bytes; /* for a judgement only, so rounded to save room */
		int64_t live_bytes;
	} __attribute__((packed, aligned(4))) stacks[];
};

struct profile_checkpoint *profile_checkpoint_new(const struct profile *profile);

/*
 * How many times older than this checkpoint the next that is kept must be. Large ones are kept
 * further apart, so that a history of them stays within a few times the size of one.
 */
static inline double profile_checkpoint_spacing(const struct profile_checkpoint *checkpoint,
						double usual_ratio)
{
	return checkpoint->count > PROFILE_MANY_STACKS ? 2 : usual_ratio;
}

/* What a stack held then. A NULL checkpoint held nothing. */
int64_t profile_checkpoint_bytes(const struct profile_checkpoint *checkpoint, uint32_t id);

/*
 * What a stack gained since the checkpoint, apart from the upswing of a cycle. If it has freed much
 * meanwhile, only what it holds beyond its earlier high counts: a batch that went from 10 MiB to 60
 * to 0 to 50 has not grown if it had reached 60 before.
 */
int64_t profile_growth(const struct profile_checkpoint *since, const struct profile_stack *stack);

#endif
