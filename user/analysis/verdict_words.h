/* verdict_words: puts each finding of the verdict's rules into a sentence, with its remedy. */
#ifndef ACCOUNTD_VERDICT_WORDS_H
#define ACCOUNTD_VERDICT_WORDS_H

#include "model/growth.h"
#include "model/process.h"

/* Less history than this gives no verdict. */
#define VERDICT_MIN_SPAN_S 2.0

/* The rows of the ledger, as the rules group them. */
enum cause {
	CAUSE_HEAP,	/* live, and rounding */
	CAUSE_PINNED,	/* the rest of slack */
	CAUSE_RETAINED, /* retained */
	CAUSE_MAPPED,	/* other anonymous */
	CAUSE_SHARED,	/* shared */
	CAUSE_COUNT,
};

/* From readings. The figure that grew is the balance, or else allocator_bytes. */
struct verdict verdict_of_balance(const struct process *process, struct growth growth);

/* From the ledger, which the process must have: a row that grows, and one that is large. */
struct verdict verdict_of_growing(const struct process *process, enum cause cause,
				  struct growth growth);
struct verdict verdict_of_large(const struct process *process, enum cause cause, int64_t bytes);

struct verdict verdict_of_steady(const struct process *process);
struct verdict verdict_of_cycling(int64_t reused_bytes);
struct verdict verdict_of_creep(const char *what, struct growth growth);

/* Too little evidence: all of it is recent, or memory has just moved by this much. */
struct verdict verdict_of_youth(void);
struct verdict verdict_of_movement(int64_t bytes);

/* No ledger says what grows, or what a large part of RSS is. */
struct verdict verdict_of_unexplained_growth(const struct process *process, struct growth growth);
struct verdict verdict_of_unexplained_size(const struct process *process, int64_t bytes);

#endif
