/*
 * statics: the words in the static data of a target's modules, where an allocator keeps its roots.
 * It needs no symbols, and visits only pages that the target has written.
 */
#ifndef ACCOUNTD_TARGET_STATICS_H
#define ACCOUNTD_TARGET_STATICS_H

#include "target/memory.h"

/* One writable segment of an executable or a library. */
struct statics {
	const char *path; /* raw; borrowed from the reader's maps */
	uint64_t header;  /* where the module begins; 0 if that is not known */
	uint64_t start;
	uint64_t file_end; /* of .data, rounded up to a page */
	uint64_t end;	   /* of .bss, and of any anonymous memory that the kernel joined to it */
};

/* An array of struct statics. */
GArray *statics_list(const struct memory *memory);

/* Like `end`, but without the joined memory, if the module's headers can be read. */
uint64_t statics_exact_end(struct memory *memory, const struct statics *statics);

/* Visits, in order, each word that is not zero. */
void statics_visit(struct memory *memory, uint64_t start, uint64_t end,
		   void (*visit)(void *context, uint64_t address, uint64_t word), void *context);

#endif
