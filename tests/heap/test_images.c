/* The readers on made-up memory: other builds, swap and damage. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "allocators/backend.h"
#include "heap/image.h"

static const struct image_glibc glibc_2_36 = { .version = 36, .fast_chunks = 4000 };
static const struct image_jemalloc jemalloc_5_3 = { .class_shift = 20, .page_bits = 12 };

/* Frees the image. The result has no name if no heap was found. */
static struct heap walk_image(struct image *image)
{
	g_autoptr(GArray) heaps = g_array_new(FALSE, FALSE, sizeof(struct heap));
	struct memory *memory = image_memory(image);
	struct ledger_builder builder;

	ledger_builder_init(&builder, memory, "heap");
	heap_walk_memory(&builder, heaps);
	assert_int_equal(memory_check(memory), 0);
	assert_int_equal(image->faults, 0);
	assert_in_range(heaps->len, 0, 1);
	ledger_builder_clear(&builder);
	memory_close(memory);
	return heaps->len ? g_array_index(heaps, struct heap, 0) : (struct heap){ 0 };
}

static void assert_exact(struct image *image, const char *name)
{
	struct heap heap = walk_image(image);

	assert_string_equal(heap.name, name);
	assert_string_equal(heap.reason, "");
	assert_int_equal(heap.allocator_bytes, image->used_bytes);
	assert_int_equal(heap.error_bytes, 0);
}

static void assert_within_its_error(struct image *image)
{
	struct heap heap = walk_image(image);

	assert_true(figure_known(heap.allocator_bytes) && heap.error_bytes > 0);
	assert_in_range(llabs(heap.allocator_bytes - image->used_bytes), 0, heap.error_bytes);
}

static void assert_withheld(struct image *image, const char *reason)
{
	struct heap heap = walk_image(image);

	assert_false(figure_known(heap.allocator_bytes));
	assert_non_null(strstr(heap.reason, reason));
}

static void every_glibc_layout_is_exact(void **state)
{
	static const struct image_glibc versions[] = {
		{ .version = 31, .fast_chunks = 5 },
		{ .version = 31, .fast_chunks = 4000 },
		{ .version = 34, .fast_chunks = 2048 },
		{ .version = 36, .fast_chunks = 2049 },
		{ .version = 36, .fast_chunks = 4000, .scattered = true },
		{ .version = 43 },
	};
	struct image image;

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		image_glibc(&image, &versions[i]);
		assert_exact(&image, "glibc");
	}
}

static void every_jemalloc_layout_is_exact(void **state)
{
	static const struct image_jemalloc builds[] = {
		{ 18, 12, false }, { 20, 12, false }, { 18, 12, true },
		{ 20, 12, true },  { 20, 14, false }, { 20, 16, false },
	};
	struct image image;

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(builds); i++) {
		image_jemalloc(&image, &builds[i]);
		assert_exact(&image, "jemalloc");
	}
}

static void a_main_arena_whose_regions_are_lost_is_read_by_its_bins(void **state)
{
	struct image image;

	(void)state;
	image_glibc(&image, &(struct image_glibc){ 36, 4000, .scattered = true });
	image_put(&image, IMAGE_BRK, 1);
	assert_exact(&image, "glibc");
}

static void the_census_knows_the_addresses_of_every_glibc(void **state)
{
	(void)state;
	for (int version = 31; version <= 43; version++) {
		struct address_range block = { IMAGE_ANON + 16, IMAGE_ANON + 260000 };
		struct region_cursor cursor = { 0 };
		struct image image;

		image_glibc(&image, &(struct image_glibc){ .version = version });
		cursor.memory = image_memory(&image);
		backend_glibc.open_regions(&cursor);
		assert_true(backend_glibc.next_region(&cursor) && cursor.region.start == IMAGE_BRK);
		assert_true(backend_glibc.next_region(&cursor) &&
			    cursor.region.start == IMAGE_REGION);
		assert_true(backend_glibc.next_region(&cursor) && cursor.region.kind == REGION_TOP);
		assert_false(backend_glibc.next_region(&cursor));
		assert_int_equal(backend_glibc.place_block(&cursor, false, &block), BLOCK_PLACED);
		assert_int_equal(block.start, IMAGE_ANON);
		assert_int_equal(block.end, IMAGE_ANON + (1 << 18));
		backend_glibc.close_regions(&cursor);
		memory_close(cursor.memory);
	}
}

static void the_rows_hold_every_page_at_any_page_size(void **state)
{
	(void)state;
	for (page_shift = 16; page_shift >= 12; page_shift -= 2) {
		g_autoptr(GArray) heaps = g_array_new(FALSE, FALSE, sizeof(struct heap));
		struct ledger_builder builder;
		struct ledger *ledger;
		struct image image;

		image_glibc(&image, &glibc_2_36);
		ledger_builder_init(&builder, image_memory(&image), "heap");
		assert_true(heap_walk_memory(&builder, heaps));
		ledger = ledger_builder_finish(&builder, &(struct rollup){ 0 });
		assert_int_equal(heap_total_bytes(heaps), image.used_bytes);
		assert_int_equal(ledger->rss_bytes, image.pages->len * page_size());
		/* In libc's data, the main arena reaches just past 4 KiB. */
		assert_int_equal(ledger->other_anon_bytes, page_ceiling(MIN_PAGE_BYTES + 1));
		ledger_free(ledger);
		memory_close(builder.memory);
		ledger_builder_clear(&builder);
	}
	page_shift = 12;
}

static void an_unknown_layout_gives_the_reason(void **state)
{
	struct image image;

	(void)state;
	image_glibc(&image, &(struct image_glibc){ .version = 36, .extra_bytes = 16 });
	assert_withheld(&image, "layout of no glibc");
	image_jemalloc(&image, &(struct image_jemalloc){ .class_shift = 21, .page_bits = 12 });
	assert_withheld(&image, "neither the layout");
}

static void chunks_in_swap_are_the_error(void **state)
{
	struct image image;

	(void)state;
	image_glibc(&image, &glibc_2_36);
	image_page(&image, IMAGE_BRK + 0x3290)->swapped = true;
	assert_within_its_error(&image);
}

static void an_arena_in_swap_withholds_the_figure(void **state)
{
	struct image image;

	(void)state;
	image_glibc(&image, &glibc_2_36);
	image_page(&image, IMAGE_REGION)->swapped = true;
	assert_withheld(&image, "swap");
}

static void extents_in_swap_are_the_error(void **state)
{
	struct image image;

	(void)state;
	image_jemalloc(&image, &jemalloc_5_3);
	image_page(&image, IMAGE_RECORDS + 7 * page_size())->swapped = true;
	assert_within_its_error(&image);
}

static void a_leaf_in_swap_is_not_a_hole(void **state)
{
	struct image image;

	(void)state;
	image_jemalloc(&image, &jemalloc_5_3);
	image_page(&image, IMAGE_LEAF + (64 << 20) / page_size() * 8 + page_size())->swapped = true;
	assert_withheld(&image, "swap");
}

static void a_fastbin_that_loops_is_the_error(void **state)
{
	uint64_t last = IMAGE_BRK + 0x3290 + 40 * 0x2100;
	struct image image;

	(void)state;
	image_glibc(&image, &glibc_2_36);
	image_put(&image, last + 16, (last + 100 * 32) ^ (last + 16) >> 12);
	assert_within_its_error(&image);
}

static void a_ring_of_arenas_must_close(void **state)
{
	struct image image;

	(void)state;
	image_glibc(&image, &glibc_2_36);
	image_put(&image, IMAGE_REGION + 48 + 2160, IMAGE_REGION + 48);
	assert_withheld(&image, "does not close");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_glibc_layout_is_exact),
		cmocka_unit_test(every_jemalloc_layout_is_exact),
		cmocka_unit_test(a_main_arena_whose_regions_are_lost_is_read_by_its_bins),
		cmocka_unit_test(the_census_knows_the_addresses_of_every_glibc),
		cmocka_unit_test(the_rows_hold_every_page_at_any_page_size),
		cmocka_unit_test(an_unknown_layout_gives_the_reason),
		cmocka_unit_test(chunks_in_swap_are_the_error),
		cmocka_unit_test(an_arena_in_swap_withholds_the_figure),
		cmocka_unit_test(extents_in_swap_are_the_error),
		cmocka_unit_test(a_leaf_in_swap_is_not_a_hole),
		cmocka_unit_test(a_fastbin_that_loops_is_the_error),
		cmocka_unit_test(a_ring_of_arenas_must_close),
	};

	page_shift = 12;
	return cmocka_run_group_tests_name("heap images", tests, NULL, NULL);
}
