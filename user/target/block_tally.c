#include "target/block_tally.h"

#include <math.h>

enum { MOST_SAMPLED = 32768, MOST_HALVINGS = 63, EXACT_BITS = 10, STEP_BITS = 4 };

struct block_tally *block_tally_new(void)
{
	return g_new0(struct block_tally, 1);
}

void block_tally_free(struct block_tally *tally)
{
	for (size_t i = 0; tally && i < TALLY_BINS; i++)
		g_clear_pointer(&tally->bins[i].sample, g_array_unref);
	g_free(tally);
}

unsigned block_tally_bin(uint64_t block_bytes)
{
	unsigned bits = 63 - __builtin_clzll(block_bytes | 1);

	if (bits < EXACT_BITS)
		return block_bytes / 8;
	return (1 << EXACT_BITS) / 8 + ((bits - EXACT_BITS) << STEP_BITS) +
	       (block_bytes >> (bits - STEP_BITS)) % (1 << STEP_BITS);
}

/* One multiplication would not do: evenly spaced blocks would be sampled at an even pace. */
static inline uint64_t hash_of(uint64_t address)
{
	uint64_t hash = address * 0x9e3779b97f4a7c15;

	return (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
}

static inline bool is_sampled(const struct tally_bin *bin, uint64_t address)
{
	return hash_of(address) <= UINT64_MAX >> bin->halvings;
}

static void halve(struct tally_bin *bin)
{
	uint64_t *addresses = (uint64_t *)bin->sample->data;
	guint kept = 0;

	bin->halvings++;
	for (guint i = 0; i < bin->sample->len; i++) {
		if (is_sampled(bin, addresses[i]))
			addresses[kept++] = addresses[i];
	}
	g_array_set_size(bin->sample, kept);
}

static inline void offer(struct tally_bin *bin, uint64_t address)
{
	if (!is_sampled(bin, address) || bin->halvings == MOST_HALVINGS)
		return;
	if (!bin->sample)
		bin->sample = g_array_new(FALSE, FALSE, sizeof(address));
	if (g_array_append_val(bin->sample, address)->len > MOST_SAMPLED)
		halve(bin);
}

void block_tally_add(struct block_tally *tally, uint64_t address, uint64_t block_bytes)
{
	struct tally_bin *bin = &tally->bins[block_tally_bin(block_bytes)];

	bin->blocks++;
	bin->bytes += (double)block_bytes;
	offer(bin, address);
}

void block_tally_discount(struct block_tally *tally, uint64_t block_bytes, int64_t blocks)
{
	tally->bins[block_tally_bin(block_bytes)].free_blocks += blocks;
}

void block_tally_merge(struct block_tally *into, const struct block_tally *from)
{
	for (size_t i = 0; i < TALLY_BINS; i++) {
		const struct tally_bin *added = &from->bins[i];
		struct tally_bin *bin = &into->bins[i];

		if (!added->sample)
			continue;
		bin->blocks += added->blocks;
		bin->bytes += added->bytes;
		bin->free_blocks += added->free_blocks;
		if (!bin->sample)
			bin->sample = g_array_new(FALSE, FALSE, sizeof(uint64_t));
		while (bin->halvings < added->halvings)
			halve(bin);
		for (guint n = 0; n < added->sample->len; n++)
			offer(bin, g_array_index(added->sample, uint64_t, n));
	}
}

double block_tally_rank(const struct tally_bin *bin, uint64_t address)
{
	return ldexp((double)(hash_of(address) >> 11), (int)bin->halvings - 53);
}
