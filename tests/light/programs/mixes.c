/*
 * mixes MIX MIB: for each seed on its input, builds a new heap of that size from a mix of block
 * sizes, replaces some of the blocks, and prints the requested bytes that are live.
 *
 * It calls nothing else that allocates, so its own books are the whole balance.
 */
#include <sys/mman.h>

#include "shim/programs/check.h"

enum { KIB = 1024, MIB = KIB * KIB, MAX_BLOCKS = 1 << 24 };

static uint64_t seed;
static int64_t live_bytes;
static size_t count;
static struct block {
	void *address;
	size_t bytes;
} * blocks;

static size_t between(size_t least, size_t most)
{
	return least + next_random(&seed) % (most - least + 1);
}

static size_t tiny(void)
{
	return between(1, 96);
}

static size_t small(void)
{
	return between(8, 512);
}

/* Just over a size class of jemalloc's, or just on one. */
static size_t awkward(void)
{
	return ((size_t)1 << between(7, 14)) + between(0, 1);
}

static size_t large(void)
{
	return between(16 * KIB, 2 * MIB);
}

/* Every power of two holds about as many bytes as every other. */
static size_t wide(void)
{
	size_t least = (size_t)32 << __builtin_ctzll(next_random(&seed) >> 8 | 1 << 16);

	return between(least, 2 * least);
}

static size_t two_kinds(void)
{
	return between(0, 2000) ? 40 : 70000;
}

static const struct mix {
	const char *name;
	size_t (*size)(void);
} mixes[] = {
	{ "tiny", tiny },   { "small", small }, { "awkward", awkward },
	{ "large", large }, { "wide", wide },	{ "two-kinds", two_kinds },
};

static void resize(struct block *block, size_t bytes)
{
	live_bytes += (int64_t)bytes - (int64_t)block->bytes;
	*block = (struct block){ realloc(block->address, bytes), bytes };
	check(block->address);
}

static void replace(struct block *block, size_t bytes)
{
	free(block->address);
	live_bytes += (int64_t)bytes - (int64_t)block->bytes;
	*block = (struct block){ bytes ? malloc(bytes) : NULL, bytes };
	check(block->address || !bytes);
}

static void build(const struct mix *mix, int64_t heap_bytes)
{
	while (count)
		replace(&blocks[--count], 0);
	while (live_bytes < heap_bytes) {
		check(count < MAX_BLOCKS);
		replace(&blocks[count++], mix->size());
	}
	for (size_t i = 0; i < count; i += 16)
		(i % 32 ? resize : replace)(&blocks[i], mix->size());
}

int main(int argc, char **argv)
{
	const struct mix *mix = mixes;
	char line[32] = "";

	check_equal(argc, 3);
	while (strcmp(mix->name, argv[1]) != 0)
		check(++mix < mixes + COUNT_OF(mixes));
	blocks = mmap(NULL, MAX_BLOCKS * sizeof(*blocks), PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(blocks != MAP_FAILED);
	while (read(STDIN_FILENO, line, sizeof(line) - 1) > 0) {
		seed = strtoull(line, NULL, 10);
		build(mix, strtoll(argv[2], NULL, 10) * MIB);

		int length = snprintf(line, sizeof(line), "%lld\n", (long long)live_bytes);

		check_equal(write(STDOUT_FILENO, line, length), length);
	}
	return 0;
}
