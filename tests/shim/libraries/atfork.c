/* A pthread_atfork() that allocates while the shim starts. It resizes and frees them at exit. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static char *kept[2];

int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *owner)
{
	static __typeof__(__register_atfork) *real;

	if (!real) {
		real = dlsym(RTLD_NEXT, "__register_atfork");
		kept[0] = calloc(1, 32);
		kept[1] = realloc(strdup("first"), 64);
		free(malloc(10));
	}
	return real(prepare, parent, child, owner);
}

__attribute__((destructor)) static void finish(void)
{
	kept[1] = realloc(kept[1], 100000);
	if (strcmp(kept[1], "first") != 0 || kept[0][31])
		abort();
	free(kept[0]);
	free(kept[1]);
}
