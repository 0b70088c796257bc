/* new_thread LIBRARY: loads it, and starts a thread whose first malloc needs a new arena. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *allocate(void *unused)
{
	(void)unused;
	return malloc(64 << 20);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	void *block = NULL;

	alarm(60);
	if (argc == 2 && dlopen(argv[1], RTLD_NOW) &&
	    !pthread_create(&thread, NULL, allocate, NULL))
		pthread_join(thread, &block);
	return !block;
}
