/*
 * A parent that fills SHARED_MIB and forks WORKERS, who share it. Then, until its stdin closes:
 *   family idle WORKERS SHARED_MIB   nothing happens
 *   family copy ...                  the parent writes over its data, so that each page is copied
 *   family leak ...                  the third worker leaks
 *   family hoard ...                 the third worker holds 64 MiB more than the others
 *   family late ...                  the workers are forked once a line comes on stdin
 * Each worker takes the title "worker N".
 */
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20, STEP_MS = 50, STEP_BYTES = 512 << 10, MAX_STEPS = 1000 };

static char *fill(size_t bytes)
{
	return memset(malloc(bytes), 1, bytes);
}

static bool goes_on(void)
{
	return poll(&(struct pollfd){ .fd = STDIN_FILENO }, 1, STEP_MS) == 0;
}

static void work(int number, const char *mode, char *title)
{
	size_t room = strlen(title) + 1;

	memset(title, 0, room);
	snprintf(title, room, "worker %d", number);
	fill(number == 3 && strcmp(mode, "hoard") == 0 ? 65 * MIB : MIB);
	for (int step = 0; goes_on(); step++) {
		if (number == 3 && strcmp(mode, "leak") == 0 && step < MAX_STEPS) {
			for (int i = 0; i < STEP_BYTES / 4096; i++)
				fill(4096);
		}
	}
	_exit(0);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;

	size_t shared_bytes = strtoul(argv[3], NULL, 10) * MIB;
	char *shared = fill(shared_bytes);

	if (strcmp(argv[1], "late") == 0)
		getchar();
	for (int number = 1; number <= strtol(argv[2], NULL, 10); number++) {
		if (fork() == 0)
			work(number, argv[1], argv[0]);
	}
	puts("ready");
	fflush(stdout);
	for (size_t at = 0; goes_on(); at += STEP_BYTES) {
		if (strcmp(argv[1], "copy") == 0 && at < shared_bytes)
			memset(shared + at, 2, STEP_BYTES);
	}
	while (wait(NULL) > 0)
		;
	free(shared);
	return 0;
}
