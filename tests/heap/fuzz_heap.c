/* Both readers over damaged heaps. The first byte picks a sound image, and the rest are wounds. */
#include <stdlib.h>

#include "allocators/backend.h"
#include "heap/wounds.h"
#include "runtimes/contents.h"

static void check_promises(const GArray *heaps, const struct ledger *ledger)
{
	for (size_t i = 0; i < heaps->len; i++) {
		const struct heap *heap = &g_array_index(heaps, struct heap, i);

		if (figure_known(heap->allocator_bytes)
			    ? heap->allocator_bytes < 0 || heap->error_bytes < 0
			    : !heap->reason[0])
			abort();
	}
	if (figure_known(ledger->live_bytes) &&
	    (ledger->live_bytes < 0 || ledger->slack_bytes < 0 || ledger->retained_bytes < 0))
		abort();
}

/* The census relies on regions that are in order, and apart. */
static void pass_over_regions(struct memory *memory)
{
	for (size_t i = 0; i < BACKEND_COUNT && backends[i]->walk; i++) {
		struct region_cursor cursor = { .memory = memory };

		backends[i]->open_regions(&cursor);
		for (uint64_t end = 0; backends[i]->next_region(&cursor); end = cursor.region.end) {
			if (cursor.region.start < end || cursor.region.end <= cursor.region.start)
				abort();
		}
		backends[i]->close_regions(&cursor);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct image_glibc glibcs[] = {
		{ 31, 5, false, 0 }, { 36, 2100, false, 0 }, { 36, 5, true, 0 }, { 43, 0, false, 0 }
	};
	static const struct image_jemalloc jemallocs[] = {
		{ 18, 12, false }, { 20, 12, false }, { 20, 12, true }, { 20, 16, false }
	};
	g_autoptr(GArray) heaps = g_array_new(FALSE, FALSE, sizeof(struct heap));
	struct ledger_builder builder;
	struct ledger *ledger;
	struct image image;
	struct memory *memory;

	if (!size)
		return 0;
	page_shift = 12;
	if (data[0] & 4)
		image_jemalloc(&image, &jemallocs[data[0] % 4]);
	else
		image_glibc(&image, &glibcs[data[0] % 4]);
	wounds_arm(&image, data + 1, size - 1);

	memory = image_memory(&image);
	ledger_builder_init(&builder, memory, "heap");
	builder.tally = data[0] & 8 ? NULL : block_tally_new();
	heap_walk_memory(&builder, heaps);
	if (builder.tally)
		g_array_unref(contents_read(memory, builder.tally, NULL));
	block_tally_free(builder.tally);
	ledger = ledger_builder_finish(&builder, &(struct rollup){ 0 });
	check_promises(heaps, ledger);
	pass_over_regions(memory);
	ledger_builder_clear(&builder);
	memory_close(memory);
	ledger_free(ledger);
	return 0;
}
