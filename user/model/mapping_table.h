/*
 * mapping_table: which call stack mapped each address of a process, and which created each thread.
 * It replays the calls that probes or the shim saw. Safe from any thread.
 *
 *   mmap(0x1000, 16 KiB) at stack 7    |7777|7777|7777|7777|
 *   munmap(0x2000, 4 KiB)              |7777|    |7777|7777|
 *   mmap(0x4000, 8 KiB) at stack 9     |7777|    |7777|9999|9999|
 */
#ifndef ACCOUNTD_MODEL_MAPPING_TABLE_H
#define ACCOUNTD_MODEL_MAPPING_TABLE_H

#include "model/sites.h"

enum { MAPPING_TABLE_MAX_RANGES = 1 << 18 };

/*
 * With no stack, the addresses were unmapped. With no bytes, a thread was created, and the address
 * lies in its stack: libc may have taken that from a cache, so no mmap says whose it is.
 */
struct mapping_call {
	uint32_t stack_id;
	uint64_t address;
	uint64_t bytes;
	double time_s; /* after a call that maps, and before one that unmaps */
};

struct mapped_range {
	uint64_t start, end; /* the same for a thread */
	uint32_t stack_id;
	double birth_s;

	/* As last measured. */
	enum mapped_as mapped_as;
	int64_t resident_bytes, swapped_bytes;
	bool is_gone; /* though no call was seen to unmap it */
};

struct mapping_table;

struct mapping_table *mapping_table_new(void);
void mapping_table_free(struct mapping_table *table);

void mapping_table_apply(struct mapping_table *table, struct mapping_call call);

/*
 * Says that calls were missed, and what share of all has been seen so far. The mappings of a stack
 * that unmaps most of what it maps are forgotten, or those that just missed their munmap would look
 * leaked.
 */
void mapping_table_note_gap(struct mapping_table *table, double seen_share);

void mapping_table_clear(struct mapping_table *table);

/* Sets the sentence that says why the table is incomplete or empty. */
G_GNUC_PRINTF(2, 3)
void mapping_table_set_caveat(struct mapping_table *table, const char *format, ...);
char *mapping_table_caveat(struct mapping_table *table); /* to g_free(); NULL if it has none */

double mapping_table_seen_share(struct mapping_table *table);
uint64_t mapping_table_calls(struct mapping_table *table); /* it rises with each change */

/* All the bytes that a stack has ever mapped. */
int64_t mapping_table_total(struct mapping_table *table, uint32_t stack_id);

/* A new array of struct mapped_range: the threads by address, and then the mappings by address. */
GArray *mapping_table_list(struct mapping_table *table);

/* Takes the measurements of such a list, for the ranges that have not changed since. */
void mapping_table_keep_measurements(struct mapping_table *table, const GArray *ranges);

#endif
