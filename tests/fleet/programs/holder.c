/*
 * Prints its pid, then obeys lines on stdin and answers each with "ok":
 *   hold BYTES | leak BYTES (every 10 ms) | pool BYTES NAME | name 0 TEXT | exec 0 PROGRAM
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "accountd.h"

static void *volatile kept;

__attribute__((noinline)) static void hold_block(size_t bytes)
{
	kept = memset(malloc(bytes), 1, bytes);
}

/* By absolute deadlines, so that the rate holds on a busy machine. */
static void *leak(void *bytes)
{
	struct timespec next;

	clock_gettime(CLOCK_MONOTONIC, &next);
	for (;;) {
		hold_block((size_t)bytes);
		next.tv_nsec += 10000000;
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
	return NULL;
}

int main(void)
{
	char line[256];
	pthread_t thread;

	setlinebuf(stdout);
	printf("%d\n", getpid());
	while (fgets(line, sizeof(line), stdin)) {
		char *text;
		size_t bytes = strtoull(line + strlen("hold "), &text, 10);

		text[strcspn(text, "\n")] = '\0';
		if (strncmp(line, "hold", 4) == 0)
			hold_block(bytes);
		else if (strncmp(line, "leak", 4) == 0)
			pthread_create(&thread, NULL, leak, (void *)bytes);
		else if (strncmp(line, "pool", 4) == 0)
			accountd_pool_grow(accountd_pool_open(text + 1, 2 * bytes), bytes);
		else if (strncmp(line, "name", 4) == 0)
			prctl(PR_SET_NAME, text + 1);
		else if (strncmp(line, "exec", 4) == 0)
			execl(text + 1, text + 1, NULL);
		puts("ok");
	}
	return 0;
}
