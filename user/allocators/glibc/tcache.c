/*
 * A thread's cache of freed blocks begins in a chunk of its own: a count for each size, and then a
 * list for each size. Nothing but thread-local storage points to it, so it is told by its content.
 */
#include <string.h>

#include "allocators/glibc/space.h"

enum { SMALL_BINS = 64, MOST_BINS = 76 };

static const struct tcache_layout {
	uint64_t chunk_bytes;
	unsigned bins, count_bytes;
	bool counts_room; /* a count says how many more blocks would fit */
} layouts[] = {
	{ 0x250, SMALL_BINS, 1, false }, /* 2.27 to 2.29 */
	{ 0x290, SMALL_BINS, 2, false }, /* 2.30 to 2.41 */
	{ 0x300, MOST_BINS, 2, true },	 /* from 2.42, with bins for large blocks, off by default */
};

static unsigned count_of(const struct tcache_layout *layout, const uint8_t *content, size_t bin)
{
	uint16_t count = content[bin];

	if (layout->count_bytes == 2)
		memcpy(&count, content + 2 * bin, sizeof(count));
	return count;
}

static int64_t cached_bytes(struct memory *memory, const struct tcache_layout *layout,
			    const uint8_t *content)
{
	unsigned room = layout->counts_room ? count_of(layout, content, layout->bins - 1) : 0;
	uint64_t block = 0, block_bytes = 0, head;
	int64_t bytes = 0;
	unsigned torn_bins = 0;

	for (size_t bin = 0; bin < SMALL_BINS; bin++) {
		int64_t count = count_of(layout, content, bin);
		uint64_t first;

		memcpy(&first, content + (size_t)layout->bins * layout->count_bytes + 8 * bin, 8);
		count = layout->counts_room ? room - count : count;
		/* The thread may be between changing a list and changing its count. */
		torn_bins += !count != !first;
		if (count < 0 || first % CHUNK_ALIGNMENT || first >> 56 || torn_bins > 1)
			return 0;
		if (!first)
			continue;
		block = first;
		block_bytes = MIN_CHUNK_BYTES + bin * CHUNK_ALIGNMENT;
		bytes += count * (int64_t)block_bytes;
	}
	if (!block || !memory_read(memory, block - CHUNK_LINK + CHUNK_HEAD, &head, sizeof(head)))
		return 0;
	return head_bytes(head) == block_bytes ? bytes : 0;
}

int64_t tcache_bytes(struct memory *memory, uint64_t chunk_bytes, const void *content)
{
	for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
		if (layouts[i].chunk_bytes == chunk_bytes)
			return cached_bytes(memory, &layouts[i], content);
	}
	return 0;
}
