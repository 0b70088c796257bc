/*
 * Both readers over damaged heaps. The first byte picks a sound image, and the rest is a list of
 * wounds. Each strikes after some number of reads, as the changes of a running process do.
 */
#include <stdlib.h>

#include "allocators/backend.h"
#include "heap/image.h"

enum { MAX_WOUNDS = 64 };
enum wound_kind { SET, FLIP, ADD, COPY, POINT, SWAP_OUT, WOUND_KINDS };

struct __attribute__((packed)) wound {
	uint8_t kind;
	uint8_t after_reads;
	uint16_t word; /* among those laid out, from the last: the roots are laid out late */
	uint64_t value;
};

static const struct wound *wounds;
static size_t wound_count;

static uint64_t written(const struct image *image, uint64_t from_last)
{
	size_t count = image->written->len;

	return g_array_index(image->written, uint64_t, count - 1 - from_last % count);
}

static void strike(struct image *image, const struct wound *wound)
{
	uint64_t address = written(image, wound->word), other = written(image, wound->value);
	uint64_t *word = image_word(image, address);

	switch (wound->kind % WOUND_KINDS) {
	case SET:
		*word = wound->value;
		break;
	case FLIP:
		*word ^= 1ULL << wound->value % 64;
		break;
	case ADD:
		*word += (uint64_t)(int16_t)wound->value;
		break;
	case COPY:
		*word = *image_word(image, other);
		break;
	case POINT:
		*word = other - 8;
		break;
	default:
		image_page(image, address)->swapped = true;
	}
}

static void strike_those_due(struct image *image)
{
	for (size_t i = 0; i < wound_count; i++) {
		if (image->reads == 1U + wounds[i].after_reads * wounds[i].after_reads / 16)
			strike(image, &wounds[i]);
	}
}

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
	wounds = (const struct wound *)(data + 1);
	wound_count = MIN((size - 1) / sizeof(*wounds), MAX_WOUNDS);
	image.before_read = strike_those_due;

	memory = image_memory(&image);
	ledger_builder_init(&builder, memory, "heap");
	heap_walk_memory(&builder, heaps);
	ledger = ledger_builder_finish(&builder, &(struct rollup){ 0 });
	check_promises(heaps, ledger);
	pass_over_regions(memory);
	ledger_builder_clear(&builder);
	memory_close(memory);
	ledger_free(ledger);
	return 0;
}
