/* family SHAPE [ARG]: makes a process tree in which each process ends with a known balance. */
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

/* Child i inherits 1,000 bytes and adds i + 1. */
static void fork_children(long count)
{
	for (long i = 0; i < count; i++) {
		if (fork() == 0) {
			kept = malloc(i + 1);
			_exit(0);
		}
		wait(NULL);
	}
}

/* The daemon allocates only once both its forebears have gone and stdin has ended. */
static void daemonise(void)
{
	char byte;

	if (fork() != 0)
		return;
	if (setsid() < 0 || fork() != 0)
		_exit(0);
	while (read(STDIN_FILENO, &byte, 1) > 0)
		continue;
	kept = malloc(7000);
	_exit(0);
}

static void vfork_and_exec(char **argv)
{
	/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): it is what is being tested */
	if (vfork() == 0) {
		execv(argv[0], argv);
		_exit(127);
	}
}

int main(int argc, char **argv)
{
	const char *shape = argc > 1 ? argv[1] : "";
	pid_t child;

	kept = malloc(1000);
	if (strcmp(shape, "fork") == 0)
		fork_children(strtol(argv[2], NULL, 10));
	else if (strcmp(shape, "daemon") == 0)
		daemonise();
	else if (strcmp(shape, "vfork") == 0)
		vfork_and_exec(argv + 2);
	else if (strcmp(shape, "spawn") == 0)
		posix_spawn(&child, argv[2], NULL, NULL, argv + 2, environ);
	else if (strcmp(shape, "exec") == 0)
		execv(argv[2], argv + 2);
	if (strcmp(shape, "daemon") != 0)
		wait(NULL);
	return 0;
}
