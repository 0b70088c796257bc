/*
 * bundled SEED STEPS: a seeded sequence of every entry point of a prefixed jemalloc, on four
 * threads.
 *
 * It prints "before" and waits for a line, runs, then prints what its own model says changed, as
 * JSON, and waits again. Blocks pass between the threads. One block comes from libc's malloc.
 */
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef PREFIX
#define PREFIX je_
#endif
#define JOIN_TOKENS(prefix, name) prefix##name
#define JOIN(prefix, name) JOIN_TOKENS(prefix, name)
#define JE(name) JOIN(PREFIX, name)

void *JE(malloc)(size_t bytes);
void *JE(calloc)(size_t count, size_t bytes);
void *JE(realloc)(void *block, size_t bytes);
void JE(free)(void *block);
int JE(posix_memalign)(void **block, size_t alignment, size_t bytes);
void *JE(aligned_alloc)(size_t alignment, size_t bytes);
void *JE(memalign)(size_t alignment, size_t bytes);
void *JE(valloc)(size_t bytes);
void *JE(mallocx)(size_t bytes, int flags);
void *JE(rallocx)(void *block, size_t bytes, int flags);
size_t JE(xallocx)(void *block, size_t bytes, size_t extra_bytes, int flags);
void JE(dallocx)(void *block, int flags);
void JE(sdallocx)(void *block, size_t bytes, int flags);

enum { THREADS = 4, SLOTS = 512, LIBC_BYTES = 70001, FILLER = 0x5a };
#define TOO_MUCH (SIZE_MAX / 2)

static struct slot {
	pthread_mutex_t lock;
	char *block;
	size_t bytes;
	int flags; /* the log of its alignment, which is how mallocx takes it */
} slots[SLOTS];

static atomic_long allocs, frees;
static pthread_barrier_t gate;
static long steps;

static size_t any_size(unsigned *seed)
{
	return 1 + (size_t)rand_r(seed) % (rand_r(seed) % 16 ? 300 : 100000);
}

static void allocate(struct slot *slot, unsigned *seed)
{
	size_t bytes = any_size(seed);
	void *block = NULL;
	int flags = 0;

	switch (rand_r(seed) % 8) {
	case 0:
		block = JE(malloc)(bytes);
		break;
	case 1:
		block = JE(calloc)(3, bytes);
		bytes *= 3;
		break;
	case 2:
		block = JE(realloc)(NULL, bytes);
		break;
	case 3:
		flags = 6;
		JE(posix_memalign)(&block, 1U << flags, bytes);
		break;
	case 4:
		flags = 7;
		block = JE(aligned_alloc)(1U << flags, bytes);
		break;
	case 5:
		flags = 8;
		block = JE(memalign)(1U << flags, bytes);
		break;
	case 6:
		flags = 12;
		block = JE(valloc)(bytes);
		break;
	default:
		flags = rand_r(seed) % 2 * 5;
		block = JE(mallocx)(bytes, flags);
	}
	assert(block && (uintptr_t)block % (1U << flags) == 0);
	slot->block = memset(block, FILLER, 1);
	slot->bytes = bytes;
	slot->flags = flags;
	allocs++;
}

static void resize(struct slot *slot, unsigned *seed)
{
	size_t bytes = any_size(seed);

	switch (rand_r(seed) % 3) {
	case 0:
		slot->block = JE(realloc)(slot->block, bytes);
		slot->flags = 0;
		break;
	case 1:
		slot->block = JE(rallocx)(slot->block, bytes, slot->flags);
		break;
	default:
		/* In place, to the size it has: the one resize whose outcome a model can know. */
		bytes = slot->bytes;
		assert(JE(xallocx)(slot->block, bytes, 0, slot->flags) >= bytes);
	}
	assert(slot->block && *slot->block == FILLER);
	slot->bytes = bytes;
	allocs++;
	frees++;
}

static void release(struct slot *slot, unsigned *seed)
{
	switch (rand_r(seed) % 4) {
	case 0:
		JE(free)(slot->block);
		break;
	case 1:
		JE(dallocx)(slot->block, 0);
		break;
	case 2:
		JE(sdallocx)(slot->block, slot->bytes, slot->flags);
		break;
	default:
		assert(!JE(realloc)(slot->block, 0));
	}
	slot->block = NULL;
	slot->bytes = 0;
	frees++;
}

/* None of these may move a figure, and errno must be jemalloc's own. */
static void fail(struct slot *slot)
{
	void *untouched = slot;

	errno = 0;
	JE(free)(NULL);
	assert(errno == 0);
	assert(!JE(malloc)(TOO_MUCH) && errno == ENOMEM);
	assert(!JE(calloc)(TOO_MUCH, 4));
	assert(!JE(realloc)(slot->block, TOO_MUCH));
	assert(!JE(rallocx)(slot->block, TOO_MUCH, slot->flags));
	assert(JE(xallocx)(slot->block, TOO_MUCH, 0, slot->flags) < TOO_MUCH);
	assert(JE(posix_memalign)(&untouched, 3, 100) == EINVAL && untouched == slot);
}

static void step(unsigned *seed)
{
	struct slot *slot = &slots[rand_r(seed) % SLOTS];
	int choice = rand_r(seed) % 20;

	pthread_mutex_lock(&slot->lock);
	if (!slot->block)
		allocate(slot, seed);
	else if (choice == 0)
		fail(slot);
	else if (choice < 10)
		resize(slot, seed);
	else
		release(slot, seed);
	pthread_mutex_unlock(&slot->lock);
}

/* The threads outlive both pauses, as libc allocates for a thread's start and end. */
static void *work(void *seed)
{
	JE(free)(JE(malloc)(1));
	pthread_barrier_wait(&gate);
	pthread_barrier_wait(&gate);
	for (long i = 0; i < steps; i++)
		step(seed);
	pthread_barrier_wait(&gate);
	pthread_barrier_wait(&gate);
	return NULL;
}

static void pause_for_line(void)
{
	fflush(stdout);
	getchar();
}

int main(int argc, char **argv)
{
	static char input[64];
	unsigned seeds[THREADS];
	pthread_t threads[THREADS];
	size_t live_bytes = 0;
	void *from_libc;

	assert(argc == 3);
	steps = strtol(argv[2], NULL, 10);
	setvbuf(stdin, input, _IOFBF, sizeof(input));
	pthread_barrier_init(&gate, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++) {
		seeds[i] = strtoul(argv[1], NULL, 10) * THREADS + i;
		pthread_create(&threads[i], NULL, work, &seeds[i]);
	}
	pthread_barrier_wait(&gate);
	puts("before");
	pause_for_line();

	from_libc = malloc(LIBC_BYTES);
	pthread_barrier_wait(&gate);
	pthread_barrier_wait(&gate);
	for (int i = 0; i < SLOTS; i++)
		live_bytes += slots[i].bytes;
	printf("{\"bundled_bytes\": %zu, \"allocs\": %ld, \"frees\": %ld, \"libc_bytes\": %d}\n",
	       live_bytes, (long)allocs, (long)frees, LIBC_BYTES);
	pause_for_line();

	pthread_barrier_wait(&gate);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	free(from_libc);
	return 0;
}
