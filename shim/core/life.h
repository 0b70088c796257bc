/*
 * life: starts the shim, and starts it again in a forked child.
 *
 * Nothing may touch the page or a slot until life_ready() has said so.
 */
#ifndef ACCOUNTD_LIFE_H
#define ACCOUNTD_LIFE_H

#include "core/compiler.h"
#include "table/layout.h"

/* Fixed once the shim has started. */
struct life_settings {
	uint64_t sample_bytes;
	uint64_t min_size_bytes;
	uint64_t giant_bytes;
	uintptr_t next_malloc;
	enum layout_form form; /* for the blocks of next_malloc */
	uint32_t flags;	       /* enum format_flag */
};

extern INTERNAL struct life_settings settings;

/* Points to the page's id, which reads as 0 before the start and after a fork. */
extern INTERNAL uint64_t *life_owner;

/*
 * The preloaded and the linked shim each define these two. The first may change the settings, or
 * return false to keep the shim off.
 */
bool life_before_start(void);
void life_after_start(void);

bool life_wake(void);

/* The value of a variable, also before libc has set `environ`; NULL if it is not set. */
const char *life_getenv(const char *name);

/* False while the shim is starting, and for good if it could not. It leaves errno alone. */
static inline bool life_ready(void)
{
	return likely(load_acquire(load_acquire(&life_owner))) || life_wake();
}

#endif
