/*
 * Obeys one command a line, and answers each with what it knows of its own heap: "BALANCE ALLOCS
 * FREES PEAK". With -DPREFIX=je_ it calls je_malloc. It allocates nothing else once it has begun.
 *
 *   keep N BYTES    allocates N blocks         drop        frees every block
 *   cycle N         N pairs of malloc, free    random N    N seeded calls on each of four threads
 *   fail            calls that fail            spin        pairs until the next command
 *   fork            a child that waits         leave       the first thread ends; another obeys
 *   exec            starts again               load PATH   dlopen
 *   xcycle N        pairs of mallocx, dallocx  confine     forbids unknown system calls
 */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef NOTED
#include "accountd.h"
#endif

#ifdef PREFIX
#define EXTRA
#else
#define PREFIX
#define EXTRA __attribute__((weak))
#endif
#define JOIN(prefix, name) prefix##name
#define EXPAND(prefix, name) JOIN(prefix, name)
#define API(name) EXPAND(PREFIX, name)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
extern __typeof__(malloc) API(malloc), API(valloc);
extern __typeof__(calloc) API(calloc), API(aligned_alloc), API(memalign);
extern __typeof__(realloc) API(realloc);
extern __typeof__(free) API(free);
extern __typeof__(posix_memalign) API(posix_memalign);
EXTRA void *API(mallocx)(size_t bytes, int flags);
EXTRA void *API(rallocx)(void *block, size_t bytes, int flags);
EXTRA size_t API(xallocx)(void *block, size_t bytes, size_t extra, int flags);
EXTRA void API(dallocx)(void *block, int flags);
/* NOLINTEND(bugprone-macro-parentheses) */

enum { SLOTS = 4096, THREADS = 4, SLOTS_PER_THREAD = 64 };

static struct slot {
	void *block;
	size_t bytes;
} slots[SLOTS];

static _Atomic long balance, allocs, frees, peak;
static volatile size_t too_much = SIZE_MAX / 2;
static void *(*volatile has_mallocx)(size_t, int) = API(mallocx);
static pthread_barrier_t start, finish, handover;
static long calls_per_thread;
static char **arguments;

static void fill(struct slot *slot, void *block, size_t bytes)
{
	long change = (long)bytes - (long)slot->bytes;
	long now = atomic_fetch_add(&balance, change) + change;

	if (now > peak)
		peak = now;
#ifdef NOTED
	accountd_note_free(slot->block);
	accountd_note_alloc(block, bytes);
#endif
	allocs += block != NULL;
	frees += slot->block != NULL;
	*slot = (struct slot){ block, bytes };
}

static void empty(struct slot *slot)
{
	API(free)(slot->block);
	fill(slot, NULL, 0);
}

static void allocate(struct slot *slot, size_t bytes, int way)
{
	void *block = NULL;

	if (way == 0)
		block = API(calloc)(3, (bytes *= 3) / 3);
	else if (way == 1)
		block = API(realloc)(NULL, bytes);
	else if (way == 2)
		block = API(memalign)(8, bytes);
	else if (way == 3)
		block = API(aligned_alloc)(64, bytes *= 64);
	else if (way == 4)
		block = API(valloc)(bytes);
	else if (way == 5 && has_mallocx)
		block = API(mallocx)(bytes, 0);
	else if (way != 6 || API(posix_memalign)(&block, 128, bytes))
		block = API(malloc)(bytes);
	fill(slot, block, bytes);
}

static void change(struct slot *slot, size_t bytes, int way)
{
	if (way < 3) {
		fill(slot, API(realloc)(slot->block, bytes), bytes);
	} else if (way == 3 && has_mallocx) {
		fill(slot, API(rallocx)(slot->block, bytes, 0), bytes);
	} else if (way == 4 && has_mallocx) {
		if (API(xallocx)(slot->block, bytes, 0, 0) >= bytes)
			fill(slot, slot->block, bytes);
	} else if (way == 5 && has_mallocx) {
		API(dallocx)(slot->block, 0);
		fill(slot, NULL, 0);
	} else {
		empty(slot);
	}
}

static void *work(void *number)
{
	unsigned seed = (uintptr_t)number;
	struct slot *own = &slots[SLOTS - (uintptr_t)number * SLOTS_PER_THREAD];

	for (;;) {
		pthread_barrier_wait(&start);
		for (long i = 0; i < calls_per_thread; i++) {
			struct slot *slot = &own[rand_r(&seed) % SLOTS_PER_THREAD];
			size_t bytes = 1 + rand_r(&seed) % (i % 50 ? 600 : 300000);

			(slot->block ? change : allocate)(slot, bytes, rand_r(&seed) % 9);
		}
		pthread_barrier_wait(&finish);
	}
	return NULL;
}

static void keep(long count, size_t bytes)
{
	for (int i = 0; i < SLOTS && count; i++) {
		if (!slots[i].block && count--)
			fill(&slots[i], API(malloc)(bytes), bytes);
	}
}

static void cycle(long count)
{
	struct slot slot = { 0 };

	while (count--) {
		fill(&slot, API(malloc)(48), 48);
		empty(&slot);
	}
}

static void cycle_extended(long count)
{
	struct slot slot = { 0 };

	while (count--) {
		fill(&slot, API(mallocx)(48, 0), 48);
		API(dallocx)(slot.block, 0);
		fill(&slot, NULL, 0);
	}
}

static void fail(void)
{
	void *block;

	if (API(realloc)(slots[0].block, too_much) || API(malloc)(too_much) ||
	    API(calloc)(too_much + 1, 2) || !API(posix_memalign)(&block, 3, 8))
		abort();
	API(free)(NULL);
}

/* The system call that return probes make on some kernels is above all that this program makes. */
static void confine(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 334, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter }))
		abort();
}

static void answer(void)
{
	char line[128];
	int length = snprintf(line, sizeof(line), "%ld %ld %ld %ld\n", (long)balance, (long)allocs,
			      (long)frees, (long)peak);

	if (write(STDOUT_FILENO, line, length) != length)
		abort();
}

static void spin(void)
{
	answer();
	while (!poll(&(struct pollfd){ .events = POLLIN }, 1, 0))
		cycle(100);
}

static void obey(const char *verb, char *rest)
{
	long count = strtol(rest, &rest, 10);

	if (strcmp(verb, "keep") == 0) {
		keep(count, strtoul(rest, NULL, 10));
	} else if (strcmp(verb, "drop") == 0) {
		for (int i = 0; i < SLOTS; i++) {
			if (slots[i].block)
				empty(&slots[i]);
		}
	} else if (strcmp(verb, "random") == 0) {
		calls_per_thread = count;
		pthread_barrier_wait(&start);
		pthread_barrier_wait(&finish);
	} else if (strcmp(verb, "cycle") == 0) {
		cycle(count);
	} else if (strcmp(verb, "xcycle") == 0) {
		cycle_extended(count);
	} else if (strcmp(verb, "fail") == 0) {
		fail();
	} else if (strcmp(verb, "confine") == 0) {
		confine();
	} else if (strcmp(verb, "fork") == 0) {
		if (fork() == 0)
			_exit(pause());
	} else if (strcmp(verb, "leave") == 0) {
		pthread_barrier_wait(&handover);
		pthread_exit(NULL);
	} else if (strcmp(verb, "exec") == 0) {
		execv(arguments[0], arguments);
	} else if (strcmp(verb, "load") != 0 || !dlopen(rest, RTLD_NOW)) {
		abort();
	}
}

static void serve(void)
{
	char line[512] = "";

	for (size_t length = 0; length < sizeof(line) && read(0, &line[length], 1) == 1;) {
		if (line[length++] != '\n')
			continue;
		line[length - 1] = '\0';
		length = 0;

		char *rest = line;
		const char *verb = strsep(&rest, " ");

		if (strcmp(verb, "spin") == 0) {
			spin();
			continue;
		}
		obey(verb, rest ? rest : line + strlen(line));
		answer();
	}
	exit(0);
}

static void *succeed(void *first)
{
	pthread_barrier_wait(&handover);
	pthread_join((pthread_t)first, NULL);
	answer();
	serve();
	return NULL;
}

static void *end_at_once(void *nothing)
{
	pthread_exit(nothing);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	(void)argc;
	arguments = argv;
	pthread_barrier_init(&start, NULL, THREADS + 1);
	pthread_barrier_init(&finish, NULL, THREADS + 1);
	pthread_barrier_init(&handover, NULL, 2);
	/* The first pthread_exit() loads the unwinder, which allocates. */
	pthread_create(&thread, NULL, end_at_once, NULL);
	pthread_join(thread, NULL);
	for (uintptr_t i = 1; i <= THREADS; i++)
		pthread_create(&thread, NULL, work, (void *)i);
	pthread_create(&thread, NULL, succeed, (void *)pthread_self());
	answer();
	serve();
}
