/*
 * A service that churns flat out, and leaks from one function of its own.
 *
 * usage: service THREADS [copied-free]
 * With 0 threads it only obeys. With a negative number the first thread churns too, and never
 * obeys. Each line of stdin is a command, which it answers with one line:
 *
 * - leak: leaks 32 MiB from leak_on_request
 * - release: frees that again
 * - load PATH: loads a library, and leaks 32 MiB from it
 * - fork: starts a child that leaks from leak_in_child, and prints its pid
 * - whose: prints the files that malloc leads to, by its own slot and by dlsym
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

enum { BLOCK_BYTES = 1024, BLOCKS = 32 * 1024, CACHED = 2000, MOST_LEAKED = 4 << 20 };

static void *requested[BLOCKS];
static void (*volatile copied_free)(void *block);

KEEP static void *parse_body(size_t bytes)
{
	return memset(malloc(bytes), 1, bytes);
}

KEEP static void leak_session(void)
{
	memset(malloc(200), 1, 200);
}

KEEP static void leak_on_request(void)
{
	for (size_t i = 0; i < BLOCKS; i++)
		requested[i] = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
}

KEEP static void leak_in_child(void)
{
	for (size_t i = 0; i < BLOCKS; i++)
		memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
}

static void *churn(void *unused)
{
	void *cache[CACHED] = { 0 };
	unsigned seed = 1, leaked = 0;

	for (unsigned long request = 0;; request++) {
		void **entry = &cache[rand_r(&seed) % CACHED];

		if (copied_free)
			copied_free(*entry);
		else
			free(*entry);
		*entry = parse_body(64 + rand_r(&seed) % 2000);
		if (request % 100 == 0 && leaked++ < MOST_LEAKED)
			leak_session();
	}
	return unused;
}

static const char *file_of(void *address)
{
	Dl_info info;

	return dladdr(address, &info) ? info.dli_fname : "?";
}

static void fork_leaker(void)
{
	pid_t child = fork();

	if (child)
		return;
	leak_in_child();
	printf("%d\n", getpid());
	for (;;)
		pause();
}

static void obey(const char *line)
{
	if (strcmp(line, "leak") == 0) {
		leak_on_request();
	} else if (strcmp(line, "release") == 0) {
		for (size_t i = 0; i < BLOCKS; i++)
			free(requested[i]);
	} else if (strncmp(line, "load ", 5) == 0) {
		((void (*)(void))dlsym(dlopen(line + 5, RTLD_LAZY), "leak_in_library"))();
	} else if (strcmp(line, "fork") == 0) {
		fork_leaker();
		return;
	} else if (strcmp(line, "whose") == 0) {
		printf("%s %s ", file_of((void *)malloc), file_of(dlsym(RTLD_NEXT, "malloc")));
	}
	puts("ok");
}

int main(int argc, char **argv)
{
	int threads = (int)strtol(argv[1], NULL, 10);
	char line[4096];

	setlinebuf(stdout);
	if (argc > 2)
		copied_free = free;
	puts("ready");
	for (int i = 0; i < abs(threads) - (threads < 0); i++)
		pthread_create(&(pthread_t){ 0 }, NULL, churn, NULL);
	if (threads < 0)
		churn(NULL);
	while (fgets(line, sizeof(line), stdin))
		obey(strtok(line, "\n"));
	return 0;
}
