/*
 * parts: a ledger regrouped by cause, the past ledgers of one process, and which parts grew.
 *
 * The past ones are a GArray of struct census, oldest first, or NULL while there is none.
 */
#ifndef ACCOUNTD_ANALYSIS_PARTS_H
#define ACCOUNTD_ANALYSIS_PARTS_H

#include "model/growth.h"
#include "model/ledger.h"

/* Less history than this gives no verdict. */
#define VERDICT_MIN_SPAN_S 2.0

/* A smaller rise of memory is no growth. */
enum { MIB = 1 << 20, MIN_GROWTH_BYTES = 2 * MIB };

/* They do not overlap, and sum to the program's anonymous, shared and swapped memory. */
enum part {
	PART_LIVE,     /* live blocks, with their rounding */
	PART_PINNED,   /* free space beside live blocks */
	PART_RETAINED, /* free pages that the allocator keeps */
	PART_CACHED,   /* freed blocks that threads keep */
	PART_HUGE,     /* never written, but resident within huge pages */
	PART_LAZY,     /* given back with MADV_FREE */
	PART_STACKS,
	PART_RUNTIME,
	PART_MAPPED, /* any other anonymous memory that is known to lie outside the heap */
	PART_SHARED,
	PART_SWAPPED,
	PART_UNSPLIT, /* may be a heap or not */
	PART_COUNT,
};

/* What the rules keep of one ledger. */
struct census {
	double time_s;
	int64_t parts[PART_COUNT];
	int64_t own_bytes;
	int64_t untouched_bytes; /* of live blocks, less what is in swap */
	int64_t heap_swapped_bytes;
	int64_t largest_block_bytes, largest_block_resident_bytes;
};

int64_t census_total(const struct census *census);

/* Returns false if the ledger is NULL, or no newer than the last. */
bool censuses_note(GArray **censuses, const struct ledger *ledger);
const struct census *censuses_last(const GArray *censuses); /* or NULL */

/* The last one from that time or before, or else the first. There must be one. */
const struct census *censuses_at(const GArray *censuses, double time_s);

/* The growth that the censuses show of one part. It takes four of them. */
struct growth censuses_growth(const GArray *censuses, enum part part);

/*
 * Finds the part that took the most of a growth of memory, and how it grew, for which two censuses
 * will do. That is PART_UNSPLIT if they cannot tell. Its growth is none if a census between the two
 * shows that it has stopped. Returns false if what grew is accountd's own.
 */
bool censuses_attribute(const GArray *censuses, struct growth memory, enum part *part,
			struct growth *growth);

/* By how much our own memory grew lately, which moves RSS but is nothing of the program's. */
int64_t censuses_own_growth_bytes(const GArray *censuses, double from_s);

#endif
