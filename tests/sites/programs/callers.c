/* callers SCENE [ARGUMENT]: allocates from known places. The tests find each by its comment. */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLACE __attribute__((noinline)) static void

enum { KIB = 1024, MIB = KIB * KIB };

static void *volatile sink;

PLACE xmalloc(size_t bytes)
{
	sink = malloc(bytes);
}

static inline __attribute__((always_inline)) void make_header(void)
{
	xmalloc(3000); /* header */
}

PLACE parse_request(void)
{
	make_header();			  /* request */
	sink = strdup("sixteen bytes.."); /* copy */
}

PLACE small_blocks(long count)
{
	for (long i = 0; i < count; i++)
		sink = malloc(100);
}

PLACE large_blocks(long count)
{
	for (long i = 0; i < count; i++)
		sink = malloc(64 * KIB);
}

PLACE temporaries(void)
{
	for (int i = 0; i < 1000; i++)
		free(malloc(MIB));
}

PLACE giant(void)
{
	free(malloc((size_t)1024 * MIB));
}

PLACE hopeless(void)
{
	sink = malloc(SIZE_MAX / 4);
}

/* Each number reaches malloc by a stack of its own. */
PLACE branch(unsigned number) /* NOLINT(misc-no-recursion) */
{
	if (number <= 1)
		sink = malloc(64);
	else if (number & 1)
		branch(number >> 1);
	else
		branch(number / 2), sink = NULL;
}

static void await_line(void)
{
	char byte;

	if (write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) < 0)
		exit(1);
}

static void call_plugin(const char *path)
{
	void *plugin = dlopen(path, RTLD_NOW);

	if (!plugin)
		exit(1);
	((void (*)(void))dlsym(plugin, "plugin_start"))();
	await_line();
}

int main(int argc, char **argv)
{
	const char *scene = argv[1], *argument = argc > 2 ? argv[2] : "0";
	long count = strtol(argument, NULL, 10);

	if (strcmp(scene, "request") == 0 || strcmp(scene, "killed") == 0)
		parse_request(); /* main */
	if (strcmp(scene, "killed") == 0)
		raise(SIGKILL);
	if (strcmp(scene, "mix") == 0) {
		small_blocks(count);
		large_blocks(100);
		temporaries();
	}
	if (strcmp(scene, "notable") == 0) {
		giant();
		hopeless();
	}
	for (long i = 0; strcmp(scene, "branches") == 0 && i < count; i++)
		branch(count + i);
	for (long i = 0; strcmp(scene, "steps") == 0 && i < count; i++) {
		large_blocks(10);
		await_line();
	}
	if (strcmp(scene, "plugin") == 0)
		call_plugin(argument);
	if (strcmp(scene, "growing") == 0) {
		large_blocks(100);
		await_line();
		for (long i = 0; i < count; i++) {
			small_blocks(1000);
			usleep(20000);
		}
	}
	return 0;
}
