/*
 * linked: the functions of libaccountd.a. A process has one balance, so each goes to the first
 * shim in the process: a preloaded one if there is one, else this one.
 */
#include <dlfcn.h>
#include <errno.h>

#include "core/api.h"
#include "core/life.h"

static const struct accountd_api *chosen;
static const struct accountd_light_api *chosen_light; /* the same shim's, or NULL */

/* What is noted while the choice is made can only be dlsym()'s own doing, and is ignored. */
static bool choosing;

bool life_before_start(void)
{
	return true;
}

void life_after_start(void)
{
}

OUTLINED static const struct accountd_api *choose(void)
{
	int saved = errno;

	if (!change(&choosing, false, true))
		return NULL;

	const struct accountd_light_api *light = dlsym(RTLD_DEFAULT, ACCOUNTD_LIGHT_API_SYMBOL);
	const struct accountd_api *first = dlsym(RTLD_DEFAULT, ACCOUNTD_API_SYMBOL);

	/*
	 * A successful lookup clears the error. dlerror() would too, but takes the locale's lock,
	 * which the caller may hold.
	 */
	if (!first)
		(void)dlsym(RTLD_DEFAULT, "malloc");
	first = first ? first : &api_table;
	/* An older shim that comes first has no such table, and the lookup may have found this
	 * one's. */
	chosen_light = first == &api_table	   ? &api_light_table
		       : light == &api_light_table ? NULL
						   : light;
	store_release(&chosen, first);
	first->balance();
	errno = saved;
	return first;
}

static const struct accountd_api *shim(void)
{
	const struct accountd_api *api = load_acquire(&chosen);

	return likely(api) ? api : choose();
}

/* Before the program has threads, and also if it never calls. */
__attribute__((constructor(101))) static void start(void)
{
	shim();
}

EXPORT size_t accountd_balance(void)
{
	const struct accountd_api *api = shim();

	return api ? api->balance() : 0;
}

EXPORT struct accountd_pool *accountd_pool_open(const char *name, size_t limit_bytes)
{
	const struct accountd_api *api = shim();

	return api ? api->pool_open(name, limit_bytes) : NULL;
}

EXPORT void accountd_pool_grow(struct accountd_pool *pool, size_t bytes)
{
	if (pool)
		shim()->pool_grow(pool, bytes);
}

EXPORT void accountd_pool_shrink(struct accountd_pool *pool, size_t bytes)
{
	if (pool)
		shim()->pool_shrink(pool, bytes);
}

EXPORT void accountd_pool_close(struct accountd_pool *pool)
{
	if (pool)
		shim()->pool_close(pool);
}

EXPORT void accountd_mark(const char *label)
{
	const struct accountd_api *api = shim();

	if (api)
		api->mark(label);
}

EXPORT unsigned accountd_share_open(const char *name)
{
	const struct accountd_api *api = shim();

	return api ? api->share_open(name) : ACCOUNTD_SHARE_NOTED;
}

EXPORT void accountd_share_alloc(unsigned share, void *block, size_t bytes)
{
	const struct accountd_api *api = shim();

	if (api)
		api->share_alloc(share, block, bytes);
}

EXPORT void accountd_share_free(unsigned share, void *block)
{
	const struct accountd_api *api = shim();

	if (api)
		api->share_free(share, block);
}

EXPORT const struct accountd_light_api *accountd_light_api(void)
{
	return shim() ? chosen_light : NULL;
}

EXPORT void accountd_share_measure(unsigned share, size_t (*usable_size)(void *block))
{
	const struct accountd_light_api *api = accountd_light_api();

	if (api)
		api->share_measure(share, usable_size);
}

EXPORT void accountd_note_alloc(void *block, size_t bytes)
{
	accountd_share_alloc(ACCOUNTD_SHARE_NOTED, block, bytes);
}

EXPORT void accountd_note_free(void *block)
{
	accountd_share_free(ACCOUNTD_SHARE_NOTED, block);
}

EXPORT void accountd_realloc_begin(struct accountd_realloc *state, unsigned share, void *block)
{
	const struct accountd_api *api = shim();

	if (api)
		api->realloc_begin(state, share, block);
}

EXPORT void accountd_realloc_end(struct accountd_realloc *state, void *block, size_t bytes)
{
	const struct accountd_api *api = shim();

	if (api)
		api->realloc_end(state, block, bytes);
}

EXPORT void accountd_note_call(void)
{
	const struct accountd_api *api = shim();

	if (api)
		api->note_call();
}
