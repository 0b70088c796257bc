/* unloading LIBRARY: a thread calls the library's work(), unloads it, and ends. */
#include <dlfcn.h>

#include "check.h"

static void *use(void *path)
{
	void *library = dlopen(path, RTLD_NOW);

	check(library);
	((void (*)(void))dlsym(library, "work"))();
	check_equal(dlclose(library), 0);
	return NULL;
}

int main(int argc, char **argv)
{
	check_equal(argc, 2);
	pthread_join(start_thread(use, argv[1]), NULL);
	return puts("ok") < 0;
}
