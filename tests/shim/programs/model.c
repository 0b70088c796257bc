/*
 * model SEED THREADS CALLS [hold]: every entry point at random, on blocks that the threads share,
 * against a list of what was asked for. With "hold" it ends by listing its live blocks and waiting.
 */
#include <dlfcn.h>
#include <malloc.h>

#include "check.h"

enum { PLACES = 4096, ROUNDS = 8, MAX_THREADS = 16, MALLOCX_ZERO = 0x40 };

static struct place {
	bool taken;
	unsigned char *block;
	size_t bytes;
	size_t alignment;
} places[PLACES];

static struct worker {
	_Alignas(128) uint64_t random;
	struct counts model;
} workers[MAX_THREADS];

static void *(*mallocx)(size_t bytes, int flags);
static void *(*rallocx)(void *block, size_t bytes, int flags);
static size_t (*xallocx)(void *block, size_t bytes, size_t extra, int flags);
static void (*dallocx)(void *block, int flags);
static void (*sdallocx)(void *block, size_t bytes, int flags);
static void (*free_with_size)(void *block, size_t bytes);
static void (*free_with_both)(void *block, size_t alignment, size_t bytes);
static int (*mallctl)(const char *name, void *old, size_t *old_bytes, void *value, size_t bytes);

static pthread_barrier_t barrier;
static bool misaligns;	/* mimalloc 2.0 does, also with no shim */
static bool only_plain; /* mimalloc 3.0 corrupts aligned blocks, also with no shim */
static long calls;
static int round_number;
/* Not near SIZE_MAX, where glibc 2.28's own realloc of an aligned, mapped block overflows. */
static volatile size_t too_many = SIZE_MAX / 4 * 3;

/* The sizes drift from round to round, so that the allocator reuses pages for other classes. */
static size_t random_size(struct worker *worker)
{
	static const size_t edges[] = { 0, 8, 16, 1024, 8447, 14336, 16381, 32765, 65535 };
	uint64_t choice = next_random(&worker->random), value = next_random(&worker->random);

	if (choice % 64 == 0)
		return edges[value % COUNT_OF(edges)] + choice / 64 % 3;
	if (choice % 64 == 1)
		return value % (300 << 10);
	return value % (choice % 8 ? 16 << (round_number * 3 % 8) : 5000);
}

static void *allocate(struct worker *worker, struct place *place)
{
	int lg = 3 + (int)(next_random(&worker->random) % 11);
	void *block = NULL;

	place->alignment = 1;
	if (only_plain)
		return malloc(place->bytes);
	switch (next_random(&worker->random) % 20) {
	case 0:
		return calloc(1, place->bytes);
	case 1:
		place->bytes *= 3;
		return reallocarray(NULL, 3, place->bytes / 3);
	case 2:
		return realloc(NULL, place->bytes);
	case 3:
		return posix_memalign(&block, place->alignment = 1 << lg, place->bytes) ? NULL
											: block;
	case 4:
		return aligned_alloc(place->alignment = 1 << lg, place->bytes);
	case 5:
		return memalign(place->alignment = 1 << lg, place->bytes);
	case 6:
		place->alignment = getpagesize();
		return valloc(place->bytes);
	case 7:
		/* jemalloc has no pvalloc, and cannot free libc's. */
		place->alignment = getpagesize();
		return mallctl ? valloc(place->bytes) : pvalloc(place->bytes);
	case 8:
		place->alignment = 1 << lg;
		return mallocx ? mallocx(++place->bytes, lg | MALLOCX_ZERO)
			       : memalign(place->alignment, place->bytes);
	case 9:
		return mallocx ? mallocx(++place->bytes, 0) : malloc(place->bytes);
	default:
		return malloc(place->bytes);
	}
}

static void release(struct worker *worker, const struct place *place)
{
	uint64_t choice = next_random(&worker->random) % 8;

	if (choice == 0 && dallocx)
		dallocx(place->block, 0);
	else if (choice == 1 && sdallocx && place->alignment == 1 && place->bytes > 0)
		sdallocx(place->block, place->bytes, 0);
	else if (choice == 2 && free_with_size && place->alignment == 1)
		free_with_size(place->block, place->bytes);
	else if (choice == 3 && free_with_both && place->alignment > 2)
		free_with_both(place->block, place->alignment, place->bytes);
	else
		free(place->block);
}

/* Returns whether it was resized. */
static bool resize(struct worker *worker, struct place *place)
{
	size_t bytes = random_size(worker) + 1, usable;
	uint64_t choice = next_random(&worker->random) % 8;

	/* Cases 2 to 4 need jemalloc. */
	switch (choice < 2 || mallocx ? choice : 5) {
	case 0:
		check(!realloc(place->block, too_many));
		return false;
	case 1:
		check(!reallocarray(place->block, too_many, 2));
		return false;
	case 2:
		usable = xallocx(place->block, bytes, 10, 0);
		if (usable < bytes)
			return false;
		place->bytes = usable < bytes + 10 ? usable : bytes + 10;
		place->alignment = 2; /* its size no longer tells its class */
		return true;
	case 3:
		place->block = rallocx(place->block, bytes, 0);
		place->alignment = 1;
		break;
	case 4:
		place->block = rallocx(place->block, bytes, 6);
		place->alignment = 64;
		break;
	default:
		place->block = realloc(place->block, bytes);
		place->alignment = 1;
	}
	place->bytes = bytes;
	return true;
}

static void act(struct worker *worker, struct place *place)
{
	unsigned char tag = place - places;
	bool had = place->block, moved = true;
	size_t old_bytes = had ? place->bytes : 0;

	if (!had) {
		place->bytes = random_size(worker);
		place->block = allocate(worker, place);
		check(place->block);
	} else if (next_random(&worker->random) % 3 == 0) {
		moved = resize(worker, place);
		check(place->block && (old_bytes == 0 || place->block[0] == tag));
	} else {
		release(worker, place);
		place->block = NULL;
		place->bytes = 0;
	}
	check(place->bytes == 0 || misaligns || (uintptr_t)place->block % place->alignment == 0);
	if (place->bytes > 0)
		place->block[0] = place->block[place->bytes - 1] = tag;
	worker->model.bytes += (int64_t)(place->bytes - old_bytes);
	worker->model.allocs += moved && place->block;
	worker->model.frees += moved && had;
}

static void trim(void)
{
	if (mallctl)
		mallctl("arena.4096.purge", NULL, NULL, NULL, 0);
	malloc_trim(0);
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	/* Some allocators allocate for a thread's first call. */
	free(malloc(1));
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&barrier);
		pthread_barrier_wait(&barrier);
		for (long i = 0; i < calls / ROUNDS; i++) {
			struct place *place = &places[next_random(&worker->random) % PLACES];

			if (!__atomic_exchange_n(&place->taken, true, __ATOMIC_ACQUIRE)) {
				act(worker, place);
				__atomic_store_n(&place->taken, false, __ATOMIC_RELEASE);
			}
			if (i % 2048 == 2047)
				trim();
		}
	}
	pthread_barrier_wait(&barrier);
	/* A thread's end would move the balance. */
	pause();
	return NULL;
}

static void find_functions(void)
{
	mallocx = dlsym(RTLD_DEFAULT, "mallocx");
	rallocx = dlsym(RTLD_DEFAULT, "rallocx");
	xallocx = dlsym(RTLD_DEFAULT, "xallocx");
	dallocx = dlsym(RTLD_DEFAULT, "dallocx");
	sdallocx = dlsym(RTLD_DEFAULT, "sdallocx");
	free_with_size = dlsym(RTLD_DEFAULT, "free_sized");
	free_with_both = dlsym(RTLD_DEFAULT, "free_aligned_sized");
	mallctl = dlsym(RTLD_DEFAULT, "mallctl");

	int (*mimalloc_version)(void) = dlsym(RTLD_DEFAULT, "mi_version");

	misaligns = mimalloc_version;
	only_plain = mimalloc_version && mimalloc_version() / 10 == 30;
}

static void hold(void)
{
	for (const struct place *place = places; place < places + PLACES; place++) {
		if (place->block)
			printf("%zu %zu\n", (size_t)place->block, place->bytes);
	}
	puts("holding");
	fflush(stdout);
	check(read(STDIN_FILENO, &(char){ 0 }, 1) >= 0);
}

int main(int argc, char **argv)
{
	struct counts before = { 0 };

	check(argc >= 4);

	long seed = strtol(argv[1], NULL, 10), count = strtol(argv[2], NULL, 10);

	check(count <= MAX_THREADS);
	calls = strtol(argv[3], NULL, 10);
	find_functions();
	/* Beside jemalloc this starts glibc's malloc, which crashes if two threads do so. */
	malloc_trim(0);
	pthread_barrier_init(&barrier, NULL, count + 1);
	for (long i = 0; i < count; i++) {
		workers[i].random = seed * MAX_THREADS + i;
		start_thread(work, &workers[i]);
	}
	for (int round = 0; round <= ROUNDS; round++) {
		struct counts sum = { 0 };

		pthread_barrier_wait(&barrier);
		round_number = round;
		for (long i = 0; i < count; i++) {
			sum.bytes += workers[i].model.bytes;
			sum.allocs += workers[i].model.allocs;
			sum.frees += workers[i].model.frees;
			workers[i].model = (struct counts){ 0 };
		}
		if (round == 0)
			before = counts_now();
		check(round == 0 || sum.allocs > 0);
		check_moved(&before, sum.bytes, sum.allocs, sum.frees);
		if (round == ROUNDS && argc > 4)
			hold();
		if (round < ROUNDS)
			pthread_barrier_wait(&barrier);
	}
	puts("ok");
	return 0;
}
