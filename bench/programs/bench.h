/* bench: what the benchmark programs share. Each prints its figures as one line of JSON. */
#ifndef ACCOUNTD_BENCH_H
#define ACCOUNTD_BENCH_H

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline double now_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* Knuth's 64-bit congruential generator. Only the high bits are random. */
static inline uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return *state;
}

/* From 8 to 512 bytes. */
static inline size_t small_size(uint64_t random)
{
	return 8 + (((random >> 48) * 505) >> 16);
}

/* An index below a power of two, from other bits than the size. */
static inline size_t pick(uint64_t random, size_t live)
{
	return (random >> 24) & (live - 1);
}

static inline size_t parse_count(const char *text)
{
	char *end;
	size_t count = strtoull(text, &end, 10);

	if (end == text || *end)
		errx(2, "'%s' is not a count", text);
	return count;
}

/* Says where the program stands, and waits there for a line of input or its end. */
static inline void pause_at(const char *stage)
{
	puts(stage);
	fflush(stdout);
	for (int next = 0; next != '\n' && next != EOF;)
		next = getchar();
}

#endif
