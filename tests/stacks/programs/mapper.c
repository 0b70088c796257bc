/*
 * Holds known amounts of memory at known call sites. It has no frame pointers. Each line of input
 * is a command and a count, and is answered once it is done.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SITE __attribute__((noinline)) static void

enum { KIB = 1024, MIB = 1024 * KIB, TASK_BYTES = 256 * KIB };
enum { READ_WRITE = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

#define MAP(bytes, flags, fd) ((char *)mmap(NULL, bytes, READ_WRITE, flags, fd, 0))

static void *volatile kept;
static const char *library;

static void *fill(void *start, size_t bytes)
{
	return kept = memset(start, 1, bytes);
}

/* Lets a test see that both kinds of probe are in. */
SITE ping_mapping(void)
{
	fill(MAP(TASK_BYTES, PRIVATE, -1), TASK_BYTES);
}

SITE ping_heap(void)
{
	fill(malloc(TASK_BYTES), TASK_BYTES);
}

SITE new_task(void)
{
	fill(MAP(TASK_BYTES, PRIVATE, -1), TASK_BYTES);
}

SITE scratch(void)
{
	munmap(MAP(TASK_BYTES, PRIVATE, -1), TASK_BYTES);
}

/* Less than a huge page is mapped, so that exactly the part that is written is resident. */
SITE touch_part(void)
{
	char *start = MAP(MIB, PRIVATE, -1);

	madvise(start, MIB, MADV_NOHUGEPAGE);
	fill(start, TASK_BYTES);
}

/* Half remains, in two pieces. */
SITE trim(void)
{
	const size_t eighth = MIB / 8;
	char *start = fill(MAP(MIB, PRIVATE, -1), MIB);

	munmap(start, eighth);
	munmap(start + 3 * eighth, 2 * eighth);
	munmap(start + 7 * eighth, eighth);
}

SITE enlarge(void *start)
{
	fill(mremap(start, TASK_BYTES, MIB, MREMAP_MAYMOVE), MIB);
}

SITE begin_small(void)
{
	enlarge(fill(MAP(TASK_BYTES, PRIVATE, -1), TASK_BYTES));
	kept = NULL;
}

SITE share(void)
{
	fill(MAP(TASK_BYTES, MAP_SHARED | MAP_ANONYMOUS, -1), TASK_BYTES);
}

SITE fail(void)
{
	if (MAP(0, PRIVATE, -1) != MAP_FAILED || munmap((char *)kept + 1, TASK_BYTES) == 0)
		abort();
}

/* The allocator maps this for itself. */
SITE large_block(void)
{
	fill(malloc((size_t)8 * MIB), (size_t)8 * MIB);
}

static int tones;

static void *tone(void *argument)
{
	char frame[TASK_BYTES];

	memset(frame, 1, sizeof(frame));
	__atomic_add_fetch(&tones, 1, __ATOMIC_SEQ_CST);
	return argument;
}

SITE joined_worker(void)
{
	pthread_t thread;
	void *result;

	if (pthread_create(&thread, NULL, tone, &tones) || pthread_join(thread, &result) ||
	    result != &tones)
		abort();
}

SITE play_tone(void)
{
	int before = __atomic_load_n(&tones, __ATOMIC_SEQ_CST);
	pthread_t thread;

	pthread_create(&thread, NULL, tone, NULL);
	while (__atomic_load_n(&tones, __ATOMIC_SEQ_CST) == before)
		usleep(100);
}

/* The leak always takes from libc's cache a stack that the innocent function mapped. */
SITE threads(void)
{
	joined_worker();
	play_tone();
	kept = NULL;
}

SITE keep_small(void)
{
	fill(malloc(200), 200);
}

SITE keep_large(void)
{
	fill(malloc(3000), 3000);
}

SITE parse_body(void)
{
	free(realloc(fill(malloc(1500), 1500), 4000));
	kept = NULL;
}

SITE request(void)
{
	parse_body();
	keep_small();
	keep_large();
	kept = NULL;
}

SITE use_library(void)
{
	void (*pool_grow)(size_t) = (void (*)(size_t))dlsym(dlopen(library, RTLD_NOW), "pool_grow");

	pool_grow(MIB);
	kept = NULL;
}

static const struct command {
	const char *name;
	void (*run)(void);
} commands[] = {
	{ "ping_mapping", ping_mapping },
	{ "ping_heap", ping_heap },
	{ "new_task", new_task },
	{ "scratch", scratch },
	{ "touch_part", touch_part },
	{ "trim", trim },
	{ "begin_small", begin_small },
	{ "share", share },
	{ "fail", fail },
	{ "large_block", large_block },
	{ "threads", threads },
	{ "request", request },
	{ "parse_body", parse_body },
	{ "use_library", use_library },
};

struct repetition {
	void (*run)(void);
	long pause_us;
};

static void *repeat(void *data)
{
	const struct repetition *repetition = data;

	for (;;) {
		repetition->run();
		if (repetition->pause_us)
			usleep(repetition->pause_us);
	}
	return NULL;
}

/* "NAME N" runs a command N times. "NAME -N" goes on running it on a thread, every N - 1 us. */
int main(int argc, char **argv)
{
	static struct repetition repetitions[8];
	struct repetition *next = repetitions;
	char line[64];

	library = argv[argc - 1];
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	while (puts("ready") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof(line), stdin)) {
		const struct command *command = commands;
		char *space = strchr(line, ' ');
		long count = strtol(space, NULL, 10);
		pthread_t thread;

		*space = '\0';
		while (strcmp(command->name, line) != 0)
			command++;
		for (long i = 0; i < count; i++)
			command->run();
		if (count < 0) {
			*next = (struct repetition){ command->run, -count - 1 };
			pthread_create(&thread, NULL, repeat, next++);
		}
	}
	return 0;
}
