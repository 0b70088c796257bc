/* Another preloaded wrapper. It finds the next functions lazily, and builds calloc on malloc. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void *malloc(size_t size)
{
	static void *(*next)(size_t);

	if (!next)
		next = dlsym(RTLD_NEXT, "malloc");
	return next(size);
}

void free(void *ptr)
{
	static void (*next)(void *);

	if (!next)
		next = dlsym(RTLD_NEXT, "free");
	next(ptr);
}

/* The shim must not ask the time here. jemalloc does. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	if (getenv("NO_CLOCK"))
		abort();
	return ((__typeof__(clock_gettime) *)dlsym(RTLD_NEXT, "clock_gettime"))(clock_id, tp);
}

void *calloc(size_t nmemb, size_t size)
{
	void *block = malloc(nmemb * size);

	return block ? memset(block, 0, nmemb * size) : NULL;
}
