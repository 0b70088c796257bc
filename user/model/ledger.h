/* ledger: a process's RSS, split into rows that sum to it. Immutable once a process holds it. */
#ifndef ACCOUNTD_LEDGER_H
#define ACCOUNTD_LEDGER_H

#include <glib.h>

#include "model/figure.h"

/* How well the pages that blocks of one size pin are used. */
struct ledger_class {
	int64_t block_bytes; /* the largest size in the class */
	int64_t blocks;
	int64_t used_bytes;
	int64_t held_bytes;
};

/* One of the largest parts of other_anon_bytes. */
struct ledger_mapping {
	uint64_t start;
	int64_t resident_bytes;
	char name[64];
};

/* A sampled stack whose blocks hold mostly empty pages. */
struct ledger_pin {
	uint32_t stack_id; /* the segment's, as in struct site */
	int64_t live_bytes;
	int64_t pinned_bytes;
};

/* ledger_fields says what each figure means. */
struct ledger {
	double time_s;
	double cpu_s;	       /* what it cost the collector; 0 if not measured */
	const char *source;    /* static: "census" (requested sizes) or "heap" (rounded sizes) */
	const char *allocator; /* static: the name of a backend, or "other" */
	figure rss_bytes;

	figure live_bytes;
	figure slack_bytes;
	figure retained_bytes;
	figure other_anon_bytes;
	figure file_bytes;
	figure shmem_bytes;
	figure own_bytes;

	figure untouched_bytes;
	figure swapped_bytes;
	figure lazy_free_bytes;
	figure huge_page_bytes;
	figure rounding_bytes;
	figure pinned_bytes;
	figure stack_bytes;
	figure trimmable_bytes;

	GArray *classes;  /* struct ledger_class, by rising size */
	GArray *mappings; /* struct ledger_mapping, largest first */
	GArray *pins;	  /* struct ledger_pin, largest pinned_bytes first */
};

/* The first LEDGER_ROWS fields are the rows that sum to rss_bytes. */
enum { LEDGER_ROWS = 7 };
extern const struct figure_field ledger_fields[];

/* Every figure starts absent, and every list empty. */
struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);

/* The part of RSS that belongs to absent rows. */
figure ledger_unsplit_bytes(const struct ledger *ledger);

json_t *ledger_to_json(const struct ledger *ledger);

#endif
