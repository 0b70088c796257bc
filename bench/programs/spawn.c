/*
 * spawn exec|fork COUNT: times children that allocate one block and exit, from start to wait.
 *
 * The block matters: a forked child opens its page at its first call.
 */
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

__attribute__((noreturn)) static void be_child(void)
{
	_exit(malloc(100) ? 0 : 1);
}

static pid_t start_fork(void)
{
	pid_t pid = fork();

	if (pid == 0)
		be_child();
	return pid;
}

static pid_t start_exec(char *self)
{
	char *argv[] = { self, NULL };
	pid_t pid;

	return posix_spawn(&pid, self, NULL, NULL, argv, environ) ? -1 : pid;
}

int main(int argc, char **argv)
{
	size_t count;
	double start_ns;

	if (argc == 1)
		be_child();
	if (argc != 3)
		errx(2, "usage: spawn exec|fork COUNT");
	count = parse_count(argv[2]);

	start_ns = now_ns(CLOCK_MONOTONIC);
	for (size_t i = 0; i < count; i++) {
		pid_t pid = strcmp(argv[1], "fork") == 0 ? start_fork() : start_exec(argv[0]);
		int status;

		if (pid < 0 || waitpid(pid, &status, 0) != pid || status != 0)
			errx(1, "a child failed");
	}
	printf("{\"us\": %f}\n", (now_ns(CLOCK_MONOTONIC) - start_ns) / 1e3 / (double)count);
	return 0;
}
