/*
 * tally: what a process held at its end that adds nothing to its balance. Only --scale judges it.
 * For the loop's thread.
 */
#ifndef ACCOUNTD_GATE_TALLY_H
#define ACCOUNTD_GATE_TALLY_H

#include "gate/inventory.h"
#include "model/process.h"

enum tally_kind {
	TALLY_MAPPINGS,	    /* made by mmap() */
	TALLY_EMPTY_BLOCKS, /* made by malloc(0) */
	TALLY_KINDS,
};

/* The least that an empty block takes from an allocator. */
enum { TALLY_EMPTY_BLOCK_BYTES = 8 };

struct tally_holder {
	struct profile_stack stack; /* its id, kind, live_bytes and live_blocks */
	int rule;		    /* the suppression that matches it, or SUPPRESSION_NONE */
};

struct tally {
	int64_t bytes;	 /* for empty blocks, TALLY_EMPTY_BLOCK_BYTES each that is not suppressed */
	int64_t count;	 /* in the holders */
	GArray *holders; /* struct tally_holder, the most blocks first; NULL if none was taken */
	bool is_partial; /* the holders lack what was mapped before the shim's ring last wrapped */
};

/* From the closing inventory. A kind that cannot be judged for this process is left all zero. */
void tally_take(struct tally tallies[TALLY_KINDS], const struct inventory *inventory,
		const struct process *process);
void tally_clear(struct tally tallies[TALLY_KINDS]);

#endif
