/*
 * engine own|FILE: fills a pool of buffers, takes 12 MiB outside it, and frees both.
 * It reports the pool through accountd.h, or in a file that it keeps current.
 * It holds that peak until it gets input.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "accountd.h"

enum { MIB = 1 << 20, BUFFERS = 100 };

static void *volatile buffers[BUFFERS], *volatile outside;
static struct accountd_pool *pool;
static int file = -1;

static void report(int reserved_mib, int change_mib)
{
	char text[32];

	if (file >= 0)
		pwrite(file, text, snprintf(text, sizeof(text), "%8dM\n", reserved_mib), 0);
	else if (change_mib > 0)
		accountd_pool_grow(pool, MIB);
	else
		accountd_pool_shrink(pool, MIB);
}

__attribute__((noinline)) static void fill_pool(void)
{
	for (int i = 0; i < BUFFERS; i++) {
		report(i + 1, 1);
		buffers[i] = malloc(MIB);
		usleep(3000);
	}
}

__attribute__((noinline)) static void empty_pool(void)
{
	for (int i = BUFFERS; i-- > 0;) {
		free(buffers[i]);
		report(i, -1);
	}
}

__attribute__((noinline)) static void parse_early(void)
{
	outside = malloc(6 * MIB);
	free(outside);
}

__attribute__((noinline)) static void sort_rows(void)
{
	outside = malloc(12 * MIB);
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "own") != 0)
		file = open(argv[1], O_WRONLY | O_CREAT, 0600);
	else
		pool = accountd_pool_open("buffers", 0);
	parse_early();
	fill_pool();
	sort_rows();
	getchar();
	free(outside);
	empty_pool();
	return 0;
}
