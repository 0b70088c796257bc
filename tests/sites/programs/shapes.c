/*
 * shapes SCENE [ARGUMENT...]: heaps whose call sites are easy to misread. At each pause it prints
 * "ready", and waits for a line or the end of its input.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PLACE __attribute__((noinline)) static void *

enum { KIB = 1024, MIB = KIB * KIB, BLOCKS = 64 };

static void *volatile sink;

static void await_line(void)
{
	char byte;

	if (write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) < 0)
		exit(1);
}

PLACE settings(void)
{
	return sink = malloc(2 * MIB);
}

PLACE batch_item(void)
{
	return sink = malloc(256 * KIB);
}

PLACE leaked_item(void)
{
	return sink = malloc(16 * KIB);
}

PLACE report(void)
{
	return sink = malloc(40 * MIB);
}

PLACE reserved(void)
{
	return sink = malloc(100 * MIB);
}

__attribute__((noinline)) static void run_batch(int count, int pauses)
{
	void *items[BLOCKS];

	for (int i = 0; i < count; i++)
		items[i] = batch_item();
	if (pauses)
		await_line();
	for (int i = 0; i < count; i++)
		free(items[i]);
}

/* After one full batch, the batches it pauses in get larger, but no larger than that. */
static void cycle(void)
{
	for (volatile int round = 0; round < 5; round++) {
		leaked_item();
		run_batch(round ? round * BLOCKS / 4 : BLOCKS, round);
	}
}

static void touch_later(void)
{
	char *block = reserved();

	memset(settings(), 1, 2 * MIB);
	await_line();
	memset(block, 1, 30 * MIB);
	await_line();
}

/* Each load is at another address, since the one before is taken. */
static void reload(const char *path)
{
	for (int i = 0; i < 34; i++) {
		void *plugin = dlopen(path, RTLD_NOW);
		void *start = plugin ? dlsym(plugin, "plugin_start") : NULL;
		Dl_info loaded;

		if (!start || !dladdr(start, &loaded))
			exit(1);
		((void (*)(void))start)();
		dlclose(plugin);
		sink = mmap(loaded.dli_fbase, 4 * KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			    0);
	}
}

int main(int argc, char **argv)
{
	const char *scene = argc > 1 ? argv[1] : "";

	if (strcmp(scene, "drain") == 0)
		run_batch(BLOCKS, 0);
	if (strcmp(scene, "spike") == 0) {
		settings();
		run_batch(4, 0);
		free(report());
	}
	if (strcmp(scene, "cycle") == 0)
		cycle();
	if (strcmp(scene, "touch") == 0)
		touch_later();
	if (strcmp(scene, "reload") == 0 && argc > 2)
		reload(argv[2]);
	return 0;
}
