/*
 * busy THREADS [LIBRARY]: allocates flat out, through calls that nest inside the allocator too,
 * until stdin closes. With a library, one pair in a hundred goes straight to its malloc and free.
 * Short threads come and go meanwhile.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *(*direct_malloc)(size_t);
static void (*direct_free)(void *);
static volatile size_t nothing;

__attribute__((noinline)) static void sneak_past_the_shim(void)
{
	direct_free(direct_malloc(32));
}

static void *allocate(void *rounds)
{
	for (size_t round = 1; round != (size_t)rounds; round++) {
		void *grown = realloc(realloc(NULL, 16), 16 + round % 3000);

		free(malloc(8 + round % 500));
		free(calloc(2, 24));
		free(memalign(8, 40));
		free(realloc(grown, nothing));
		if (direct_malloc && round % 20 == 0)
			sneak_past_the_shim();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 2) {
		void *library = dlopen(argv[2], RTLD_NOW | RTLD_NOLOAD);
		/* glibc's plain names lead through the shim. */
		bool is_glibc = strstr(argv[2], "libc.so");

		direct_free = dlsym(library, is_glibc ? "__libc_free" : "free");
		direct_malloc = dlsym(library, is_glibc ? "__libc_malloc" : "malloc");
	}
	for (long i = strtol(argv[1], NULL, 10); i > 0; i--)
		pthread_create(&thread, NULL, allocate, NULL);
	puts("ready");
	fflush(stdout);
	while (!poll(&(struct pollfd){ .events = POLLIN }, 1, 2)) {
		pthread_create(&thread, NULL, allocate, (void *)5);
		pthread_join(thread, NULL);
	}
	return 0;
}
