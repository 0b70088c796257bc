/*
 * accountd.h: what a program may tell accountd, and ask of it. For C99 and C++.
 *
 * A program that includes this links and runs with no shim present; the calls then do nothing.
 * With -DACCOUNTD_LINKED they bind to libaccountd.a, which defers to a preloaded shim if there is
 * one. Every call is safe from any thread, never blocks or fails, and leaves errno alone.
 */
#ifndef ACCOUNTD_H
#define ACCOUNTD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef ACCOUNTD_LINKED
#define ACCOUNTD_CALL extern
#else
#define ACCOUNTD_CALL static inline
#endif

/* Requested bytes outstanding, to within 64 KiB a thread; in light mode an estimate. Never
 * negative. */
ACCOUNTD_CALL size_t accountd_balance(void);

/*
 * A pool is a named reservation, shown beside the balance. A limit of 0 is none. Growing past the
 * limit and shrinking below zero are reported, never enforced. Opening gives NULL when there is no
 * shim or no room, and every call accepts NULL.
 */
struct accountd_pool;

ACCOUNTD_CALL struct accountd_pool *accountd_pool_open(const char *name, size_t limit_bytes);
ACCOUNTD_CALL void accountd_pool_grow(struct accountd_pool *pool, size_t bytes);
ACCOUNTD_CALL void accountd_pool_shrink(struct accountd_pool *pool, size_t bytes);
ACCOUNTD_CALL void accountd_pool_close(struct accountd_pool *pool);

/* One iteration ended. The label may be NULL. */
ACCOUNTD_CALL void accountd_mark(const char *label);

/*
 * For an allocator that the shim cannot intercept: note a block after the real allocation, and
 * before the real free. A NULL block with a size records a failed allocation. A block that the
 * shim already saw come from malloc is counted once.
 */
ACCOUNTD_CALL void accountd_note_alloc(void *block, size_t bytes);
ACCOUNTD_CALL void accountd_note_free(void *block);

/*
 * The same, for an allocator whose share of the balance is shown under its own name. One name
 * always gives one share. The two calls above use ACCOUNTD_SHARE_NOTED, as does a name for which
 * there is no room. A block must be freed in the share that it was allocated in.
 */
enum { ACCOUNTD_SHARE_NOTED = 1 };

ACCOUNTD_CALL unsigned accountd_share_open(const char *name);
ACCOUNTD_CALL void accountd_share_alloc(unsigned share, void *block, size_t bytes);
ACCOUNTD_CALL void accountd_share_free(unsigned share, void *block);

/*
 * Gives the share's own malloc_usable_size(), which must stay loaded. Light mode calls it for the
 * blocks that it samples, which lets the collector narrow its estimate by reading the heap.
 */
ACCOUNTD_CALL void accountd_share_measure(unsigned share, size_t (*usable_size)(void *block));

/*
 * These go around the real realloc, on one thread. The block keeps its call site and age. Ending
 * with a NULL block says that the call failed and the old block stands.
 */
struct accountd_realloc {
	uint64_t opaque[8];
};

ACCOUNTD_CALL void accountd_realloc_begin(struct accountd_realloc *state, unsigned share,
					  void *block);
ACCOUNTD_CALL void accountd_realloc_end(struct accountd_realloc *state, void *block, size_t bytes);

/*
 * For the audit: call it once before each call to an allocator that the shim cannot intercept,
 * and never before one that goes through the process's malloc, which the shim counts itself.
 */
ACCOUNTD_CALL void accountd_note_call(void);

/* What a shim exports, as ACCOUNTD_API_SYMBOL. A change of layout takes a new symbol. */
#define ACCOUNTD_API_SYMBOL "accountd_api_v1"

struct accountd_api {
	size_t (*balance)(void);
	struct accountd_pool *(*pool_open)(const char *name, size_t limit_bytes);
	void (*pool_grow)(struct accountd_pool *pool, size_t bytes);
	void (*pool_shrink)(struct accountd_pool *pool, size_t bytes);
	void (*pool_close)(struct accountd_pool *pool);
	void (*mark)(const char *label);
	unsigned (*share_open)(const char *name);
	void (*share_alloc)(unsigned share, void *block, size_t bytes);
	void (*share_free)(unsigned share, void *block);
	void (*realloc_begin)(struct accountd_realloc *state, unsigned share, void *block);
	void (*realloc_end)(struct accountd_realloc *state, void *block, size_t bytes);
	void (*note_call)(void);
};

/*
 * What came with light mode. The sized calls and thread_open are for an adapter, such as the Rust
 * crate, whose frees all bring their sizes, and only if is_on(). Its share's balance is then exact.
 */
#define ACCOUNTD_LIGHT_API_SYMBOL "accountd_light_api_v1"

struct accountd_light_api {
	void (*share_measure)(unsigned share, size_t (*usable_size)(void *block));
	int (*is_on)(void);
	void (*sized_alloc)(unsigned share, void *block, size_t bytes);
	void (*sized_free)(unsigned share, void *block, size_t bytes);
	void (*sized_realloc_begin)(struct accountd_realloc *state, unsigned share, void *block,
				    size_t bytes);
	/* Valid while the thread lives. NULL for all but the first share that asks. */
	struct accountd_thread *(*thread_open)(unsigned share, const uint8_t **filter);
	/* In either mode, and valid while the thread lives. Adding 1 is accountd_note_call(). */
	uint64_t *(*thread_calls)(void);
	const struct accountd_api *api; /* the same shim's */
};

/*
 * With this an adapter counts most calls in its own code. *slot is NULL, or points to two signed
 * 64-bit budgets: for allocations, then for frees. If a size is below its budget, the adapter takes
 * it from that, and adds it, plus ACCOUNTD_FLOW_CALL, to the 64-bit flow at *slot +
 * ACCOUNTD_IN_FLOW or ACCOUNTD_OUT_FLOW. A free also needs a 0 in the filter. Else it calls
 * sized_alloc or sized_free.
 */
struct accountd_thread {
	uint64_t calls; /* adding 1 is accountd_note_call() */
	uint64_t opaque;
	char *const *slot;
};

enum {
	ACCOUNTD_IN_FLOW = 0x20420,
	ACCOUNTD_OUT_FLOW = 0x20430,
	ACCOUNTD_FLOW_CALL = 1 << 30,
	/* A block's byte is filter[(address >> ACCOUNTD_FILTER_SHIFT) % ACCOUNTD_FILTER_BYTES]. */
	ACCOUNTD_FILTER_SHIFT = 12,
	ACCOUNTD_FILTER_BYTES = 1 << 22
};

#ifdef ACCOUNTD_LINKED
/* That of the shim that the other calls go to; NULL if it is from before light mode. */
const struct accountd_light_api *accountd_light_api(void);
#endif

#ifdef __cplusplus
}
#endif

#ifndef ACCOUNTD_LINKED

#include <dlfcn.h>
#include <errno.h>

/* Null unless a shim is loaded. It is looked up once for each file, as the program starts. */
static const struct accountd_api *accountd_found;
static const struct accountd_light_api *accountd_light_found;

/* A weak symbol would stay null under -fno-pie or --as-needed. */
__attribute__((constructor(101))) static void accountd_find(void)
{
	int saved = errno;

	accountd_light_found =
		(const struct accountd_light_api *)dlsym(NULL, ACCOUNTD_LIGHT_API_SYMBOL);
	accountd_found = (const struct accountd_api *)dlsym(NULL, ACCOUNTD_API_SYMBOL);
	/* A success clears the error, and frees its message. */
	if (!accountd_found)
		(void)dlsym(NULL, "malloc");
	errno = saved;
}

static inline size_t accountd_balance(void)
{
	return accountd_found ? accountd_found->balance() : 0;
}

static inline struct accountd_pool *accountd_pool_open(const char *name, size_t limit_bytes)
{
	return accountd_found ? accountd_found->pool_open(name, limit_bytes) : NULL;
}

static inline void accountd_pool_grow(struct accountd_pool *pool, size_t bytes)
{
	if (accountd_found)
		accountd_found->pool_grow(pool, bytes);
}

static inline void accountd_pool_shrink(struct accountd_pool *pool, size_t bytes)
{
	if (accountd_found)
		accountd_found->pool_shrink(pool, bytes);
}

static inline void accountd_pool_close(struct accountd_pool *pool)
{
	if (accountd_found)
		accountd_found->pool_close(pool);
}

static inline void accountd_mark(const char *label)
{
	if (accountd_found)
		accountd_found->mark(label);
}

static inline unsigned accountd_share_open(const char *name)
{
	return accountd_found ? accountd_found->share_open(name) : (unsigned)ACCOUNTD_SHARE_NOTED;
}

static inline void accountd_share_alloc(unsigned share, void *block, size_t bytes)
{
	if (accountd_found)
		accountd_found->share_alloc(share, block, bytes);
}

static inline void accountd_share_free(unsigned share, void *block)
{
	if (accountd_found)
		accountd_found->share_free(share, block);
}

static inline void accountd_share_measure(unsigned share, size_t (*usable_size)(void *block))
{
	if (accountd_light_found)
		accountd_light_found->share_measure(share, usable_size);
}

static inline void accountd_note_alloc(void *block, size_t bytes)
{
	accountd_share_alloc(ACCOUNTD_SHARE_NOTED, block, bytes);
}

static inline void accountd_note_free(void *block)
{
	accountd_share_free(ACCOUNTD_SHARE_NOTED, block);
}

static inline void accountd_realloc_begin(struct accountd_realloc *state, unsigned share,
					  void *block)
{
	if (accountd_found)
		accountd_found->realloc_begin(state, share, block);
}

static inline void accountd_realloc_end(struct accountd_realloc *state, void *block, size_t bytes)
{
	if (accountd_found)
		accountd_found->realloc_end(state, block, bytes);
}

static inline void accountd_note_call(void)
{
	if (accountd_found)
		accountd_found->note_call();
}

#endif /* !ACCOUNTD_LINKED */

#undef ACCOUNTD_CALL

#endif
