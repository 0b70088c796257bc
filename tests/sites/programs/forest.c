/*
 * forest STACKS: allocates a block at each of so many different stacks. Each line on stdin then
 * adds another block at every stack, and "free" frees them all. It prints "ready" after each step.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEVELS = 20 };

static void **blocks; /* linked through their first words */
static volatile int turns;

static void descend(unsigned path, int level);

__attribute__((noinline)) static void left(unsigned path, int level)
{
	descend(path, level);
	turns--;
}

__attribute__((noinline)) static void right(unsigned path, int level)
{
	descend(path, level);
	turns++;
}

/* Each bit of the path picks one frame. */
__attribute__((always_inline)) static inline void descend(unsigned path, int level)
{
	static void (*const volatile branches[])(unsigned, int) = { left, right };

	if (level < LEVELS) {
		branches[path >> level & 1](path, level + 1);
		return;
	}

	void **block = malloc(32);

	*block = blocks;
	blocks = block;
}

static void free_all(void)
{
	while (blocks) {
		void **next = *blocks;

		free(blocks);
		blocks = next;
	}
}

int main(int argc, char **argv)
{
	unsigned stacks = argc == 2 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;
	char line[16] = "";

	do {
		if (strcmp(line, "free\n") == 0)
			free_all();
		else
			for (unsigned path = 0; path < stacks; path++)
				descend(path, 0);
		puts("ready");
		fflush(stdout);
	} while (fgets(line, sizeof(line), stdin));
	return 0;
}
