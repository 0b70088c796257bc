/* growing SIZE BEHAVIOUR...: what a run of that size holds at its end. It logs the size to "runs".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "accountd.h"

#define BEHAVIOUR __attribute__((noinline)) static void

static long size, earlier_runs;
static void *volatile sink;

static inline __attribute__((always_inline)) void keep(long blocks, size_t bytes)
{
	for (long i = 0; i < blocks; i++)
		sink = malloc(bytes);
}

/* It differs widely between any two runs, and is the same for each test. */
static size_t chance_bytes(void)
{
	static const size_t kib[] = { 100, 900, 200, 600, 700, 150, 800, 300 };

	return kib[earlier_runs % 8] * 1024;
}

BEHAVIOUR leak(void)
{
	keep(size, 24);
}

BEHAVIOUR leak_a_byte(void)
{
	keep(size, 1);
}

/* A string that grows by a quarter at a time, and that the program frees before it exits. */
BEHAVIOUR leak_in_a_string(void)
{
	sink = NULL;
	for (long bytes = 16; bytes < 10 * size; bytes += bytes / 4)
		sink = realloc(sink, bytes);
	free(sink);
}

static inline __attribute__((always_inline)) void *map_page(void *at, int flags)
{
	return mmap(at, 100, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

BEHAVIOUR leak_mappings(void)
{
	for (long i = 0; i < size; i++)
		sink = map_page(NULL, 0);
}

BEHAVIOUR leak_few_mappings(void)
{
	for (long i = 0; i < size; i++) {
		sink = map_page(NULL, 0);
		if (i % 50)
			munmap(sink, 100);
	}
}

BEHAVIOUR cache_mappings(void)
{
	for (long i = 0; i < size && i < 3000; i++)
		sink = map_page(NULL, 0);
}

/* Each way of making a mapping that replaces another, or that is undone. */
BEHAVIOUR reuse_mappings(void)
{
	for (long i = 0; i < size; i++) {
		void *target = map_page(map_page(NULL, 0), MAP_FIXED);
		void *moved =
			mremap(map_page(NULL, 0), 100, 100, MREMAP_MAYMOVE | MREMAP_FIXED, target);

		munmap(mremap(moved, 100, 1 << 20, MREMAP_MAYMOVE), 1 << 20);
	}
}

BEHAVIOUR leak_empty_blocks(void)
{
	for (long i = 0; i < size; i++)
		sink = malloc(0); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
}

BEHAVIOUR map_the_input(void)
{
	sink = mmap(NULL, size * 4096, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

/* One worker holds much, and the others go on to the next behaviour. */
BEHAVIOUR fork_workers(void)
{
	for (int i = 0; i < 3; i++) {
		if (fork() != 0) {
			wait(NULL);
		} else if (i) {
			return;
		} else {
			keep(1, 4 << 20);
			break;
		}
	}
	exit(0);
}

BEHAVIOUR step(void)
{
	keep(size > 1500, 1 << 20);
}

BEHAVIOUR later_step(void)
{
	keep(size > 3000, 2 << 20);
}

BEHAVIOUR filling_cache(void)
{
	keep(size < 3000 ? size : 3000, 40);
}

BEHAVIOUR free_list(void)
{
	keep(size < 8000 ? size / 100 : 80, 200);
}

BEHAVIOUR logarithm(void)
{
	keep(64 - __builtin_clzl(size), 8192);
}

BEHAVIOUR noise(void)
{
	keep(1, chance_bytes());
}

BEHAVIOUR leak_in_noise(void)
{
	keep(1, chance_bytes() / 2 + size * 100);
}

/* The first run makes a file, and later ones load it. */
BEHAVIOUR warm_holds_more(void)
{
	keep(earlier_runs ? 100 : 0, 1000);
}

BEHAVIOUR cold_holds_more(void)
{
	keep(earlier_runs ? 0 : 100, 1000);
}

BEHAVIOUR refuses_more(void)
{
	if (size > 2000)
		exit(1);
}

/* Its stacks differ only far from the allocation. */
__attribute__((noinline)) static void descend(long depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		descend(depth - 1);
	else
		keep(1, size);
	sink = NULL;
}

BEHAVIOUR leak_at_many_depths(void)
{
	for (long depth = 4; depth < 54; depth++)
		descend(depth);
}

BEHAVIOUR leak_too_deep(void)
{
	descend(100);
}

BEHAVIOUR leak_by_marks(void)
{
	for (long i = 0; i < size; i++) {
		keep(1, 24);
		accountd_mark(NULL);
	}
}

BEHAVIOUR shut_down(void)
{
	keep(100, 10000);
}

static void log_run(void)
{
	FILE *log = fopen("runs", "a+");

	for (int c; (c = getc(log)) != EOF;)
		earlier_runs += c == '\n';
	fprintf(log, "%ld\n", size);
	fclose(log);
}

#define RUN_IF_NAMED(function) (strcmp(argv[i], #function) == 0 ? function() : (void)0)

int main(int argc, char **argv)
{
	size = strtol(argv[1], NULL, 10);
	log_run();
	for (int i = 2; i < argc; i++) {
		RUN_IF_NAMED(leak);
		RUN_IF_NAMED(leak_a_byte);
		RUN_IF_NAMED(leak_in_a_string);
		RUN_IF_NAMED(leak_mappings);
		RUN_IF_NAMED(leak_few_mappings);
		RUN_IF_NAMED(cache_mappings);
		RUN_IF_NAMED(reuse_mappings);
		RUN_IF_NAMED(leak_empty_blocks);
		RUN_IF_NAMED(map_the_input);
		RUN_IF_NAMED(fork_workers);
		RUN_IF_NAMED(step);
		RUN_IF_NAMED(later_step);
		RUN_IF_NAMED(filling_cache);
		RUN_IF_NAMED(free_list);
		RUN_IF_NAMED(logarithm);
		RUN_IF_NAMED(noise);
		RUN_IF_NAMED(leak_in_noise);
		RUN_IF_NAMED(warm_holds_more);
		RUN_IF_NAMED(cold_holds_more);
		RUN_IF_NAMED(refuses_more);
		RUN_IF_NAMED(leak_at_many_depths);
		RUN_IF_NAMED(leak_too_deep);
		RUN_IF_NAMED(leak_by_marks);
		RUN_IF_NAMED(shut_down);
	}
	return 0;
}
