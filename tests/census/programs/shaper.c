/*
 * shaper: gives its memory the shape that its arguments, and then its input, ask for. It answers
 * "done" after the arguments and after each line. A step is NAME or NAME=A[,B]; sizes are in MiB.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, PAGE = 4096, HUGE_PAGE = 2 * MIB };

/* Blocks are chained through their first word, so that the program keeps nothing else. */
static void **blocks;
static void *volatile kept; /* the latest of those that are never freed */

static void *touched(void *memory, size_t bytes)
{
	if (!memory || memory == MAP_FAILED)
		abort();
	return memset(memory, 1, bytes);
}

static void chain(void **block)
{
	*block = blocks;
	blocks = block;
}

static void fill(size_t mib, size_t block_bytes)
{
	for (size_t i = 0; i < mib * MIB / block_bytes; i++)
		chain(touched(malloc(block_bytes), block_bytes));
}

/* Blocks straight from jemalloc, past the shim. */
static void bypass(size_t mib, size_t block_bytes)
{
	void *(*allocate)(size_t) = dlsym(dlopen("libjemalloc.so.2", RTLD_NOW), "malloc");

	for (size_t i = 0; i < mib * MIB / block_bytes; i++)
		kept = touched(allocate(block_bytes), block_bytes);
}

static void empty(size_t unused, size_t unused_too)
{
	(void)unused, (void)unused_too;
	for (void **next; blocks; blocks = next) {
		next = *blocks;
		free(blocks);
	}
}

__attribute__((noinline)) static void *survivor(size_t bytes)
{
	return touched(malloc(bytes), bytes);
}

/* One block in sixteen survives, so each page keeps one. */
static void scatter(size_t mib, size_t block_bytes)
{
	for (size_t i = 0; i < mib * MIB / block_bytes; i++) {
		if (i % 16)
			chain(touched(malloc(block_bytes), block_bytes));
		else
			kept = survivor(block_bytes);
	}
}

/* A last block that stays, so that glibc cannot shrink the heap from its top. */
static void cap(size_t unused, size_t unused_too)
{
	(void)unused, (void)unused_too;
	kept = survivor(100000);
}

static void reserve(size_t mib, size_t alignment)
{
	kept = alignment ? aligned_alloc(alignment, mib * MIB) : malloc(mib * MIB);
	touched(kept, MIB);
}

static void *map_at(void *hint, size_t bytes, int sharing)
{
	return mmap(hint, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
}

static void map(size_t mib, size_t shared)
{
	touched(map_at(NULL, mib * MIB, shared ? MAP_SHARED : MAP_PRIVATE), mib * MIB);
}

/* Reading maps the kernel's zero page, which is not in RSS. */
static void zeros(size_t mib, size_t unused)
{
	volatile char *memory = map_at(NULL, mib * MIB, MAP_PRIVATE);

	(void)unused;
	for (size_t at = 0; at < mib * MIB; at += PAGE)
		(void)memory[at];
}

/* Maps over the addresses of a large block that was freed, or exits if they are still taken. */
static void reuse(size_t mib, size_t unused)
{
	void *block = touched(malloc(mib * MIB), mib * MIB);
	uintptr_t start = (uintptr_t)block / PAGE * PAGE;

	(void)unused;
	free(block);
	touched(map_at((void *)start, mib * MIB, MAP_PRIVATE | MAP_FIXED_NOREPLACE), mib * MIB);
}

/* Freed with MADV_FREE, so it stays resident until memory is short. */
static void lazy(size_t mib, size_t unused)
{
	(void)unused;
	madvise(touched(map_at(NULL, mib * MIB, MAP_PRIVATE), mib * MIB), mib * MIB, MADV_FREE);
}

/* A block with one byte touched in each huge page. */
static void huge(size_t mib, size_t unused)
{
	char *block = aligned_alloc(HUGE_PAGE, mib * MIB);

	(void)unused;
	madvise(block, mib * MIB, MADV_HUGEPAGE);
	for (size_t at = 0; at < mib * MIB; at += HUGE_PAGE)
		block[at] = 1;
	kept = block;
}

/* Each burst is larger than the last by so many KiB, and only its cap outlives it. */
static void burst(size_t step_kib, size_t unused)
{
	static size_t bytes;
	void *old_cap = kept;

	bytes += step_kib * 1024;
	for (size_t i = 0; i < bytes / 20000; i++)
		chain(touched(malloc(20000), 20000));
	cap(unused, unused);
	free(old_cap);
	empty(unused, unused);
}

/* Each time, the blocks are of another size, so jemalloc cannot use the holes left before. */
static void splinter(size_t mib, size_t unused)
{
	static size_t block_bytes = 128;

	scatter(mib, block_bytes);
	empty(unused, unused);
	block_bytes += 16;
}

/* glibc shrinks a block in place, and the next ones are too large for the hole. */
static void shrink(size_t count, size_t unused)
{
	static size_t block_bytes = 1200;
	void *fresh[count];

	(void)unused;
	for (size_t i = 0; i < count; i++)
		fresh[i] = survivor(block_bytes);
	for (size_t i = 0; i < count; i++)
		kept = realloc(fresh[i], 16);
	block_bytes += 4;
}

static void trim(size_t unused, size_t unused_too)
{
	int (*mallctl)(const char *, void *, size_t *, void *, size_t) =
		dlsym(RTLD_DEFAULT, "mallctl");

	(void)unused, (void)unused_too;
	if (mallctl)
		mallctl("arena.4096.purge", NULL, NULL, NULL, 0);
	else
		malloc_trim(0);
}

static pthread_barrier_t ready;

static void *work(void *mib)
{
	volatile char deep[2 * MIB];

	touched((char *)deep, sizeof(deep));
	fill((size_t)mib, 1000);
	cap(0, 0);
	empty(0, 0);
	pthread_barrier_wait(&ready);
	pause();
	return NULL;
}

/* Each thread, in turn, uses 2 MiB of stack and fills and empties its arena. */
static void threads(size_t count, size_t mib)
{
	pthread_barrier_init(&ready, NULL, 2);
	for (pthread_t thread; count--; pthread_barrier_wait(&ready))
		pthread_create(&thread, NULL, work, (void *)mib);
}

static const struct step {
	const char *name;
	void (*take)(size_t a, size_t b);
} steps[] = {
	{ "fill", fill },   { "empty", empty },	      { "scatter", scatter }, { "cap", cap },
	{ "map", map },	    { "zeros", zeros },	      { "reserve", reserve }, { "reuse", reuse },
	{ "trim", trim },   { "threads", threads },   { "lazy", lazy },	      { "huge", huge },
	{ "burst", burst }, { "splinter", splinter }, { "shrink", shrink },   { "bypass", bypass },
};

static void take(const char *word)
{
	size_t length = strcspn(word, "=\n"), a = 0, b = 0;
	char *rest = NULL;

	if (word[length] == '=')
		a = strtoul(word + length + 1, &rest, 10);
	if (rest && *rest == ',')
		b = strtoul(rest + 1, NULL, 10);
	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
		if (strlen(steps[i].name) == length && !strncmp(word, steps[i].name, length)) {
			steps[i].take(a, b);
			return;
		}
	}
	abort();
}

__attribute__((noreturn)) static void repeat(char **words)
{
	for (;; usleep(100000)) {
		for (char **word = words; *word; word++)
			take(*word);
	}
}

/* The steps after "forever" are repeated, ten times a second. */
int main(int argc, char **argv)
{
	char line[100];
	int at = 1;

	setvbuf(stdout, NULL, _IONBF, 0);
	for (; at < argc && strcmp(argv[at], "forever") != 0; at++)
		take(argv[at]);
	puts("done");
	if (at < argc)
		repeat(argv + at + 1);
	while (fgets(line, sizeof(line), stdin)) {
		take(line);
		puts("done");
	}
	return 0;
}
