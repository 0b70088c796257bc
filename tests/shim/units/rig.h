/*
 * rig: the shim's entry points over a made-up allocator, in one program that a sanitizer can run.
 * The table's form comes from the variable FORM. Blocks are addresses only, with no memory behind.
 */
#ifndef TESTS_SHIM_RIG_H
#define TESTS_SHIM_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "preload/next.h"

/* The build renames the shim's entry points. */
void *shim_malloc(size_t bytes);
void *shim_realloc(void *block, size_t bytes);
void shim_free(void *block);

/* Called inside each call to the allocator, if set. */
extern __thread void (*rig_during_call)(void);

/* The allocator refuses more than this. */
#define RIG_MAX_BYTES ((size_t)1 << 20)

#endif
