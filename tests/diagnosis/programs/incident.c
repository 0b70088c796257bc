/*
 * incident NAME [fixed|otherwise]: has one memory problem, or with `fixed` does the same work
 * without it. Where a remedy offers two ways, `otherwise` takes the second.
 *
 * It sets itself up, says "ready", and then takes a step twenty times a second. A line of input is
 * the name of a function that releases memory, such as malloc_trim; it answers "done". At the
 * line "exit" it frees its queue and ends.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SITE __attribute__((noinline)) static

enum { KIB = 1 << 10, MIB = 1 << 20, PAGE = 4 * KIB, STEP_BYTES = 192 * KIB, MOST_STEPS = 4000 };

#ifdef PREFIXED
/* Debian's jemalloc under new names still reads MALLOC_CONF. One built with a prefix does this. */
char *__wrap_secure_getenv(const char *name);
char *__wrap_secure_getenv(const char *name)
{
	return getenv(strcmp(name + 1, "ALLOC_CONF") ? name : "JE_MALLOC_CONF");
}
int je_mallctl(const char *, void *, size_t *, void *, size_t);
#endif

static bool fixed, otherwise;
static size_t steps;
static void *volatile kept;
static pthread_barrier_t turn;

static void *written(void *memory, size_t bytes)
{
	if (!memory || memory == MAP_FAILED)
		abort();
	return memset(memory, 1, bytes);
}

static void *map(size_t bytes, int flags, int fd)
{
	return mmap(NULL, bytes, PROT_READ | PROT_WRITE,
		    flags | (fd < 0 ? MAP_ANONYMOUS | MAP_NORESERVE : 0), fd, 0);
}

static void control(const char *name)
{
#ifdef PREFIXED
	je_mallctl(name, NULL, NULL, NULL, 0);
#else
	int (*mallctl)(const char *, void *, size_t *, void *, size_t) =
		dlsym(RTLD_DEFAULT, "mallctl");

	mallctl(name, NULL, NULL, NULL, 0);
#endif
}

/* Blocks are chained through their first word. */
static void push(void **chain, void **block)
{
	*block = *chain;
	*chain = block;
}

static void free_chain(void **chain)
{
	for (void *next; *chain; *chain = next) {
		next = *(void **)*chain;
		free(*chain);
	}
}

SITE void fill_batch(void **chain, size_t bytes, size_t block_bytes)
{
	for (size_t i = 0; i < bytes / block_bytes; i++)
		push(chain, written(malloc(block_bytes), block_bytes));
}

static void *queue;

SITE void record_request(size_t bytes)
{
	for (size_t i = 0; i < bytes / 2000; i++)
		push(&queue, written(malloc(2000), 2000));
	if (fixed)
		free_chain(&queue);
}

static void leak(void)
{
	record_request(STEP_BYTES);
}

static void leak_under_batches(void)
{
	static void *batch;

	fill_batch(&batch, MIB, 64 * KIB);
	if (steps % 16 == 15)
		free_chain(&batch);
	record_request(STEP_BYTES / 3);
}

static void load_table(void)
{
	static void *table;

	fill_batch(&table, (size_t)200 * MIB, 4000);
}

/* As a vector that has just doubled. */
static void half_fill_table(void)
{
	kept = written(malloc((size_t)64 * MIB), (size_t)8 * MIB);
}

static void leak_slowly(void)
{
	record_request((size_t)4 * KIB);
}

static void fill_pool_slowly(void)
{
	static char *pool;

	if (!pool)
		pool = map((size_t)MOST_STEPS * PAGE, MAP_PRIVATE, -1);
	written(pool + steps * PAGE, PAGE);
}

static void leak_beside_warm_up(void)
{
	static char *pool;

	if (!pool)
		pool = map((size_t)MOST_STEPS * STEP_BYTES, MAP_PRIVATE, -1);
	written(pool + (fixed ? 0 : steps * STEP_BYTES), STEP_BYTES);
	record_request(STEP_BYTES / 4);
}

SITE void append_to_log(void)
{
	static size_t used, room = MIB / 2;
	static char *log;

	if (fixed && used > MIB)
		used = 0;
	if (!log || used + STEP_BYTES > room)
		log = realloc(log, room *= 2);
	written(log + used, STEP_BYTES);
	used += STEP_BYTES;
}

static void fill_table(void)
{
	static char *table;

	if (!table)
		table = malloc((size_t)MOST_STEPS * STEP_BYTES);
	written(table + (fixed ? 0 : steps * STEP_BYTES), STEP_BYTES);
}

SITE void *survivor(size_t bytes)
{
	return kept = written(malloc(bytes), bytes);
}

/* The survivor keeps glibc from shrinking its heap from the top. */
static void burst(size_t bytes)
{
	void *batch = NULL;

	fill_batch(&batch, bytes, 4000);
	survivor(5000);
	free_chain(&batch);
}

static void retain(void)
{
	for (int i = 0; i < (fixed ? 16 : 1); i++)
		burst(fixed ? 4 * MIB : 64 * MIB);
}

static void retain_locked(void)
{
	if (!fixed && mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT))
		abort();
	burst((size_t)64 * MIB);
}

static void in_turns(void *(*work)(void *), int threads)
{
	pthread_barrier_init(&turn, NULL, 2);
	for (pthread_t thread; threads--; pthread_barrier_wait(&turn))
		pthread_create(&thread, NULL, work, NULL);
}

static void *rest(void)
{
	pthread_barrier_wait(&turn);
	pause();
	return NULL;
}

static void *burst_and_rest(__attribute__((unused)) void *unused)
{
	burst((size_t)8 * MIB);
	return rest();
}

static void spread_over_arenas(void)
{
	in_turns(burst_and_rest, 7);
}

static void *decode_and_rest(__attribute__((unused)) void *unused)
{
	free(survivor((size_t)10 * MIB));
	return rest();
}

/* Freeing a mapped block raises glibc's thresholds to its size. */
static void raise_thresholds(void)
{
	free(survivor((size_t)12 * MIB));
	in_turns(decode_and_rest, 6);
}

static void *fill_cache_and_rest(__attribute__((unused)) void *unused)
{
	void *batch = NULL;

	for (size_t bytes = 2048; bytes <= (size_t)32 * KIB; bytes += bytes / 4) {
		fill_batch(&batch, 16 * bytes, bytes);
		free_chain(&batch);
	}
	if (fixed)
		control("thread.tcache.flush");
	return rest();
}

static void fill_thread_caches(void)
{
	in_turns(fill_cache_and_rest, 32);
}

/* One block in twelve survives. The fix allocates those first. */
static void scatter(void)
{
	enum { BLOCKS = 112000, BYTES = 256 };
	void *batch = NULL;

	for (size_t i = 0; i < BLOCKS; i++) {
		if (fixed ? i < BLOCKS / 12 : i % 12 == 0)
			survivor(BYTES);
		else
			fill_batch(&batch, BYTES, BYTES);
	}
	free_chain(&batch);
	/* glibc caches the first blocks freed, at the top of its heap, and so cannot shrink it. */
	if (fixed)
		malloc_trim(0);
}

static void map_and_forget(int flags, int fd)
{
	void *memory = written(map(STEP_BYTES, flags, fd), STEP_BYTES);

	if (fixed)
		munmap(memory, STEP_BYTES);
}

static void leak_mappings(void)
{
	map_and_forget(MAP_PRIVATE, -1);
}

static void leak_shared(void)
{
	map_and_forget(MAP_SHARED, -1);
}

static void keep_own_pool(void)
{
	size_t bytes = fixed ? 2 * MIB : 48 * MIB;

	written(map(bytes, MAP_PRIVATE, -1), bytes);
}

static void *use_stack(void *stays)
{
	char frame[STEP_BYTES];

	kept = written(frame, sizeof(frame));
	kept = NULL;
	if (stays)
		pause();
	return NULL;
}

static void forget_threads(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, use_stack, NULL);
	if (otherwise)
		pthread_detach(thread);
	else if (fixed)
		pthread_join(thread, NULL);
}

static void pile_up_threads(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, use_stack, fixed ? NULL : &turn);
	pthread_detach(thread);
}

static void *use_deep_stack(__attribute__((unused)) void *unused)
{
	size_t bytes = (size_t)4 * MIB;
	void *buffer = written(fixed ? map(bytes, MAP_PRIVATE, -1) : alloca(bytes), bytes);

	if (fixed)
		munmap(buffer, bytes);
	return rest();
}

static void deepen_stacks(void)
{
	in_turns(use_deep_stack, 10);
}

static void leak_file_mappings(void)
{
	int fd = open("/proc/self/exe", O_RDONLY);
	void *view = mmap(NULL, (size_t)16 * KIB, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);

	close(fd);
	if (fixed)
		munmap(view, (size_t)16 * KIB);
}

/* Each copy of PLUGIN is a new library to the loader. */
static void leak_libraries(void)
{
	static char image[256 * KIB];
	int from = open(getenv("PLUGIN") ?: "", O_RDONLY), to;
	ssize_t bytes = read(from, image, sizeof(image));
	char path[64];
	void *library;

	snprintf(path, sizeof(path), "./plugin-%zu.so", steps);
	to = open(path, O_WRONLY | O_CREAT, 0700);
	if (write(to, image, bytes) != bytes || close(to) || close(from) ||
	    !(library = dlopen(path, RTLD_NOW)))
		abort();
	unlink(path);
	if (fixed)
		dlclose(library);
}

static void grow_file(int fd)
{
	if (posix_fallocate(fd, lseek(fd, 0, SEEK_END), STEP_BYTES))
		abort();
}

static void leak_memfds(void)
{
	int fd = memfd_create("frame", 0);

	grow_file(fd);
	if (fixed)
		close(fd);
}

static void log_to_tmpfs(void)
{
	static int fd;

	if (!fd)
		fd = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
	grow_file(fd);
	if (fixed && ftruncate(fd, 0))
		abort();
}

static void neglect_sockets(void)
{
	static char message[STEP_BYTES / 2];
	int ends[2];

	for (int i = 0; i < 2; i++) {
		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) ||
		    write(ends[0], message, sizeof(message)) < 0)
			abort();
		if (otherwise ? read(ends[1], message, sizeof(message)) < 0
			      : fixed && (close(ends[0]) || close(ends[1])))
			abort();
	}
}

static void wander(void)
{
	enum { STRIDES = STEP_BYTES / PAGE };
	size_t bytes = (size_t)STRIDES * 2 * MIB;
	static char *range;

	if (!range || !otherwise)
		range = map(bytes, MAP_PRIVATE, -1);
	madvise(range, bytes, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < bytes; at += (size_t)2 * MIB)
		madvise(written(range + at, 1), PAGE, MADV_DONTNEED);
	if (fixed && !otherwise)
		munmap(range, bytes);
}

static void touch_sparsely(void)
{
	if (fixed && !otherwise)
		prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	for (int i = 0; i < 24; i++) {
		char *buffer = aligned_alloc((size_t)2 * MIB, (size_t)2 * MIB);

		madvise(buffer, (size_t)2 * MIB, otherwise ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
		kept = written(buffer, PAGE);
	}
}

static void free_lazily(void)
{
	size_t bytes = (size_t)48 * MIB;

	for (int i = 0; i < 12; i++)
		madvise(written(map(bytes / 12, MAP_PRIVATE, -1), bytes / 12), bytes / 12,
			fixed ? MADV_DONTNEED : MADV_FREE);
}

SITE void load_export(void)
{
	size_t bytes = fixed ? 4 * MIB : 96 * MIB;

	for (int i = 0; steps == 20 && i < (fixed ? 24 : 1); i++) {
		kept = written(malloc(bytes), bytes);
		free(kept);
	}
}

static void *fill_small_cache_and_rest(__attribute__((unused)) void *unused)
{
	void *batch = NULL;

	for (size_t bytes = 24; bytes <= KIB; bytes += 16)
		fill_batch(&batch, 7 * bytes, bytes);
	free_chain(&batch);
	return rest();
}

static void fill_small_caches(void)
{
	in_turns(fill_small_cache_and_rest, 150);
}

static void *only_rest(__attribute__((unused)) void *unused)
{
	return rest();
}

static void lock_stacks(void)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, otherwise ? 128 * KIB : 8 * MIB);
	if (pthread_setattr_default_np(&attributes) ||
	    mlockall(MCL_FUTURE | (fixed && !otherwise ? MCL_ONFAULT : 0)))
		abort();
	in_turns(only_rest, 6);
}

static void lock_pool(void)
{
	if (mlockall(MCL_FUTURE | (fixed ? MCL_ONFAULT : 0)))
		abort();
	written(map((size_t)48 * MIB, MAP_PRIVATE, -1), MIB);
}

static void keep_coroutine_stacks(void)
{
	for (int i = 0; i < 200; i++) {
		char *stack = written(map(STEP_BYTES, MAP_PRIVATE, -1), STEP_BYTES);

		mprotect(stack, PAGE, PROT_NONE);
		if (fixed && i > 4)
			munmap(stack, STEP_BYTES);
	}
}

static void compile(void)
{
	void *code = written(map(STEP_BYTES, MAP_PRIVATE, -1), STEP_BYTES);

	mprotect(code, STEP_BYTES, PROT_READ | PROT_EXEC);
	if (fixed)
		munmap(code, STEP_BYTES);
}

static void leak_pipes(void)
{
	int ends[2];

	if (pipe(ends) || (fixed && (close(ends[0]) || close(ends[1]))))
		abort();
}

static void spool(void)
{
	static char data[STEP_BYTES];
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "%s/part-%zu", otherwise ? "." : getenv("SPOOL"), steps);
	fd = open(path, O_WRONLY | O_CREAT, 0600);
	if (write(fd, data, sizeof(data)) < 0 || close(fd) || (fixed && !otherwise && unlink(path)))
		abort();
}

enum { TABLE_BYTES = 128 * MIB };
static char *inherited;

static void fork_reader(void)
{
	inherited = written(malloc(TABLE_BYTES), TABLE_BYTES);
	if (fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
	}
}

static void overwrite(void)
{
	written(inherited + (fixed ? 0 : steps % (TABLE_BYTES / STEP_BYTES) * STEP_BYTES),
		STEP_BYTES);
}

/* Nobody accepts the connection, so nobody reads it. The fix stops queueing at a limit. */
static void serve_slow_peer(void)
{
	static char message[STEP_BYTES];
	static int fd;

	if (!fd) {
		struct sockaddr_un address = { AF_UNIX, "" };
		socklen_t length = sizeof(address);
		int listener = socket(AF_UNIX, SOCK_STREAM, 0);

		fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
		if (bind(listener, (struct sockaddr *)&address, sizeof(address.sun_family)) ||
		    listen(listener, 1) ||
		    getsockname(listener, (struct sockaddr *)&address, &length) ||
		    connect(fd, (struct sockaddr *)&address, length))
			abort();
	}
	if (send(fd, message, sizeof(message), 0) < 0 && (!fixed || steps < 8))
		fill_batch(&queue, STEP_BYTES, 2000);
}

/* Each depth is a stack of its own. */
SITE void parse_nested(size_t depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		parse_nested(depth - 1);
	else
		record_request(STEP_BYTES);
	kept = NULL;
}

static void leak_from_many_stacks(void)
{
	parse_nested(steps % 24);
}

static const struct incident {
	const char *name;
	void (*set_up)(void);
	void (*step)(void);
} incidents[] = {
	{ "leak", NULL, leak },
	{ "leak-under-batches", NULL, leak_under_batches },
	{ "leak-beside-warm-up", NULL, leak_beside_warm_up },
	{ "leak-beside-table", load_table, leak_slowly },
	{ "leak-beside-vector", half_fill_table, leak },
	{ "slow-pool", NULL, fill_pool_slowly },
	{ "doubling", NULL, append_to_log },
	{ "filling", NULL, fill_table },
	{ "burst", retain, NULL },
	{ "locked", retain_locked, NULL },
	{ "arenas", spread_over_arenas, NULL },
	{ "arena-tops", raise_thresholds, NULL },
	{ "thread-caches", fill_thread_caches, NULL },
	{ "scatter", scatter, NULL },
	{ "mappings", NULL, leak_mappings },
	{ "shared", NULL, leak_shared },
	{ "own-pool", keep_own_pool, NULL },
	{ "unjoined", NULL, forget_threads },
	{ "threads", NULL, pile_up_threads },
	{ "deep-stacks", deepen_stacks, NULL },
	{ "files", NULL, leak_file_mappings },
	{ "libraries", NULL, leak_libraries },
	{ "memfds", NULL, leak_memfds },
	{ "tmpfs", NULL, log_to_tmpfs },
	{ "sockets", NULL, neglect_sockets },
	{ "page-tables", NULL, wander },
	{ "huge-pages", touch_sparsely, NULL },
	{ "lazy-free", free_lazily, NULL },
	{ "spike", NULL, load_export },
	{ "small-caches", fill_small_caches, NULL },
	{ "locked-stacks", lock_stacks, NULL },
	{ "locked-pool", lock_pool, NULL },
	{ "coroutines", keep_coroutine_stacks, NULL },
	{ "jit", NULL, compile },
	{ "pipes", NULL, leak_pipes },
	{ "spool", NULL, spool },
	{ "copies", fork_reader, overwrite },
	{ "slow-peer", NULL, serve_slow_peer },
	{ "many-stacks", NULL, leak_from_many_stacks },
};

static void release(const char *function)
{
	if (!strcmp(function, "malloc_trim"))
		malloc_trim(0);
	else if (!strncmp(function, "arena.", strlen("arena.")))
		control(function);
	else
		((void (*)(bool))dlsym(RTLD_DEFAULT, function))(true);
	puts("done");
}

int main(int argc, char **argv)
{
	const struct incident *incident = incidents;
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	struct rlimit files;
	char line[64];

	while (argc > 1 && strcmp(incident->name, argv[1]) != 0) {
		if (++incident == incidents + sizeof(incidents) / sizeof(*incidents))
			return 2;
	}
	fixed = argc > 2;
	otherwise = fixed && strcmp(argv[2], "otherwise") == 0;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	setvbuf(stdout, NULL, _IOLBF, 0);
	survivor(100);
	if (incident->set_up)
		incident->set_up();
	puts("ready");
	for (; steps < MOST_STEPS; steps++) {
		if (poll(&input, 1, 50) > 0) {
			if (scanf("%63s", line) != 1)
				input.fd = -1;
			else if (strcmp(line, "exit") == 0)
				break;
			else
				release(line);
		}
		if (incident->step)
			incident->step();
	}
	free_chain(&queue);
	usleep(300000);
	return 0;
}
