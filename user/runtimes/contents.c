/*
 * The blocks of each size are counted, and only their split into types is estimated. If 300 of
 * 1,000 sampled blocks are an Order, and there are 2,000,000 of that size, 600,000 are Orders.
 */
#include "runtimes/contents.h"

#include <math.h>

#include "model/contents.h"
#include "runtimes/cpython/cpython.h"
#include "runtimes/cxx_types.h"

enum {
	/* Shared out among the sizes by their bytes. A type with 5% of them is then within 7%. */
	READS_PER_HEAP = 16384,
	LEAST_READS_PER_SIZE = 8,
	/* If so many blocks of one size all give the same answer, no more are read. */
	CONVINCING_READS = 512,
};

struct type_sum {
	double blocks, bytes, variance; /* the last is of the bytes */
};

struct contents_pass {
	struct memory *memory;
	struct cxx_types *cxx;
	struct cpython_types *python; /* or NULL */
	GArray *list;

	const char *heap;
	GHashTable *sums; /* struct type_sum, by name */
};

/* What was read of one size. */
struct type_votes {
	GHashTable *counts; /* by name */
	unsigned reads, typed;
};

static const char *type_of(const struct contents_pass *pass, uint64_t address, uint64_t bytes)
{
	uint64_t words[CPYTHON_HEAD_WORDS] = { 0 };
	const char *name = NULL;

	if (!memory_peek(pass->memory, address, words, MIN(sizeof(words), bytes)))
		return NULL;
	if (pass->python)
		name = cpython_types_name(pass->python, words);
	/* In pymalloc's arenas a free block is sampled too, and only an object shows that it is. */
	if (name || !g_str_equal(pass->heap, CONTENT_MALLOC))
		return name;
	return cxx_types_name(pass->cxx, address, bytes, words[0]);
}

/* Reads about the sample's blocks from the `from`th to the `to`th, in its random order. */
static void read_sample(const struct contents_pass *pass, const struct tally_bin *bin, double from,
			double to, struct type_votes *votes)
{
	for (guint i = 0; i < bin->sample->len; i++) {
		uint64_t address = g_array_index(bin->sample, uint64_t, i);
		double place = block_tally_rank(bin, address) * bin->sample->len;
		const char *name;

		if (place < from || place >= to || votes->reads > 2 * to)
			continue;
		name = type_of(pass, address,
			       (uint64_t)MIN(bin->bytes / (double)bin->blocks, 1e18));
		votes->reads++;
		if (!name)
			continue;
		votes->typed++;
		g_hash_table_insert(
			votes->counts, (void *)name,
			GSIZE_TO_POINTER(
				GPOINTER_TO_SIZE(g_hash_table_lookup(votes->counts, name)) + 1));
	}
}

/* Agresti and Coull's, which does not vanish when all the reads agree. */
static double variance_of(const struct tally_bin *bin, double hits, double reads)
{
	double share = (hits + 2) / (reads + 4), unread = 1 - reads / (double)bin->blocks;

	return bin->bytes * bin->bytes * share * (1 - share) / (reads + 4) * MAX(unread, 0);
}

static void append(const struct contents_pass *pass, const char *type, struct type_sum sum)
{
	struct content content = { .blocks = llround(sum.blocks),
				   .bytes = llround(MIN(sum.bytes, 0x1p62)),
				   .error_bytes = llround(MIN(1.96 * sqrt(sum.variance), 0x1p62)) };

	if (content.blocks < 1)
		return;
	content.block_bytes = llround(MIN(sum.bytes / sum.blocks, 0x1p62));
	g_strlcpy(content.type, type, sizeof(content.type));
	g_strlcpy(content.heap, pass->heap, sizeof(content.heap));
	g_array_append_val(pass->list, content);
}

static void add_votes(const struct contents_pass *pass, const struct tally_bin *bin,
		      const struct type_votes *votes)
{
	double block_bytes = bin->bytes / (double)bin->blocks;
	double live = (double)MAX(bin->blocks - bin->free_blocks, 0);
	/* How many blocks a typed one stands for. Together they cannot be more than are live. */
	double weight =
		MIN((double)bin->blocks / MAX(votes->reads, 1), live / MAX(votes->typed, 1));
	double untyped = live - weight * votes->typed;
	GHashTableIter iterator;
	void *name, *count;

	g_hash_table_iter_init(&iterator, votes->counts);
	while (g_hash_table_iter_next(&iterator, &name, &count)) {
		struct type_sum *sum = g_hash_table_lookup(pass->sums, name);
		double hits = (double)GPOINTER_TO_SIZE(count);

		if (!sum)
			g_hash_table_insert(pass->sums, name, sum = g_new0(struct type_sum, 1));
		sum->blocks += hits * weight;
		sum->bytes += hits * weight * block_bytes;
		sum->variance += variance_of(bin, hits, votes->reads);
	}
	append(pass, "",
	       (struct type_sum){ untyped, untyped * block_bytes,
				  votes->typed ? variance_of(bin, votes->typed, votes->reads)
					       : 0 });
}

static void add_size(const struct contents_pass *pass, const struct tally_bin *bin, double share)
{
	g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
	double quota = MAX(LEAST_READS_PER_SIZE, READS_PER_HEAP * share);
	struct type_votes votes = { counts, 0, 0 };

	read_sample(pass, bin, 0, MIN(quota, CONVINCING_READS), &votes);
	if (g_hash_table_size(counts) + (votes.typed < votes.reads) > 1)
		read_sample(pass, bin, CONVINCING_READS, quota, &votes);
	add_votes(pass, bin, &votes);
}

static void append_type(void *name, void *sum, void *pass)
{
	append(pass, name, *(struct type_sum *)sum);
}

static void add_heap(struct contents_pass *pass, const char *heap, const struct block_tally *tally)
{
	double bytes = 1;

	pass->heap = heap;
	for (size_t i = 0; i < TALLY_BINS; i++)
		bytes += tally->bins[i].bytes;
	for (size_t i = 0; i < TALLY_BINS; i++) {
		if (tally->bins[i].sample)
			add_size(pass, &tally->bins[i], tally->bins[i].bytes / bytes);
	}
	g_hash_table_foreach(pass->sums, append_type, pass);
	g_hash_table_remove_all(pass->sums);
}

static int by_falling_bytes(const void *left, const void *right)
{
	const struct content *a = left, *b = right;

	return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

GArray *contents_read(struct memory *memory, const struct block_tally *malloc_blocks,
		      const struct runtime_instance *python)
{
	g_autoptr(GHashTable) sums = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	struct contents_pass pass = { .memory = memory,
				      .cxx = cxx_types_new(memory),
				      .python = python ? cpython_types_new(python) : NULL,
				      .list = g_array_new(FALSE, FALSE, sizeof(struct content)),
				      .sums = sums };

	if (malloc_blocks)
		add_heap(&pass, CONTENT_MALLOC, malloc_blocks);
	if (python) {
		struct block_tally *tally = block_tally_new();

		cpython_tally_blocks(python, tally);
		add_heap(&pass, LEDGER_PYTHON_HEAP, tally);
		block_tally_free(tally);
		cpython_types_free(pass.python);
	}
	cxx_types_free(pass.cxx);
	g_array_sort(pass.list, by_falling_bytes);
	return pass.list;
}
