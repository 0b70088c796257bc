/*
 * ledger_builder: the one way to make a ledger, for the census and the heap walk. For a job.
 *
 * The caller claims the addresses that it can explain, and adds their resident bytes to the rows of
 * builder->ledger. ledger_builder_finish() counts the rest: the shim's own memory, the anonymous
 * memory that nobody claimed, which it names as regions, and the kernel's totals for files and
 * shared memory.
 *
 *   mappings   |------ [heap] ------|    |------------ anonymous ------------|
 *   claims     |live|retained| live |    |  live  |              |  own  |
 *   finish                                        |  other_anon  |       |...|
 *
 * RSS is the sum of the rows. No row is a remainder, so memory that appears or goes while the
 * ledger is being made cannot land in the wrong one.
 */
#ifndef ACCOUNTD_TARGET_LEDGER_BUILDER_H
#define ACCOUNTD_TARGET_LEDGER_BUILDER_H

#include "model/ledger.h"
#include "target/block_tally.h"
#include "target/ranges.h"
#include "target/rollup.h"

struct ledger_builder {
	struct memory *memory; /* borrowed */
	struct ledger *ledger; /* its rows and their parts start at 0, but for rounding_bytes */
	GArray *claims;	       /* struct address_range */
	GArray *own;	       /* likewise */
	GArray *blocks;	       /* likewise: the large live blocks */
	GArray *stacks;	       /* likewise; NULL until they are asked for */
	GArray *named;	       /* the regions that callers added */
	GArray *managed; /* struct address_range, joined: those of runtimes, where no block lies */
	struct address_range largest_block;
	struct block_tally *tally; /* borrowed; if it is set, a heap walk adds its live blocks */
	/* Set it if the ledger will not be finished, so that a walk can leave out its details. */
	bool is_for_totals;
	/* Set it if the allocator's free pages cannot be told from memory outside the heap. */
	bool heap_is_opaque;
	/* Set it besides if the live blocks in the region LEDGER_ALLOCATOR_HEAP are all claimed. */
	bool infers_retained;
};

/* The source is static. Clear the builder in the end, whether or not it was finished. */
void ledger_builder_init(struct ledger_builder *builder, struct memory *memory, const char *source);
void ledger_builder_clear(struct ledger_builder *builder);

/* Claims addresses, in any order. Returns their resident bytes, for the caller to add to rows. */
int64_t ledger_builder_claim(struct ledger_builder *builder, uint64_t start, uint64_t end);

/* Smaller blocks need not be noted. */
enum { LEDGER_LARGE_BLOCK_BYTES = 64 * 1024 };

/* Notes a live block, which its caller counts in the rows as any other. */
void ledger_builder_note_block(struct ledger_builder *builder, uint64_t start, uint64_t end);

/*
 * Names a part of other anonymous memory, such as a runtime's heap, and takes over the ranges
 * (struct address_range). Give the region its count, use and limit. It gets the bytes of those
 * ranges that no claim, stack or earlier region has.
 */
void ledger_builder_add_region(struct ledger_builder *builder, struct ledger_region region,
			       GArray *ranges);

/* A struct address_range for each thread's stack, in order. Borrowed. */
const GArray *ledger_builder_stacks(struct ledger_builder *builder);

/* A range_visitor for the addresses that the shim mapped for itself. They may overlap. */
void ledger_builder_note_own(void *builder, uint64_t start, uint64_t end);

/* Adds resident bytes to other_anon_bytes, and lists them by name if they are among the largest. */
void ledger_builder_add_other(struct ledger_builder *builder, const char *name, uint64_t start,
			      int64_t bytes);

/* Hands the ledger over. It is sound only if memory_check() still returns 0 afterwards. */
struct ledger *ledger_builder_finish(struct ledger_builder *builder, const struct rollup *rollup);

#endif
