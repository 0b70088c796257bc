/*
 * verdict_census: the past ledgers of one process, and which of their rows grew.
 *
 * They are a GArray of struct census, oldest first, or NULL while there is none.
 */
#ifndef ACCOUNTD_VERDICT_CENSUS_H
#define ACCOUNTD_VERDICT_CENSUS_H

#include "analysis/verdict_words.h"

/* A smaller rise of memory is no growth. */
enum { MIN_RSS_GROWTH_BYTES = 2 << 20 };

/* What the rules keep of one ledger. */
struct census {
	double time_s;
	int64_t rows[CAUSE_COUNT]; /* 0 where absent */
	int64_t unsplit_bytes;
	int64_t own_bytes;
};

/* What the program holds: neither files' pages nor our own. */
int64_t census_total(const struct census *census);

/* Returns false if the ledger is NULL, or no newer than the last. */
bool censuses_note(GArray **censuses, const struct ledger *ledger);
const struct census *censuses_last(const GArray *censuses); /* or NULL */

enum attribution { NOTHING_GROWS, ROW_GROWS, SOMETHING_GROWS };

/* Finds the row that took the most of a growth of memory, and how that row grew. */
enum attribution censuses_attribute(const GArray *censuses, struct growth memory, enum cause *cause,
				    struct growth *row);

/* By how much our own memory grew lately, which moves RSS but is nothing of the program's. */
int64_t censuses_own_growth_bytes(const GArray *censuses, double from_s);

#endif
