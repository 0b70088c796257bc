/*
 * check: what the programs that try the shim share. Each reads its own segment, never allocating,
 * and compares it with what it knows that it did.
 */
#ifndef TESTS_SHIM_CHECK_H
#define TESTS_SHIM_CHECK_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "format.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define check(condition) check_equal(!!(condition), 1)
#define check_equal(found, wanted) check_at(__LINE__, #found, (int64_t)(found), (int64_t)(wanted))

static inline void check_at(int line, const char *what, int64_t found, int64_t wanted)
{
	char text[512];

	if (found == wanted)
		return;
	snprintf(text, sizeof(text), "line %d: %s is %lld, not %lld\n", line, what,
		 (long long)found, (long long)wanted);
	_exit(write(STDOUT_FILENO, text, strlen(text)) < 0 ? 98 : 99);
}

/* A child's segment takes the address of its parent's. NULL if there is none. */
static inline const volatile struct format_head *own_segment(void)
{
	static const struct format_head *head;
	static char maps[1 << 20];
	size_t length = 0;

	if (head)
		return head;

	int fd = open("/proc/self/maps", O_RDONLY);

	for (ssize_t got; (got = read(fd, maps + length, sizeof(maps) - 1 - length)) > 0;)
		length += got;
	close(fd);
	maps[length] = '\0';
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
		if (strstr(line, "/memfd:accountd") && strstr(line, " rw-s 00000000 "))
			head = (const struct format_head *)strtoull(line, NULL, 16);
	}
	return head;
}

struct counts {
	int64_t bytes;
	int64_t allocs;
	int64_t frees;
	int64_t unknown_frees;
	int64_t untracked;
};

static inline struct counts counts_now(void)
{
	const volatile struct format_head *head = own_segment();

	check(head);

	struct format_counts all = { 0, 0, 0, 0 };

	for (uint32_t i = 0; i < head->header.slots_used; i++)
		format_add_slot(&all, (const struct format_slot *)&head->slots[i]);

	struct counts counts = { (int64_t)all.net_bytes, (int64_t)all.allocs, (int64_t)all.frees,
				 head->header.unknown_frees, head->header.untracked_calls };

	for (size_t i = 0; i < FORMAT_SHARES; i++)
		counts.bytes += head->header.light.shares[i].requested_bytes;
	return counts;
}

/* Checks what has changed since *before, with nothing lost, and moves that on. */
#define check_moved(before, bytes, allocs, frees)                                                  \
	check_moved_at(__LINE__, before, bytes, allocs, frees)

static inline void check_moved_at(int line, struct counts *before, int64_t bytes, int64_t allocs,
				  int64_t frees)
{
	struct counts now = counts_now();
	int64_t light_mean_bytes = own_segment()->header.light.mean_bytes;

	/* Light mode counts no calls, and its bytes are exact only if every block is a sample. */
	if (light_mean_bytes <= 1)
		check_at(line, "the change in bytes", now.bytes - before->bytes, bytes);
	if (!light_mean_bytes) {
		check_at(line, "the change in allocs", now.allocs - before->allocs, allocs);
		check_at(line, "the change in frees", now.frees - before->frees, frees);
	}
	check_at(line, "unknown frees", now.unknown_frees, before->unknown_frees);
	check_at(line, "untracked calls", now.untracked, before->untracked);
	*before = now;
}

static inline uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005U + 1442695040888963407U;
	return *state >> 24;
}

static inline pthread_t start_thread(void *(*work)(void *), void *argument)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	check_equal(pthread_create(&thread, &small, work, argument), 0);
	return thread;
}

static inline void check_child(pid_t child)
{
	int status = -1;

	check(child > 0);
	check_equal(waitpid(child, &status, __WALL), child);
	check_equal(status, 0);
}

struct scenario {
	const char *name;
	void (*run)(void);
};

/* With no argument, lists the scenarios. */
static inline int run_scenario(const struct scenario *scenarios, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++) {
		if (!name) {
			puts(scenarios[i].name);
		} else if (strcmp(name, scenarios[i].name) == 0) {
			scenarios[i].run();
			return write(STDOUT_FILENO, "ok\n", 3) == 3 ? 0 : 1;
		}
	}
	return name ? 2 : 0;
}

#endif
