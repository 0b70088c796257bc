/* The first byte picks a form and a version, and the rest is repeated to fill a leaf. */
#include "shm/leaf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;

	struct leaf leaf = { .form = 1 << data[0] % 3, .version = 1 + data[0] / 3 % 2 };
	size_t bytes = leaf_bytes(leaf.form, leaf.version);
	uint8_t *cells = g_malloc(bytes);

	for (size_t at = 0; at < bytes; at += size - 1)
		memcpy(cells + at, data + 1, MIN(size - 1, bytes - at));
	leaf_decode(&leaf, cells, LAYOUT_LEAF_SPAN);
	for (size_t i = 0; i < leaf.count; i++) {
		g_assert(leaf.blocks[i].address / LAYOUT_LEAF_SPAN == 1 &&
			 leaf.blocks[i].bytes >= 0);
		g_assert(i == 0 || leaf.blocks[i].address > leaf.blocks[i - 1].address);
	}
	leaf_clear(&leaf);
	g_free(cells);
	return 0;
}
