/* cpython: the blocks in pymalloc's arenas, and the types of objects, from 3.9 to 3.14. */
#ifndef ACCOUNTD_RUNTIMES_CPYTHON_CPYTHON_H
#define ACCOUNTD_RUNTIMES_CPYTHON_CPYTHON_H

#include "runtimes/backend.h"

/* 11 for 3.11; 0 for a version whose layout is not known. */
int cpython_minor_version(const struct runtime_instance *instance);

/* Adds every block that a pool has handed out so far, and discounts those that are free again. */
void cpython_tally_blocks(const struct runtime_instance *instance, struct block_tally *tally);

/* One thread uses a handle at a time. */
struct cpython_types *cpython_types_new(const struct runtime_instance *instance);
void cpython_types_free(struct cpython_types *types);

enum { CPYTHON_HEAD_WORDS = 6 };

/* The type of the live object in a block that begins so, or NULL. Clean; the handle owns it. */
const char *cpython_types_name(struct cpython_types *types,
			       const uint64_t words[CPYTHON_HEAD_WORDS]);

#endif
