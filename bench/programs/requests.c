/*
 * requests COUNT: a busy service, which fills two short-lived blocks for each request, renews a
 * cache and leaks a little. It pauses before and after the timed part.
 */
#include <string.h>

#include "bench.h"

enum { CACHED = 1 << 14, LEAKED_BYTES = 200 };

static void *filled(size_t bytes)
{
	void *block = malloc(bytes);

	if (!block)
		errx(1, "out of memory");
	return memset(block, 1, bytes);
}

static void serve(size_t count)
{
	static void *cache[CACHED];
	static uint64_t seed = 1;

	for (size_t i = 0; i < count; i++) {
		void *header = filled(small_size(next_random(&seed)) / 2);
		void *body = filled(small_size(next_random(&seed)) * 4);

		if (i % 4 == 0) {
			void **entry = &cache[pick(next_random(&seed), CACHED)];

			free(*entry);
			*entry = filled(small_size(seed));
		}
		if (i % 100 == 0)
			filled(LEAKED_BYTES);
		free(header);
		free(body);
	}
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: requests COUNT");

	size_t count = parse_count(argv[1]);

	serve((size_t)CACHED * 40);
	pause_at("ready");

	double start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);

	serve(count);
	printf("{\"ns\": %f}\n", (now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (double)count);
	pause_at("done");
	return 0;
}
