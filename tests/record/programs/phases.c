/* Each line of input names a phase, and each but "free" keeps 6 MiB from a function of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 96, BLOCK_BYTES = 64 << 10, MOST_BLOCKS = 8 * BLOCKS, DEPTH = 100 };

static void *blocks[MOST_BLOCKS];
static int count;

static void keep(void *block)
{
	if (!block || count == MOST_BLOCKS)
		abort();
	blocks[count++] = memset(block, 1, BLOCK_BYTES);
}

static __attribute__((noinline)) void load_orders(void)
{
	for (int i = 0; i < BLOCKS; i++)
		keep(malloc(BLOCK_BYTES));
}

static __attribute__((noinline)) void load_users(void)
{
	for (int i = 0; i < BLOCKS; i++)
		keep(malloc(BLOCK_BYTES));
}

/* NOLINTNEXTLINE(misc-no-recursion): the deep stack is the point */
static __attribute__((noinline)) void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	for (int i = 0; !depth && i < BLOCKS; i++)
		keep(malloc(BLOCK_BYTES));
}

int main(void)
{
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		if (strcmp(line, "orders\n") == 0)
			load_orders();
		if (strcmp(line, "users\n") == 0)
			load_users();
		if (strcmp(line, "deep\n") == 0)
			descend(DEPTH);
		while (strcmp(line, "free\n") == 0 && count)
			free(blocks[--count]);
	}
	return 0;
}
