/*
 * jemalloc: `ld --wrap` wrappers that count a static jemalloc, whose names preloading cannot reach.
 *
 * Compile it with -DACCOUNTD_WRAP_PREFIX=je_, or whatever the prefix is. With -DACCOUNTD_LINKED it
 * reports to libaccountd.a, and without to a preloaded shim if there is one. Each wrapper makes the
 * one call that it stands for, and leaves the result and errno as jemalloc set them.
 */
#include <stdatomic.h>
#include <stdint.h>

#include "accountd.h"

#ifndef ACCOUNTD_WRAP_PREFIX
#error "give jemalloc's prefix, such as -DACCOUNTD_WRAP_PREFIX=je_"
#endif

#define JOIN_TOKENS(kind, prefix, name) kind##prefix##name
#define JOIN(kind, prefix, name) JOIN_TOKENS(kind, prefix, name)
#define QUOTE_TOKENS(text) #text
#define QUOTE(text) QUOTE_TOKENS(text)

#define PREFIX_TEXT QUOTE(ACCOUNTD_WRAP_PREFIX)
#define REAL(name) JOIN(__real_, ACCOUNTD_WRAP_PREFIX, name)
#define WRAP(name) JOIN(__wrap_, ACCOUNTD_WRAP_PREFIX, name)

/* libc's own calls to an unprefixed malloc would pass the wrappers by, and spoil the balance. */
_Static_assert(sizeof(PREFIX_TEXT) > 1, "a jemalloc with no prefix cannot be wrapped: link it as "
					"a shared library, and preload the shim");

/* Declares the real function and its wrapper. An optional one is missing from some jemallocs. */
#define ENTRY(result, name, ...)                                                                   \
	result REAL(name)(__VA_ARGS__);                                                            \
	result WRAP(name)(__VA_ARGS__)
#define OPTIONAL_ENTRY __attribute__((weak)) ENTRY

ENTRY(void *, malloc, size_t bytes);
ENTRY(void *, calloc, size_t count, size_t bytes);
ENTRY(void *, realloc, void *block, size_t bytes);
ENTRY(void, free, void *block);
ENTRY(int, posix_memalign, void **block, size_t alignment, size_t bytes);
ENTRY(void *, aligned_alloc, size_t alignment, size_t bytes);
ENTRY(void *, mallocx, size_t bytes, int flags);
ENTRY(void *, rallocx, void *block, size_t bytes, int flags);
ENTRY(size_t, xallocx, void *block, size_t bytes, size_t extra_bytes, int flags);
ENTRY(void, dallocx, void *block, int flags);
ENTRY(void, sdallocx, void *block, size_t bytes, int flags);
OPTIONAL_ENTRY(void *, memalign, size_t alignment, size_t bytes);
OPTIONAL_ENTRY(void *, valloc, size_t bytes);
OPTIONAL_ENTRY(void *, pvalloc, size_t bytes);
OPTIONAL_ENTRY(void, free_sized, void *block, size_t bytes);
OPTIONAL_ENTRY(void, free_aligned_sized, void *block, size_t alignment, size_t bytes);

#define USABLE_SIZE JOIN(, ACCOUNTD_WRAP_PREFIX, malloc_usable_size)

__attribute__((weak)) size_t USABLE_SIZE(void *block);

/* Opened at the first call, which may come before any constructor. */
static unsigned share(void)
{
	static atomic_uint known;
	/* Relaxed: one name always gives one number, and nothing else is published through it. */
	unsigned number = atomic_load_explicit(&known, memory_order_relaxed);

	if (number)
		return number;
	number = accountd_share_open("jemalloc " PREFIX_TEXT);
	/* The fallback is not kept: it is also the answer until accountd.h has found the shim. */
	if (number != ACCOUNTD_SHARE_NOTED) {
		accountd_share_measure(number, USABLE_SIZE);
		atomic_store_explicit(&known, number, memory_order_relaxed);
	}
	return number;
}

/* It shows in stacks, where its prefix tells the collector to look further for the call site. */
static void *accountd_wrap_allocated(void *block, size_t bytes)
{
	accountd_share_alloc(share(), block, bytes);
	return block;
}

/* Before the real free, after which another thread may be given the address. */
static void freeing(void *block)
{
	accountd_share_free(share(), block);
	accountd_note_call();
}

void *WRAP(malloc)(size_t bytes)
{
	accountd_note_call();
	return accountd_wrap_allocated(REAL(malloc)(bytes), bytes);
}

void *WRAP(calloc)(size_t count, size_t bytes)
{
	size_t total_bytes;

	if (__builtin_mul_overflow(count, bytes, &total_bytes))
		total_bytes = SIZE_MAX;
	accountd_note_call();
	return accountd_wrap_allocated(REAL(calloc)(count, bytes), total_bytes);
}

int WRAP(posix_memalign)(void **block, size_t alignment, size_t bytes)
{
	int error;

	accountd_note_call();
	error = REAL(posix_memalign)(block, alignment, bytes);
	accountd_wrap_allocated(error ? NULL : *block, bytes);
	return error;
}

void *WRAP(aligned_alloc)(size_t alignment, size_t bytes)
{
	accountd_note_call();
	return accountd_wrap_allocated(REAL(aligned_alloc)(alignment, bytes), bytes);
}

void *WRAP(memalign)(size_t alignment, size_t bytes)
{
	accountd_note_call();
	return accountd_wrap_allocated(REAL(memalign)(alignment, bytes), bytes);
}

void *WRAP(valloc)(size_t bytes)
{
	accountd_note_call();
	return accountd_wrap_allocated(REAL(valloc)(bytes), bytes);
}

void *WRAP(pvalloc)(size_t bytes)
{
	accountd_note_call();
	return accountd_wrap_allocated(REAL(pvalloc)(bytes), bytes);
}

void *WRAP(mallocx)(size_t bytes, int flags)
{
	accountd_note_call();
	return accountd_wrap_allocated(REAL(mallocx)(bytes, flags), bytes);
}

void *WRAP(realloc)(void *block, size_t bytes)
{
	struct accountd_realloc state;

	/* The block goes either way; opt.zero_realloc decides whether an empty one comes back. */
	if (block && !bytes) {
		freeing(block);
		block = REAL(realloc)(block, 0);
		return block ? accountd_wrap_allocated(block, 0) : NULL;
	}
	accountd_realloc_begin(&state, share(), block);
	accountd_note_call();
	block = REAL(realloc)(block, bytes);
	accountd_realloc_end(&state, block, bytes);
	return block;
}

void *WRAP(rallocx)(void *block, size_t bytes, int flags)
{
	struct accountd_realloc state;

	accountd_realloc_begin(&state, share(), block);
	accountd_note_call();
	block = REAL(rallocx)(block, bytes, flags);
	accountd_realloc_end(&state, block, bytes);
	return block;
}

/* It asks for a range of sizes. What it got of that range is what the program requested. */
size_t WRAP(xallocx)(void *block, size_t bytes, size_t extra_bytes, int flags)
{
	struct accountd_realloc state;
	size_t usable_bytes;

	accountd_realloc_begin(&state, share(), block);
	accountd_note_call();
	usable_bytes = REAL(xallocx)(block, bytes, extra_bytes, flags);
	if (usable_bytes < bytes)
		accountd_realloc_end(&state, NULL, 0);
	else if (usable_bytes - bytes < extra_bytes)
		accountd_realloc_end(&state, block, usable_bytes);
	else
		accountd_realloc_end(&state, block, bytes + extra_bytes);
	return usable_bytes;
}

void WRAP(free)(void *block)
{
	freeing(block);
	REAL(free)(block);
}

void WRAP(free_sized)(void *block, size_t bytes)
{
	freeing(block);
	REAL(free_sized)(block, bytes);
}

void WRAP(free_aligned_sized)(void *block, size_t alignment, size_t bytes)
{
	freeing(block);
	REAL(free_aligned_sized)(block, alignment, bytes);
}

void WRAP(dallocx)(void *block, int flags)
{
	freeing(block);
	REAL(dallocx)(block, flags);
}

void WRAP(sdallocx)(void *block, size_t bytes, int flags)
{
	freeing(block);
	REAL(sdallocx)(block, bytes, flags);
}
