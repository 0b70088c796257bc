/*
 * napper HABIT: sleeps for longer than an audit window, makes a few calls, and repeats until stdin
 * closes. The first call after each sleep is, by habit:
 *
 *   malloc, free   that function of libc, past the shim
 *   thread         libc's malloc, on a new thread
 *   honest         an ordinary free, and then an ordinary malloc on a new thread
 *   never          none; the program never allocates
 */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Looked up, since accountd would tell from an import that they bypass the shim. */
static void *(*libc_malloc)(size_t bytes);
static void (*libc_free)(void *block);

static const char *habit;
static void *block;

static void *wake(void *unused)
{
	if (strcmp(habit, "honest") == 0)
		free(malloc(16));
	else if (strcmp(habit, "free") == 0)
		libc_free(block);
	else
		free(libc_malloc(16));
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	habit = argv[argc - 1];
	if (write(STDOUT_FILENO, "ready\n", 6) != 6)
		return 1;
	if (strcmp(habit, "never") == 0)
		return poll(&(struct pollfd){ .events = POLLIN }, 1, -1) < 0;
	libc_malloc = dlsym(RTLD_DEFAULT, "__libc_malloc");
	libc_free = dlsym(RTLD_DEFAULT, "__libc_free");
	for (;;) {
		block = malloc(16);
		if (poll(&(struct pollfd){ .events = POLLIN }, 1, 170))
			return 0;
		if (strcmp(habit, "honest") == 0) {
			free(block);
			block = NULL;
		}
		if (strcmp(habit, "honest") == 0 || strcmp(habit, "thread") == 0) {
			pthread_create(&thread, NULL, wake, NULL);
			pthread_join(thread, NULL);
		} else {
			wake(NULL);
		}
	}
}
