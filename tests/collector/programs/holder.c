/* Obeys one order a line from stdin, and answers each with "ok". It allocates nothing else. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "accountd.h"

static void *held;
static struct accountd_pool *pool;

static void *serve(void *unused);

static void obey(const char *order, char *word)
{
	size_t bytes = strtoull(word, NULL, 10);
	pthread_t thread;

	if (strcmp(order, "hold") == 0) {
		free(held);
		held = bytes ? memset(malloc(bytes), 1, bytes) : NULL;
	} else if (strcmp(order, "pool") == 0) {
		pool = accountd_pool_open("buffers", bytes);
	} else if (strcmp(order, "grow") == 0) {
		accountd_pool_grow(pool, bytes);
	} else if (strcmp(order, "shrink") == 0) {
		accountd_pool_shrink(pool, bytes);
	} else if (strcmp(order, "mark") == 0) {
		accountd_mark(word);
	} else if (strcmp(order, "name") == 0) {
		prctl(PR_SET_NAME, word);
	} else if (strcmp(order, "exec") == 0) {
		execl(word, word, NULL);
	} else if (strcmp(order, "exit") == 0) {
		exit((int)bytes);
	} else if (strcmp(order, "leave") == 0) {
		pthread_create(&thread, NULL, serve, NULL);
		pthread_exit(NULL);
	}
}

static void *serve(void *unused)
{
	char line[512];

	while (write(STDOUT_FILENO, "ok\n", 3) == 3) {
		ssize_t length = read(STDIN_FILENO, line, sizeof(line) - 1);

		if (length <= 0)
			exit(0);
		line[length - 1] = '\0';

		char *word = strchrnul(line, ' ');

		if (*word)
			*word++ = '\0';
		obey(line, word);
	}
	return unused;
}

int main(void)
{
	serve(NULL);
}
