/*
 * mapper: holds memory in the ways that lie beside a heap, as its arguments and then its input ask.
 * It answers each with a number, which is 0 unless the step says otherwise. A step is NAME or
 * NAME=A[,B]. The steps after "forever" are repeated twenty times a second.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { KIB = 1024, MIB = 1 << 20, PAGE = 4096, HUGE_PAGE = 2 * MIB };
/* Of Linux 5.4, 6.1 and 6.13. */
enum { PAGE_OUT = 21, COLLAPSE = 25, INSTALL_GUARD = 102 };

static size_t answer, first, second; /* of the step under way */
static sem_t done;
static void *volatile kept; /* the latest of the blocks that are never freed */

static char *touched(void *memory, size_t bytes)
{
	if (!memory || memory == MAP_FAILED)
		abort();
	return memset(memory, 1, bytes);
}

static char *anonymous(size_t bytes, int flags)
{
	return mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

static void *use_stack(void *unused)
{
	volatile char frame[64 * KIB];

	touched((char *)frame, sizeof(frame));
	sem_post(&done);
	return unused;
}

static void run_threads(void *(*work)(void *), pthread_attr_t *attributes)
{
	pthread_t thread;

	for (size_t i = 0; i < first; i++) {
		if (pthread_create(&thread, attributes, work, NULL))
			abort();
		sem_wait(&done);
	}
}

/* So many threads end, and are never joined. With a second figure, they have no guard. */
static void unjoined(void)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	if (second)
		pthread_attr_setguardsize(&attributes, 0);
	run_threads(use_stack, &attributes);
}

/* Likewise, with stacks as glibc 2.42 makes them: one mapping, whose guards are only marked. */
static void marked(void)
{
	char *stacks = anonymous(first * MIB, MAP_PRIVATE | MAP_STACK);
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	for (size_t i = 0; i < first; i++, sem_wait(&done)) {
		madvise(stacks + i * MIB, PAGE, INSTALL_GUARD);
		pthread_attr_setstack(&attributes, stacks + i * MIB, MIB);
		pthread_create(&thread, &attributes, use_stack, NULL);
	}
}

static void *stay(void)
{
	sem_post(&done);
	pause();
	return NULL;
}

static void *fill_cache(void *unused)
{
	void *blocks[200];

	(void)unused;
	for (size_t bytes = 24; bytes <= second; bytes += bytes < KIB ? 16 : bytes / 5) {
		size_t count = bytes < KIB ? 200 : 20;

		for (size_t i = 0; i < count; i++)
			blocks[i] = touched(malloc(bytes), bytes);
		for (size_t i = 0; i < count; i++)
			free(blocks[i]);
	}
	return stay();
}

/* So many threads free blocks of every size up to the second figure, and then sleep. */
static void caches(void)
{
	run_threads(fill_cache, NULL);
}

/* The oldest block goes first, so that the thread's cache does not keep the top of the heap. */
static void *burst(void *unused)
{
	void **oldest = NULL, **link = (void **)&oldest;

	(void)unused;
	for (size_t bytes = 0; bytes < 8 * MIB; bytes += second)
		link = *link = touched(malloc(second), second);
	*link = NULL;
	for (void **next; oldest; oldest = next) {
		next = *oldest;
		free(oldest);
	}
	return stay();
}

/* So many threads each use and free 8 MiB, in blocks of the second figure's size. */
static void bursts(void)
{
	run_threads(burst, NULL);
}

/* So many blocks of so many KiB. */
static void leak(void)
{
	for (size_t i = 0; i < first; i++)
		kept = touched(malloc(second * KIB), second * KIB);
}

/* Freeing a mapped block of so many MiB raises glibc's thresholds. */
static void spike(void)
{
	free(touched(malloc(first * MIB), first * MIB));
}

/* One buffer grows by so many KiB. */
static void enlarge(void)
{
	static char *buffer;
	static size_t bytes;

	bytes += first * KIB;
	buffer = touched(realloc(buffer, bytes), bytes);
}

/* So many KiB. With a second figure, a gap keeps the mapping apart from the next. */
static void map(void)
{
	char *memory = touched(anonymous(first * KIB + PAGE, MAP_PRIVATE), first * KIB);

	mprotect(memory + first * KIB, second ? PAGE : 0, PROT_READ);
}

static void share(void)
{
	touched(anonymous(first * KIB, MAP_SHARED), first * KIB);
}

static void lazy(void)
{
	madvise(touched(anonymous(first * MIB, MAP_PRIVATE), first * MIB), first * MIB, MADV_FREE);
}

/* Maps a new file of so many KiB in the current folder. */
static void map_file(void)
{
	static int files;
	char name[32];
	int fd;

	snprintf(name, sizeof(name), "segment-%d.log", files++);
	fd = open(name, O_CREAT | O_RDWR, 0600);
	if (ftruncate(fd, (off_t)(first * KIB)))
		abort();
	touched(mmap(NULL, first * KIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), first * KIB);
	close(fd);
}

/* Loads a copy of ./original.so under a random name, as programs that unpack a library do. */
static void load(void)
{
	char name[] = "./libcopyXXXXXX.so", bytes[PAGE];
	int from = open("original.so", O_RDONLY), to = mkstemps(name, 3);

	for (ssize_t got; (got = read(from, bytes, sizeof(bytes))) > 0;)
		answer += write(to, bytes, got) != got;
	close(from);
	close(to);
	if (!dlopen(name, RTLD_NOW))
		abort();
	unlink(name);
}

/* So many MiB in huge pages, with the second figure's KiB of each written. */
static void write_sparsely(char *memory)
{
	for (size_t at = 0; at < first * MIB; at += HUGE_PAGE)
		touched(memory + at, second * KIB);
}

static void huge(void)
{
	char *block = aligned_alloc(HUGE_PAGE, first * MIB);

	madvise(block, first * MIB, MADV_HUGEPAGE);
	write_sparsely(block);
}

/* The same outside the heap, in small pages that the kernel then joins. */
static void collapse(void)
{
	char *memory = anonymous(first * MIB + HUGE_PAGE, MAP_PRIVATE);

	memory += -(uintptr_t)memory % HUGE_PAGE;
	write_sparsely(memory);
	madvise(memory, first * MIB, COLLAPSE);
}

static void no_huge(void)
{
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

/* Sends to swap up to so many KiB from the start of each private mapping. */
static void page_out(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");

	for (char line[512], *rest; fgets(line, sizeof(line), maps);) {
		size_t start = strtoul(line, &rest, 16),
		       bytes = strtoul(rest + 1, NULL, 16) - start;

		if (strstr(line, " rw-p "))
			madvise((void *)start, bytes < first * KIB ? bytes : first * KIB, PAGE_OUT);
	}
	fclose(maps);
}

static void trim(void)
{
	malloc_trim(0);
}

static void control(const char *name, void *old, size_t *old_bytes, void *new, size_t new_bytes)
{
	int (*mallctl)(const char *, void *, size_t *, void *, size_t) =
		dlsym(RTLD_DEFAULT, "mallctl");

	mallctl(name, old, old_bytes, new, new_bytes);
}

static void decay(void)
{
	control("arena.4096.decay", NULL, NULL, NULL, 0);
}

/* Answers with the bytes that jemalloc has handed out, to its thread caches too. */
static void allocated(void)
{
	control("epoch", NULL, NULL, &(uint64_t){ 1 }, sizeof(uint64_t));
	control("stats.allocated", &answer, &(size_t){ sizeof(answer) }, NULL, 0);
}

/* The same of glibc. */
static void in_use(void)
{
	answer = mallinfo2().uordblks;
}

/* Allocates so many MiB in blocks of 4 KiB, and frees them. */
static void churn(void)
{
	size_t count = first * MIB / PAGE;
	void **blocks = malloc(count * sizeof(*blocks));

	for (size_t i = 0; i < count; i++)
		blocks[i] = touched(malloc(PAGE), PAGE);
	for (size_t i = 0; i < count; i++)
		free(blocks[i]);
	free(blocks);
}

#define STEP(name)                                                                                 \
	{                                                                                          \
#name, name                                                                        \
	}

static const struct step {
	const char *name;
	void (*take)(void);
} steps[] = {
	STEP(unjoined), STEP(marked),  STEP(caches),	STEP(bursts),	STEP(leak),
	STEP(spike),	STEP(enlarge), STEP(map),	STEP(share),	STEP(lazy),
	STEP(map_file), STEP(load),    STEP(huge),	STEP(collapse), STEP(no_huge),
	STEP(page_out), STEP(trim),    STEP(allocated), STEP(in_use),	STEP(churn),
	STEP(decay),
};

static void take(const char *word)
{
	size_t length = strcspn(word, "=\n");
	char *rest = NULL;

	first = word[length] == '=' ? strtoul(word + length + 1, &rest, 10) : 0;
	second = rest && *rest == ',' ? strtoul(rest + 1, NULL, 10) : 0;
	answer = 0;
	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
		if (strlen(steps[i].name) == length && !strncmp(word, steps[i].name, length)) {
			steps[i].take();
			return;
		}
	}
	abort();
}

__attribute__((noreturn)) static void repeat(char **words)
{
	for (;; usleep(50000)) {
		for (char **word = words; *word; word++)
			take(*word);
	}
}

int main(int argc, char **argv)
{
	char line[100];
	int at = 1;

	setvbuf(stdout, NULL, _IONBF, 0);
	sem_init(&done, 0, 0);
	for (; at < argc && strcmp(argv[at], "forever") != 0; at++)
		take(argv[at]);
	printf("%zu\n", answer);
	if (at < argc)
		repeat(argv + at + 1);
	while (fgets(line, sizeof(line), stdin)) {
		take(line);
		printf("%zu\n", answer);
	}
	return 0;
}
