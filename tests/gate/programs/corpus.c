/*
 * corpus ITERATIONS PAUSE_US BEHAVIOUR...: each iteration runs every behaviour named, then marks.
 * Those whose names start with "leak" leak, in the function of that name.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "accountd.h"

#define BEHAVIOUR __attribute__((noinline)) static void

enum { KIB = 1024, MIB = KIB * KIB, WORKERS = 4 };

struct node {
	struct node *next;
};

static long iteration, iterations;
static struct node *kept, *kept_until_exit;
static void *volatile sink;

static inline __attribute__((always_inline)) void push(struct node **list, void *block)
{
	struct node *node = block;

	node->next = *list;
	*list = node;
}

static void free_all(struct node **list)
{
	for (struct node *next; *list; *list = next) {
		next = (*list)->next;
		free(*list);
	}
}

static size_t random_size(size_t most)
{
	static unsigned seed;

	if (!seed)
		seed = getenv("ACCOUNTD_GATE_RUNS") ? getpid() : 1;
	return 16 + rand_r(&seed) % most;
}

BEHAVIOUR leak_list(void)
{
	push(&kept, malloc(40));
}

BEHAVIOUR leak_lost(void)
{
	sink = malloc(24);
}

BEHAVIOUR leak_until_exit(void)
{
	push(&kept_until_exit, malloc(40));
}

BEHAVIOUR leak_large(void)
{
	push(&kept, memset(malloc(64 * KIB), 1, 64 * KIB));
}

BEHAVIOUR leak_rarely(void)
{
	void *request = malloc(200);

	if (iteration % 25)
		free(request);
	else
		push(&kept, request);
}

BEHAVIOUR leak_late(void)
{
	if (iteration > iterations / 2)
		push(&kept, malloc(40));
}

BEHAVIOUR leak_nearly_all(void)
{
	sink = malloc(40);
	if (iteration == 10)
		free(sink);
}

BEHAVIOUR leak_doubling(void)
{
	static char *vector;
	static size_t capacity = 16;

	if ((size_t)iteration * 32 >= capacity)
		sink = vector = realloc(vector, capacity *= 2); /* NOLINT(*-realloc-usage) */
}

/* As a large vector does, it holds both blocks for a while, which readings see as a tooth. */
BEHAVIOUR leak_copying(void)
{
	static char *vector;
	static size_t capacity = 16;

	if ((size_t)iteration * 32 < capacity)
		return;
	sink = malloc(capacity *= 2);
	usleep(iteration > 100 ? 40000 : 0);
	free(vector);
	vector = sink;
}

BEHAVIOUR leak_mappings(void)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;

	sink = mmap(NULL, 64 * KIB, PROT_READ | PROT_WRITE, flags, -1, 0);
}

BEHAVIOUR big_mapping(void)
{
	for (int i = 0; iteration == 0 && i < 512; i++)
		leak_mappings();
}

BEHAVIOUR churn(void)
{
	free(malloc(random_size(4 * KIB)));
}

BEHAVIOUR cache(void)
{
	static void *slots[100];

	free(slots[iteration % 100]);
	slots[iteration % 100] = malloc(40);
}

BEHAVIOUR varied_cache(void)
{
	static void *slots[128];

	free(slots[iteration % 128]);
	slots[iteration % 128] = malloc(random_size(KIB));
}

BEHAVIOUR warm_up(void)
{
	if (iteration < 200)
		push(&kept, malloc(4 * KIB));
}

BEHAVIOUR sawtooth(void)
{
	static struct node *batch;

	push(&batch, malloc(8 * KIB));
	if (iteration % 100 == 99)
		free_all(&batch);
}

/* Each iteration replaces one of the blocks that the first one loaded. */
BEHAVIOUR replacing(void)
{
	static struct node *loaded;

	for (long i = 0; !iteration && i < iterations; i++)
		push(&loaded, malloc(100));
	if (!loaded)
		return;

	struct node *next = loaded->next;

	free(loaded);
	loaded = next;
	push(&kept, malloc(100));
}

/* One tall tooth, which is freed after two thirds of the run. */
BEHAVIOUR slow_sawtooth(void)
{
	static struct node *batch;

	push(&batch, malloc(256 * KIB));
	if (iteration == iterations * 2 / 3)
		free_all(&batch);
}

BEHAVIOUR step(void)
{
	if (iteration == iterations * 3 / 5)
		sink = malloc(4 * MIB);
}

BEHAVIOUR big_heap(void)
{
	for (int i = 0; !iteration && i < 64; i++)
		push(&kept, malloc(MIB));
}

BEHAVIOUR spike(void)
{
	if (!iteration)
		free(memset(malloc(32 * MIB), 1, 32 * MIB));
}

BEHAVIOUR pool(void)
{
	if (!iteration)
		accountd_pool_grow(accountd_pool_open("buffers", 0), 60 * MIB);
}

static sem_t work, done;

static void *serve_queue(void *behaviour)
{
	for (;;) {
		sem_wait(&work);
		((void (*)(void))behaviour)();
		sem_post(&done);
	}
	return NULL;
}

static void on_thread(void (*behaviour)(void))
{
	pthread_t thread;

	for (int i = 0; !iteration && i < WORKERS; i++)
		pthread_create(&thread, NULL, serve_queue, behaviour);
	sem_post(&work);
	sem_wait(&done);
}

BEHAVIOUR thread_pool(void)
{
	on_thread(cache);
}

BEHAVIOUR leak_on_thread(void)
{
	on_thread(leak_list);
}

/* One worker serves every request, and marks its own iterations unless it is silent. */
static void in_worker(void (*behaviour)(void), int silent)
{
	static int requests[2], replies[2];
	char byte = 0;

	if (!iteration && !pipe(requests) && !pipe(replies) && fork() == 0) {
		close(requests[1]);
		free_all(&kept);
		for (; read(requests[0], &byte, 1) == 1; iteration++) {
			behaviour();
			if (!silent)
				accountd_mark(NULL);
			if (write(replies[1], &byte, 1) != 1)
				break;
		}
		exit(0);
	}
	if (write(requests[1], &byte, 1) != 1 || read(replies[0], &byte, 1) != 1)
		exit(1);
}

BEHAVIOUR worker(void)
{
	in_worker(cache, 0);
}

BEHAVIOUR leak_in_worker(void)
{
	in_worker(leak_list, 0);
}

BEHAVIOUR leak_in_silent_worker(void)
{
	in_worker(leak_list, 1);
}

BEHAVIOUR forking(void)
{
	if (iteration % 100 == 0 && fork() == 0) {
		churn();
		_exit(0);
	}
	wait(NULL);
}

BEHAVIOUR exec_true(void)
{
	if (iteration == iterations - 1)
		execlp("true", "true", NULL);
}

#define NAMED(function)                                                                            \
	{                                                                                          \
#function, function                                                                \
	}

static const struct {
	const char *name;
	void (*run)(void);
} behaviours[] = {
	NAMED(leak_list),
	NAMED(leak_lost),
	NAMED(leak_until_exit),
	NAMED(leak_large),
	NAMED(leak_rarely),
	NAMED(leak_late),
	NAMED(leak_nearly_all),
	NAMED(leak_doubling),
	NAMED(leak_copying),
	NAMED(leak_mappings),
	NAMED(leak_on_thread),
	NAMED(leak_in_worker),
	NAMED(leak_in_silent_worker),
	NAMED(churn),
	NAMED(cache),
	NAMED(varied_cache),
	NAMED(warm_up),
	NAMED(sawtooth),
	NAMED(slow_sawtooth),
	NAMED(replacing),
	NAMED(step),
	NAMED(big_heap),
	NAMED(big_mapping),
	NAMED(spike),
	NAMED(pool),
	NAMED(thread_pool),
	NAMED(worker),
	NAMED(forking),
	NAMED(exec_true),
};

static void run(const char *name)
{
	for (size_t i = 0; i < sizeof(behaviours) / sizeof(behaviours[0]); i++) {
		if (strcmp(name, behaviours[i].name) == 0) {
			behaviours[i].run();
			return;
		}
	}
	fprintf(stderr, "no behaviour is named %s\n", name);
	exit(2);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;

	long pause_us = strtol(argv[2], NULL, 10);

	iterations = strtol(argv[1], NULL, 10);
	sem_init(&work, 0, 0);
	sem_init(&done, 0, 0);
	for (; iteration < iterations; iteration++) {
		for (int i = 3; i < argc; i++)
			run(argv[i]);
		accountd_mark(NULL);
		if (pause_us)
			usleep(pause_us);
	}
	free_all(&kept_until_exit);
	return 0;
}
