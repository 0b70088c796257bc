/*
 * calls PATTERN LIVE OPERATIONS: times one pattern of calls over LIVE blocks, a power of two.
 *
 * It pauses before and after the timed part, so that a probe can be attached. The functions named
 * timed_* are those that callgrind counts.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "bench.h"

enum { MEDIUM_BYTES = 8 * 1024, LARGE_BYTES = 64 * 1024 };
enum { GROWTH_STEP_BYTES = 24, GROWTH_STEPS = 64, BATCH = 256 };

/* Aligned, so that two workers share no cache line. */
struct worker {
	_Alignas(128) void (*timed)(struct worker *worker);
	char **blocks;
	size_t live;
	size_t operations;
	double cpu_ns;
};

static pthread_barrier_t gate;

/* A ring of two batches or more, which the producer fills and the consumer empties. */
static struct {
	_Alignas(128) atomic_size_t produced;
	char **blocks;
	_Alignas(128) atomic_size_t consumed;
} ring;

/* A program writes to what it allocates, and that cache miss belongs in the baseline. */
static inline char *touch(char *block)
{
	if (!block)
		errx(1, "out of memory");
	*block = 1;
	return block;
}

enum refill { SMALL, ZEROED, MEDIUM, LARGE };

/* Frees a block at random and allocates another in its place. The choice folds away. */
__attribute__((always_inline)) static inline void replace(const struct worker *worker, size_t count,
							  uint64_t seed, enum refill refill)
{
	char **blocks = worker->blocks;
	size_t live = worker->live;

	while (count--) {
		uint64_t random = next_random(&seed);
		char **block = &blocks[pick(random, live)];

		free(*block);
		if (refill == ZEROED)
			*block = touch(calloc(1, small_size(random)));
		else if (refill == MEDIUM)
			*block = touch(malloc(MEDIUM_BYTES + 47 * small_size(random)));
		else
			*block = touch(malloc(refill == LARGE ? LARGE_BYTES : small_size(random)));
	}
}

static void timed_pair(struct worker *worker)
{
	replace(worker, worker->operations, 2, SMALL);
}

static void timed_calloc(struct worker *worker)
{
	replace(worker, worker->operations, 2, ZEROED);
}

static void timed_medium(struct worker *worker)
{
	replace(worker, worker->operations, 2, MEDIUM);
}

static void timed_large(struct worker *worker)
{
	replace(worker, worker->operations, 2, LARGE);
}

/* Every block grows a step in turn, as strings do, and at last starts again. */
static void timed_realloc(struct worker *worker)
{
	size_t live = worker->live;
	int live_bits = __builtin_ctzl(live);

	for (size_t i = 0; i < worker->operations; i++) {
		char **block = &worker->blocks[i & (live - 1)];
		size_t step = (i >> live_bits) % GROWTH_STEPS + 1;

		*block = touch(realloc(*block, step * GROWTH_STEP_BYTES));
	}
}

static void timed_produce(struct worker *worker)
{
	uint64_t seed = 2;

	for (size_t done = 0; done < worker->operations; done += BATCH) {
		while (done - atomic_load(&ring.consumed) >= worker->live)
			sched_yield();
		for (size_t i = done; i < done + BATCH; i++)
			ring.blocks[i & (worker->live - 1)] =
				touch(malloc(small_size(next_random(&seed))));
		atomic_store(&ring.produced, done + BATCH);
	}
}

static void timed_consume(struct worker *worker)
{
	for (size_t done = 0; done < worker->operations; done += BATCH) {
		while (atomic_load(&ring.produced) == done)
			sched_yield();
		for (size_t i = done; i < done + BATCH; i++)
			free(ring.blocks[i & (worker->live - 1)]);
		atomic_store(&ring.consumed, done + BATCH);
	}
}

static const struct pattern {
	const char *name;
	void (*timed[2])(struct worker *worker); /* one for each thread */
} patterns[] = {
	{ "pair", { timed_pair } },
	{ "calloc", { timed_calloc } },
	{ "realloc", { timed_realloc } },
	{ "medium", { timed_medium } },
	{ "large", { timed_large } },
	{ "threads", { timed_pair, timed_pair } },
	{ "handoff", { timed_produce, timed_consume } },
};

static char **new_blocks(size_t count)
{
	char **blocks = calloc(count, sizeof(*blocks));

	if (!blocks)
		errx(1, "out of memory");
	return blocks;
}

static void fill(struct worker *worker)
{
	uint64_t seed = 1;

	worker->blocks = new_blocks(worker->live);
	for (size_t i = 0; i < worker->live; i++) {
		size_t bytes = small_size(next_random(&seed));

		worker->blocks[i] =
			touch(malloc(worker->timed == timed_large ? LARGE_BYTES : bytes));
	}
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	double start_ns;

	fill(worker);
	if (pthread_barrier_wait(&gate))
		pause_at("ready");
	pthread_barrier_wait(&gate);
	start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
	worker->timed(worker);
	worker->cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	return NULL;
}

static const struct pattern *find_pattern(const char *name)
{
	for (size_t i = 0; i < sizeof(patterns) / sizeof(*patterns); i++) {
		if (strcmp(patterns[i].name, name) == 0)
			return &patterns[i];
	}
	errx(2, "'%s' is not a pattern", name);
}

int main(int argc, char **argv)
{
	const struct pattern *pattern;
	struct worker workers[2];
	pthread_t second;
	int threads;

	if (argc != 4)
		errx(2, "usage: calls PATTERN LIVE OPERATIONS");
	pattern = find_pattern(argv[1]);
	threads = pattern->timed[1] ? 2 : 1;
	for (int i = 0; i < 2; i++)
		workers[i] = (struct worker){ .timed = pattern->timed[i],
					      .live = parse_count(argv[2]),
					      .operations = parse_count(argv[3]) };
	if (pattern->timed[0] == timed_produce)
		ring.blocks = new_blocks(workers[0].live);

	pthread_barrier_init(&gate, NULL, threads);
	if (threads == 2 && pthread_create(&second, NULL, work, &workers[1]))
		errx(1, "cannot start a thread");
	work(&workers[0]);
	if (threads == 2)
		pthread_join(second, NULL);

	printf("{\"ns\": %f}\n",
	       (workers[0].cpu_ns + workers[1].cpu_ns) / threads / (double)workers[0].operations);
	pause_at("done");
	return 0;
}
