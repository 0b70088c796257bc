/*
 * tracker ROUNDS: times the bookkeeping of live blocks alone, with no allocator behind it.
 *
 * With 2,048 blocks tracked, it notes as many again, forgets those, and frees as many that were
 * never noted. The addresses are scattered over a heap of 4 MiB that is never touched.
 */
#include "accountd.h"
#include "bench.h"

enum { TRACKED = 2048, SPACING_BYTES = 512, PLACES = 4 * TRACKED, LAG_BYTES = 64 * 1024 };

static _Alignas(4096) char heap[PLACES][SPACING_BYTES];

static struct {
	void *address;
	size_t bytes;
} blocks[PLACES];

static double time_allocs(size_t first)
{
	double start_ns = now_ns(CLOCK_MONOTONIC);

	for (size_t i = first; i < first + TRACKED; i++)
		accountd_note_alloc(blocks[i].address, blocks[i].bytes);
	return now_ns(CLOCK_MONOTONIC) - start_ns;
}

static double time_frees(size_t first)
{
	double start_ns = now_ns(CLOCK_MONOTONIC);

	for (size_t i = first; i < first + TRACKED; i++)
		accountd_note_free(blocks[i].address);
	return now_ns(CLOCK_MONOTONIC) - start_ns;
}

int main(int argc, char **argv)
{
	double alloc_ns = 0;
	double free_ns = 0;
	double untracked_ns = 0;
	uint64_t seed = 1;
	size_t held_bytes = 0;
	size_t rounds;
	double calls;

	if (argc != 2)
		errx(2, "usage: tracker ROUNDS");
	rounds = parse_count(argv[1]);
	for (size_t i = 0; i < PLACES; i++) {
		/* An odd multiplier visits every place once. */
		blocks[i].address = heap[i * 2654435761U % PLACES];
		blocks[i].bytes = small_size(next_random(&seed));
		held_bytes += i < TRACKED ? blocks[i].bytes : 0;
	}

	time_allocs(0);
	for (size_t round = 0; round < rounds; round++) {
		alloc_ns += time_allocs(TRACKED);
		free_ns += time_frees(TRACKED);
		untracked_ns += time_frees(2 * TRACKED);
	}
	if (labs((long)(accountd_balance() - held_bytes)) >= LAG_BYTES)
		errx(1, "the balance is %zu, not %zu", accountd_balance(), held_bytes);

	calls = (double)rounds * TRACKED;
	printf("{\"Allocate, tracked\": %f, \"Free, tracked\": %f, \"Free, untracked\": %f}\n",
	       alloc_ns / calls, free_ns / calls, untracked_ns / calls);
	return 0;
}
