/* The reader, on segments that a shim of each version wrote, and on what a forger makes of them. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <zlib.h>

#include "reading.h"

#include <cmocka.h>

static union {
	struct format_head head;
	uint64_t words[1 << 16];
} sample;

static size_t sample_bytes;

static int load(const char *path)
{
	gzFile file = gzopen(path, "rb");
	int got = gzread(file, &sample, sizeof(sample));

	gzclose(file);
	sample_bytes = MAX(got, 0);
	return got <= 0;
}

static int load_sample(void **state)
{
	(void)state;
	return load(SAMPLES "/version1.segment.gz");
}

static int load_light_sample(void **state)
{
	(void)state;
	return load(SAMPLES "/version2.segment.gz");
}

static int read_copy(size_t bytes)
{
	struct reading_of_page all;
	struct segment *segment;
	int err = segment_adopt(sealed_copy(&sample, bytes, bytes), &segment);

	if (err)
		return err;
	err = read_all(segment, &all);
	clear_reading(&all);
	segment_unref(segment);
	return err;
}

static void reads_version_1(void **state)
{
	struct reading_of_page all;
	struct segment *segment;

	(void)state;
	assert_int_equal(segment_adopt(sealed_copy(&sample, sample_bytes, sample_bytes), &segment),
			 0);
	assert_int_equal(read_all(segment, &all), 0);
	assert_true(segment_info(segment)->preloaded && segment_info(segment)->sample_bytes == 1);
	assert_int_equal(all.totals.balance_bytes, 1606);
	assert_int_equal(all.totals.allocs, 106);
	assert_int_equal(all.totals.frees, 2);
	assert_string_equal(all.totals.shares[2].name, "arena");
	assert_int_equal(all.totals.shares[2].balance_bytes, 598);
	assert_string_equal(g_array_index(all.pools, struct pool, 0).name, "cache");
	assert_int_equal(g_array_index(all.pools, struct pool, 0).limit_bytes, 4096);
	assert_int_equal(all.marks->len, 3);
	assert_int_equal(g_array_index(all.marks, struct mark, 1).balance_bytes, 1605);
	assert_string_equal(g_array_index(all.modules, struct loaded_module, 0).path,
			    "/opt/subject");
	assert_int_equal(all.stacks, 5);
	assert_int_equal(all.sampled_bytes, 1606);
	clear_reading(&all);
	segment_unref(segment);
}

/* The sample's own flows are empty. These hold over 5 GiB and over 2^34 calls each. */
static void reads_the_flows_of_version_1(void **state)
{
	struct reading_of_page all;
	struct segment *segment;

	(void)state;
	sample.head.slots[0].in = (struct format_flow){ 0x3000003e8, 0x140000004 };
	sample.head.slots[0].out = (struct format_flow){ 0x200000190, 0x140000004 };
	assert_int_equal(segment_adopt(sealed_copy(&sample, sample_bytes, sample_bytes), &segment),
			 0);
	assert_int_equal(read_all(segment, &all), 0);
	assert_int_equal(all.totals.balance_bytes, 1606 + 1000 - 400);
	assert_int_equal(all.totals.allocs, 106 + (INT64_C(1) << 34) + 7);
	assert_int_equal(all.totals.frees, 2 + (INT64_C(1) << 34) + 3);
	clear_reading(&all);
	segment_unref(segment);
}

static void reads_version_2(void **state)
{
	struct reading_of_page all;
	struct segment *segment;

	(void)state;
	assert_int_equal(segment_adopt(sealed_copy(&sample, sample_bytes, sample_bytes), &segment),
			 0);
	assert_int_equal(read_all(segment, &all), 0);
	assert_true(segment_info(segment)->light);
	assert_int_equal(all.totals.balance_bytes, 25288697);
	assert_int_equal(all.totals.samples.mean_bytes, 512 << 10);
	assert_int_equal(all.totals.samples.measured.rounded, 26750727);
	assert_false(figure_known(all.totals.allocs));
	clear_reading(&all);
	segment_unref(segment);
}

static void refuses_a_newer_version(void **state)
{
	(void)state;
	sample.head.header.version = FORMAT_VERSION_LIGHT + 1;
	assert_int_equal(read_copy(sample_bytes), -EPROTONOSUPPORT);
}

static void refuses_what_is_not_a_sealed_memfd(void **state)
{
	int unsealed = memfd_create("sample", MFD_ALLOW_SEALING), ends[2];
	struct segment *segment;

	(void)state;
	assert_int_equal(write(unsealed, &sample, sample_bytes), sample_bytes);
	assert_int_equal(segment_adopt(unsealed, &segment), -EPROTO);
	assert_int_equal(fcntl(unsealed, F_GETFD), -1);
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(segment_adopt(ends[0], &segment), -EPROTO);
	close(ends[1]);
}

static void refuses_a_page_that_is_cut_short(void **state)
{
	(void)state;
	for (size_t bytes = 0; bytes <= sample.head.header.regions[FORMAT_REGION_SAMPLES].offset;
	     bytes += 16384)
		assert_int_equal(read_copy(bytes), -EPROTO);
}

static void refuses_counts_past_their_room(void **state)
{
	struct format_header *header = &sample.head.header, sound = *header;

	(void)state;
	header->slots_used = FORMAT_SLOTS + 1;
	assert_int_equal(read_copy(sample_bytes), -EPROTO);
	*header = sound;
	header->pools_used = FORMAT_POOLS + 1;
	assert_int_equal(read_copy(sample_bytes), -EPROTO);
	for (size_t i = 0; i < FORMAT_REGIONS; i++) {
		*header = sound;
		header->regions[i].used_bytes = header->regions[i].capacity_bytes = UINT64_MAX / 2;
		assert_int_equal(read_copy(sample_bytes), -EPROTO);
	}
}

/* Each word that is in use takes each extreme in turn, after the segment was opened. */
static void survives_any_word_changing(void **state)
{
	static const uint64_t extremes[] = { 0, 1, INT64_MAX, (uint64_t)INT64_MIN, UINT64_MAX };
	int fd = sealed_copy(&sample, sample_bytes, sample_bytes);
	struct reading_of_page all;
	struct segment *segment;

	(void)state;
	assert_int_equal(segment_adopt(dup(fd), &segment), 0);
	for (size_t i = 0; i < sample_bytes / 8; i++) {
		for (size_t j = 0; sample.words[i] && j <= G_N_ELEMENTS(extremes); j++) {
			bool restored = j == G_N_ELEMENTS(extremes);

			assert_int_equal(pwrite(fd, restored ? &sample.words[i] : &extremes[j], 8,
						(off_t)i * 8),
					 8);

			int err = read_all(segment, &all);

			assert_true(err == 0 || (err == -EPROTO && !restored));
			clear_reading(&all);
		}
	}
	segment_unref(segment);
	close(fd);
}

static void reading_holes_takes_no_memory(void **state)
{
	struct format_region *region = &sample.head.header.regions[FORMAT_REGION_SAMPLES];
	struct reading_of_page all;
	struct stat before, after;
	struct segment *segment;

	(void)state;
	region->used_bytes = region->capacity_bytes = 64 << 20;

	int fd = sealed_copy(&sample, sample_bytes, 128 << 20);

	fstat(fd, &before);
	assert_int_equal(segment_adopt(fd, &segment), 0);
	assert_int_equal(read_all(segment, &all), 0);
	fstat(fd, &after);
	assert_int_equal(after.st_blocks, before.st_blocks);
	clear_reading(&all);
	segment_unref(segment);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(reads_version_1, load_sample),
		cmocka_unit_test_setup(reads_the_flows_of_version_1, load_sample),
		cmocka_unit_test_setup(reads_version_2, load_light_sample),
		cmocka_unit_test_setup(refuses_a_newer_version, load_sample),
		cmocka_unit_test_setup(refuses_what_is_not_a_sealed_memfd, load_sample),
		cmocka_unit_test_setup(refuses_a_page_that_is_cut_short, load_sample),
		cmocka_unit_test_setup(refuses_counts_past_their_room, load_sample),
		cmocka_unit_test_setup(survives_any_word_changing, load_sample),
		cmocka_unit_test_setup(reading_holes_takes_no_memory, load_sample),
	};

	return cmocka_run_group_tests_name("segment", tests, NULL, NULL);
}
