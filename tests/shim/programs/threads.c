/* threads SCENARIO: thread-local storage, and the start and end of threads. */
#include <dlfcn.h>

#include "accountd.h"
#include "check.h"

static pthread_barrier_t barrier;
static pthread_key_t keys[80];
static bool stop;

/* libc keeps memory for the stacks that it caches, so a second run is the one that is judged. */
static void check_steady(void (*run)(void), int64_t kept_bytes)
{
	run();

	struct counts before = counts_now();

	run();
	check_equal(counts_now().bytes - before.bytes, kept_bytes);
	check_equal(counts_now().unknown_frees, before.unknown_frees);
	check_equal(counts_now().untracked, 0);
}

static void *keep_some(void *bytes)
{
	/* libc frees this text after every destructor has run. */
	if ((uintptr_t)bytes == 2)
		check(strerror(12345));
	return bytes ? malloc((uintptr_t)bytes) : NULL;
}

static void run_short_threads(void)
{
	for (uintptr_t i = 0; i < 1200; i++)
		pthread_join(start_thread(keep_some, (void *)(i % 3)), NULL);
}

static void short_threads(void)
{
	check_steady(run_short_threads, 1200);
	check(own_segment()->header.slots_used <= 3);
	check(counts_now().bytes - (int64_t)accountd_balance() < 64 << 10);
}

static void *hold_one(void *unused)
{
	void *block = malloc(1000);

	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	free(block);
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return unused;
}

static void more_than_slots(void)
{
	enum { THREADS = FORMAT_SLOTS + 100 };

	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		start_thread(hold_one, NULL);
	pthread_barrier_wait(&barrier);

	struct counts counts = counts_now();

	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	check_moved(&counts, -1000 * THREADS, 0, THREADS);
	check_equal(own_segment()->header.slots_used, FORMAT_SLOTS);
}

/* Sets itself again, so it runs in every round of destructors, before and after the shim's. */
static void destroy(void *block)
{
	free(block);
	pthread_setspecific(keys[COUNT_OF(keys) - 1], malloc(50));
}

static void *set_keys(void *unused)
{
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		pthread_setspecific(keys[i], malloc(10));
	return unused;
}

static void run_keyed_threads(void)
{
	for (int i = 0; i < 100; i++)
		pthread_join(start_thread(set_keys, NULL), NULL);
}

static void destructors(void)
{
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		pthread_key_create(&keys[i], i + 1 < COUNT_OF(keys) ? free : destroy);
	check_steady(run_keyed_threads, 100 * 50);
}

static void *churn(void *unused)
{
	for (size_t i = 0; !__atomic_load_n(&stop, __ATOMIC_RELAXED); i++)
		free(malloc(i % 5000));
	return unused;
}

static void *use_plugin(void *function)
{
	check_equal(((int (*)(void))function)(), 1);
	return NULL;
}

static void run_plugins(void)
{
	for (int i = 0; i < 50; i++) {
		void *plugin = dlopen("libtls.so", RTLD_NOW);

		check(plugin);
		pthread_join(start_thread(use_plugin, dlsym(plugin, "count_in_tls")), NULL);
		dlclose(plugin);
	}
}

static void run_plugins_beside_threads(void)
{
	pthread_t busy;

	stop = false;
	busy = start_thread(churn, NULL);
	run_plugins();
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	pthread_join(busy, NULL);
}

static void dynamic_tls(void)
{
	run_plugins_beside_threads();
	check_steady(run_plugins_beside_threads, 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "short-threads", short_threads },
		{ "more-than-slots", more_than_slots },
		{ "destructors", destructors },
		{ "dynamic-tls", dynamic_tls },
	};

	return run_scenario(scenarios, COUNT_OF(scenarios), argc > 1 ? argv[1] : NULL);
}
