/* runtime contents: turns tallies of blocks into what they are, by reading a sample of them. */
#ifndef ACCOUNTD_RUNTIMES_CONTENTS_H
#define ACCOUNTD_RUNTIMES_CONTENTS_H

#include "runtimes/backend.h"

/* As runtimes_read_contents(). `python` is a CPython of a known version, or NULL. */
GArray *contents_read(struct memory *memory, const struct block_tally *malloc_blocks,
		      const struct runtime_instance *python);

#endif
