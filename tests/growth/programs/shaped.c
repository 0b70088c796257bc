/*
 * shaped SHAPE leak|bounded SECONDS: makes its heap follow the shape.
 * shaped cache: fills a cache, says so, and then replaces its oldest entries until it is killed.
 */
#include <malloc.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "growth/shapes.h"

enum { BLOCK_BYTES = 32768, MAX_BLOCKS = 8192, CACHE_BLOCKS = 2048 };

static void *blocks[MAX_BLOCKS];

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void run_cache(void)
{
	for (size_t i = 0;; i++) {
		free(blocks[i % CACHE_BLOCKS]);
		blocks[i % CACHE_BLOCKS] = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
		if (i == CACHE_BLOCKS) {
			puts("full");
			fflush(stdout);
		}
		if (i >= CACHE_BLOCKS)
			usleep(10000);
	}
}

int main(int argc, char **argv)
{
	if (argc == 2)
		run_cache();
	if (argc != 4)
		return 2;

	double start_s = now_s(), length_s = strtod(argv[3], NULL), part;
	unsigned seed = 1;
	size_t count = 0;

	/* With no trimming a tooth is freed at once, even on a busy machine. */
	mallopt(M_TRIM_THRESHOLD, 1 << 30);
	while ((part = (now_s() - start_s) / length_s) < 1) {
		size_t wanted = (size_t)(shape_bytes(shape_named(argv[1]), !strcmp(argv[2], "leak"),
						     part, &seed) /
					 BLOCK_BYTES);

		while (count < wanted)
			blocks[count++] = malloc(BLOCK_BYTES);
		while (count > wanted)
			free(blocks[--count]);
		usleep(10000);
	}
	return 0;
}
