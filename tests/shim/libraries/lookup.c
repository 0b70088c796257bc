/* A dlsym that allocates, as libc's did before 2.34. Its blocks are resized and freed at exit. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static char *kept[2];

/* The real one goes by its caller's address, so this is built to end in a tail call. */
void *dlsym(void *handle, const char *name)
{
	static void *(*real)(void *, const char *);

	if (!real) {
		real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
		kept[0] = calloc(1, 32);
		kept[1] = realloc(strdup("first"), 64);
		free(malloc(10));
	}
	return real(handle, name);
}

__attribute__((destructor)) static void finish(void)
{
	kept[1] = realloc(kept[1], 100000);
	if (strcmp(kept[1], "first") != 0 || kept[0][31])
		abort();
	free(kept[0]);
	free(kept[1]);
}
