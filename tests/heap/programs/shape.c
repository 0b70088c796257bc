/*
 * shape STEP...: gives its heap a shape, prints what the allocator itself says is in use, and
 * waits. Each line on stdin makes it print that again.
 *
 *   alloc:COUNT:MIN:MAX   blocks of random sizes, filled; reserve: leaves them untouched
 *   aligned:COUNT:SIZE    blocks aligned to a page
 *   free:PERCENT          that share of the blocks, in random order
 *   drop:PERCENT          that share of the blocks, oldest first
 *   threads:COUNT         each of the later steps runs in so many threads, each on its own blocks
 *   churn:MIN:MAX         replaces random blocks for ever; bursts: frees and refills runs of them
 *   leak:SIZE             one more block each millisecond, among many that it frees
 *   sbrk:SIZE, mmap:SIZE  memory outside the heap, filled
 *   wall                  a mapping in the way of brk()
 *   echo                  a copy of its static data, in a mapping just after that data
 *   fork                  a child that shares the heap, and waits
 *   private               lets only a privileged process read its memory
 *   trim                  malloc_trim()
 *   scribble:PERCENT      overwrites the heads of that share of the blocks
 *   hidden:COUNT:SIZE     blocks from glibc, by a name that the shim does not intercept
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef BUNDLED
void *je_malloc(size_t bytes);
void je_free(void *block);
int je_mallctl(const char *name, void *old, size_t *old_bytes, void *new, size_t new_bytes);
#define malloc je_malloc
#define free je_free
#endif

enum { MAX_BLOCKS = 1 << 26, MAX_THREADS = 256, BURST = 3000 };

struct worker {
	void **blocks;
	size_t count;
	uint64_t random;
};

static char **steps;
static pthread_barrier_t shaped;

static void *map(size_t bytes)
{
	return mmap(NULL, bytes, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static size_t between(struct worker *worker, size_t min, size_t max)
{
	worker->random ^= worker->random << 13;
	worker->random ^= worker->random >> 7;
	worker->random ^= worker->random << 17;
	return max > min ? min + worker->random % (max - min + 1) : min; /* NOLINT(*DivideZero) */
}

/* Small numbers look most like the heads of chunks. */
static void *filled(struct worker *worker, size_t min, size_t max)
{
	size_t bytes = between(worker, min, max);
	/* NOLINTNEXTLINE(*UnixAPI): a size of 0 is the caller's to ask for */
	uint64_t *block = malloc(bytes), word = between(worker, 1, 1023);

	for (size_t i = 0; i < bytes / sizeof(word); i++)
		block[i] = word;
	return block;
}

static void free_share(struct worker *worker, size_t percent, int at_random)
{
	size_t doomed = worker->count * percent / 100;

	for (size_t i = 0; i < doomed; i++) {
		size_t pick = at_random ? between(worker, i, worker->count - 1) : i;

		free(worker->blocks[pick]);
		worker->blocks[pick] = worker->blocks[i];
	}
	worker->blocks += doomed;
	worker->count -= doomed;
}

static void churn(struct worker *worker, size_t run, size_t min, size_t max)
{
	for (;;) {
		void **blocks = worker->blocks + between(worker, 0, worker->count - run);

		for (size_t i = 0; i < run; i++)
			free(blocks[i]);
		for (size_t i = 0; i < run; i++)
			blocks[i] = filled(worker, min, max);
	}
}

static void leak(struct worker *worker, size_t bytes)
{
	while (filled(worker, bytes, bytes)) {
		for (int i = 0; i < BURST; i++)
			free(filled(worker, 8, 512));
		usleep(1000);
	}
}

static int is(const char *step, const char *name)
{
	return strcspn(step, ":") == strlen(name) && !strncmp(step, name, strlen(name));
}

static size_t argument(const char *step, int index)
{
	for (; step && index >= 0; index--)
		step = strchr(step + 1, ':');
	return step ? strtoull(step + 1, NULL, 10) : 0;
}

static int is_endless(const char *step)
{
	return is(step, "churn") || is(step, "bursts") || is(step, "leak");
}

static void add_block(struct worker *worker, const char *step, size_t min, size_t max)
{
	void **block = &worker->blocks[worker->count++];

	if (is(step, "alloc"))
		*block = filled(worker, min, max);
	else if (is(step, "reserve"))
		*block = malloc(between(worker, min, max)); /* NOLINT(*UnixAPI) */
	else if (is(step, "aligned"))
		*block = memset(memalign(4096, min), 1, min);
	else
		*block = memset(((void *(*)(size_t))dlsym(RTLD_DEFAULT, "__libc_malloc"))(min), 1,
				min);
}

static void echo_statics(void)
{
	extern char edata[], end[];
	size_t page = (size_t)getpagesize(), bytes = (uintptr_t)end - (uintptr_t)edata;
	char *copy = mmap(end + -(uintptr_t)end % page, bytes + page, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	/* By chance, the brk heap may be in the way. */
	if (copy != MAP_FAILED)
		memcpy(copy + (uintptr_t)edata % page, edata, bytes);
}

static void take_step(struct worker *worker, const char *step)
{
	size_t first = argument(step, 0), second = argument(step, 1), third = argument(step, 2);

	if (is(step, "alloc") || is(step, "reserve") || is(step, "aligned") || is(step, "hidden")) {
		for (size_t i = 0; i < first; i++)
			add_block(worker, step, second, third);
	} else if (is(step, "free") || is(step, "drop")) {
		free_share(worker, first, is(step, "free"));
	} else if (is(step, "churn") || is(step, "bursts")) {
		churn(worker, is(step, "churn") ? 1 : BURST, first, second);
	} else if (is(step, "leak")) {
		leak(worker, first);
	} else if (is(step, "sbrk") || is(step, "mmap")) {
		memset(is(step, "sbrk") ? sbrk((intptr_t)first) : map(first), 0xff, first);
	} else if (is(step, "wall")) {
		(void)mmap((char *)sbrk(0) + 4096, 4096, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	} else if (is(step, "echo")) {
		echo_statics();
	} else if (is(step, "fork")) {
		if (fork() == 0)
			pause();
	} else if (is(step, "private")) {
		prctl(PR_SET_DUMPABLE, 0);
	} else if (is(step, "trim")) {
		malloc_trim(0);
	} else if (is(step, "scribble")) {
		for (size_t i = 0; i < worker->count * first / 100; i++)
			((uint64_t *)worker->blocks[i])[-1] = between(worker, 0, UINT32_MAX);
	} else {
		abort();
	}
}

static struct worker new_worker(size_t number)
{
	return (struct worker){ map(MAX_BLOCKS * sizeof(void *)), 0,
				(number + 1) * 0x9e3779b97f4a7c15 };
}

static void *work(void *number)
{
	struct worker worker = new_worker((size_t)number);
	char **step = steps;

	for (; *step && !is_endless(*step); step++)
		take_step(&worker, *step);
	pthread_barrier_wait(&shaped);
	if (*step)
		take_step(&worker, *step);
	pause();
	return NULL;
}

static size_t jemalloc_bytes(void)
{
#ifdef BUNDLED
	__typeof__(je_mallctl) *control = je_mallctl;
#else
	int (*control)(const char *, void *, size_t *, void *, size_t) =
		dlsym(RTLD_DEFAULT, "mallctl");
#endif
	size_t epoch = 1, bytes = 0, size = sizeof(bytes);

	if (control && (control("epoch", NULL, NULL, &epoch, sizeof(epoch)) ||
			control("stats.allocated", &bytes, &size, NULL, 0)))
		abort();
	return bytes;
}

static size_t glibc_bytes(void)
{
#if __GLIBC_PREREQ(2, 33)
	struct mallinfo2 info = mallinfo2();
#else
	struct mallinfo info = mallinfo();
#endif

	return (size_t)info.uordblks + info.hblkhd;
}

int main(int argc, char **argv)
{
	struct worker worker = new_worker(MAX_THREADS);
	pthread_t thread;
	char letter;

	(void)argc;
	for (steps = argv + 1; *steps && !is(*steps, "threads"); steps++)
		take_step(&worker, *steps);
	if (*steps) {
		size_t threads = argument(*steps++, 0);

		pthread_barrier_init(&shaped, NULL, threads + 1);
		for (size_t i = 0; i < threads; i++)
			pthread_create(&thread, NULL, work, (void *)i);
		pthread_barrier_wait(&shaped);
	}
	do {
		char line[80];
		size_t jemalloc = jemalloc_bytes();
		int length = snprintf(line, sizeof(line), "%zu %zu\n", glibc_bytes(), jemalloc);

		if (write(STDOUT_FILENO, line, length) < 0)
			return 1;
	} while (read(STDIN_FILENO, &letter, 1) > 0);
	return 0;
}
