/* forward: a preloaded wrapper that only passes each call on. No wrapper can cost less. */
#include <dlfcn.h>
#include <stdlib.h>

/* Each pointer starts at a function that looks the real ones up, so no later call tests it. */
static void *first_malloc(size_t bytes);
static void *first_calloc(size_t count, size_t bytes);
static void *first_realloc(void *block, size_t bytes);
static void first_free(void *block);

static void *(*next_malloc)(size_t) = first_malloc;
static void *(*next_calloc)(size_t, size_t) = first_calloc;
static void *(*next_realloc)(void *, size_t) = first_realloc;
static void (*next_free)(void *) = first_free;

/* All at once: a later dlsym() may call free(), to drop the message of one that failed. */
static void find_next(void)
{
	next_malloc = dlsym(RTLD_NEXT, "malloc");
	next_calloc = dlsym(RTLD_NEXT, "calloc");
	next_realloc = dlsym(RTLD_NEXT, "realloc");
	next_free = dlsym(RTLD_NEXT, "free");
}

static void *first_malloc(size_t bytes)
{
	find_next();
	return next_malloc(bytes);
}

static void *first_calloc(size_t count, size_t bytes)
{
	find_next();
	return next_calloc(count, bytes);
}

static void *first_realloc(void *block, size_t bytes)
{
	find_next();
	return next_realloc(block, bytes);
}

static void first_free(void *block)
{
	find_next();
	next_free(block);
}

void *malloc(size_t bytes)
{
	return next_malloc(bytes);
}

void *calloc(size_t count, size_t bytes)
{
	return next_calloc(count, bytes);
}

void *realloc(void *block, size_t bytes)
{
	return next_realloc(block, bytes);
}

void free(void *block)
{
	next_free(block);
}
