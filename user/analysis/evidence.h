/*
 * evidence: what the rules are given to judge one process by. For the loop's thread.
 *
 * Readings are frequent, and say whether memory grows. Ledgers may be minutes apart, and say which
 * part it is. "Memory" is anonymous, shared and swapped memory, so paging changes nothing.
 */
#ifndef ACCOUNTD_ANALYSIS_EVIDENCE_H
#define ACCOUNTD_ANALYSIS_EVIDENCE_H

#include "analysis/parts.h"
#include "model/process.h"

enum {
	MIN_HEAP_GROWTH_BYTES = MIB / 4,
	LARGE_BYTES = 16 * MIB,
	/* Rounding and the side table can make RSS grow this many times as fast as the balance. */
	PLAIN_RSS_PER_BALANCE = 3,
};

/* A rise that has lasted this long needs a smaller size: it is the leak that takes weeks. */
static const double LASTING_S = 600;

/* What is remembered of one image, beyond the histories in struct process. */
struct dossier {
	struct series memory;
	struct series own_memory; /* private with --pid; on the host, the anonymous part of PSS */
	struct series private_less_rss;
	struct series threads; /* only once there is a ledger */
	double sharing_s;
	GArray *censuses;
	double first_s;
	double rss_sum, readings;
	figure peak_rss_bytes; /* as of peak_s, when it last rose by much */
	double peak_s;
};

void dossier_init(struct dossier *dossier, const struct process *process);
void dossier_clear(struct dossier *dossier);

/* Takes in a reading, and then a ledger. The second returns whether that is a new one. */
void dossier_note_reading(struct dossier *dossier, const struct process *process);
bool dossier_note_ledger(struct dossier *dossier, const struct process *process);

/* Whether there are enough readings to tell a trend. */
bool dossier_suffices(const struct dossier *dossier, const struct process *process);

/* The rules about events get only the first two members. */
struct evidence {
	const struct process *process;
	const struct dossier *dossier;

	const struct census *census; /* of process->ledger, or NULL */
	bool is_current;	     /* the census still describes the process */
	int64_t rss_bytes;	     /* less accountd's own */

	/* Growth that still goes on. Its bytes are 0 where there is none. */
	struct growth heap; /* of process->balance_history */
	struct growth memory;
	struct growth parts[PART_COUNT];

	int64_t moved_bytes;  /* memory has just moved by so much, too lately to tell a trend */
	bool is_falling;      /* and that was downwards */
	int64_t reused_bytes; /* of the heap's free space, which a cycle keeps using */
};

/* The dossier must suffice. */
struct evidence evidence_gather(const struct dossier *dossier, const struct process *process);

/* Whether so much memory is worth a finding although it does not grow. */
bool evidence_is_large(const struct evidence *evidence, figure bytes);

/* The bytes of a part if the census is current, and else 0. */
int64_t evidence_part_bytes(const struct evidence *evidence, enum part part);

/* Whether memory rose because the heap was built up once, and that has since been freed. */
bool evidence_heap_rose_and_fell(const struct evidence *evidence, double from_s);

/* Growth that goes on, by at least so many bytes and such a share of the figure. */
struct growth evidence_growth(const struct series *history, int64_t min_bytes, double min_share);

/* Growth by so many bytes that is also, for its length, a notable share of the figure. */
struct growth evidence_notable_growth(const struct series *history, int64_t min_bytes);

int64_t evidence_least_heap_growth(const struct process *process);

/* A finding of growth, for which no ceiling is in sight, and one of mere size. */
struct finding finding_of_growth(enum finding_cause cause, enum verdict_kind verdict, figure bytes,
				 struct growth growth);
struct finding finding_of_size(enum finding_cause cause, enum verdict_kind verdict, figure bytes);

#endif
