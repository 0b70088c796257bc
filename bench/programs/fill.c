/*
 * fill BYTES SIZE: fills BYTES of heap with blocks of SIZE (0: from 8 to 512 at random).
 *
 * It pauses when the heap is full, when every other block is freed, and when all are freed and the
 * allocator has given the pages back.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <string.h>

#include "bench.h"

/* The blocks themselves form the list, so that the heap holds nothing else. */
struct block {
	struct block *next;
};

static void trim(void)
{
	int (*mallctl)(const char *, void *, size_t *, void *, size_t) =
		dlsym(RTLD_DEFAULT, "mallctl");

	if (!mallctl) {
		malloc_trim(0);
		return;
	}
	/* 4096 is MALLCTL_ARENAS_ALL. */
	if (mallctl("thread.tcache.flush", NULL, NULL, NULL, 0) ||
	    mallctl("arena.4096.purge", NULL, NULL, NULL, 0))
		errx(1, "jemalloc refused to purge");
}

int main(int argc, char **argv)
{
	struct block *first = NULL;
	struct block **last = &first;
	size_t heap_bytes;
	size_t size;
	uint64_t seed = 1;

	if (argc != 3)
		errx(2, "usage: fill BYTES SIZE");
	heap_bytes = parse_count(argv[1]);
	size = parse_count(argv[2]);

	for (size_t filled_bytes = 0; filled_bytes < heap_bytes;) {
		size_t bytes = size ? size : small_size(next_random(&seed));

		*last = malloc(bytes);
		if (!*last)
			errx(1, "out of memory");
		memset(*last, 0, bytes);
		last = &(*last)->next;
		filled_bytes += bytes;
	}
	pause_at("full");

	for (struct block *kept = first; kept && kept->next; kept = kept->next) {
		struct block *dropped = kept->next;

		kept->next = dropped->next;
		free(dropped);
	}
	pause_at("thinned");

	while (first) {
		struct block *block = first;

		first = block->next;
		free(block);
	}
	trim();
	pause_at("trimmed");
	return 0;
}
