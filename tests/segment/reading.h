/* reading: puts bytes in a sealed memfd, and reads all of a segment while checking its promises. */
#ifndef TESTS_PAGE_READING_H
#define TESTS_PAGE_READING_H

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim/format.h"
#include "shm/mappings.h"

static inline int sealed_copy(const void *bytes, size_t count, size_t file_bytes)
{
	int fd = memfd_create("sample", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	g_assert(write(fd, bytes, count) == (ssize_t)count);
	g_assert(ftruncate(fd, (off_t)file_bytes) == 0 &&
		 fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
	return fd;
}

struct reading_of_page {
	struct segment_totals totals;
	GArray *pools;
	GArray *marks;
	GArray *modules;
	size_t stacks;
	double sampled_bytes;
};

static inline bool count_stack(void *context, const struct segment_stack *stack)
{
	g_assert(stack->depth <= SEGMENT_MAX_FRAMES && stack->live_bytes >= 0 &&
		 stack->allocs >= 0);
	((struct reading_of_page *)context)->stacks++;
	return true;
}

static inline bool count_sample(void *context, const struct segment_sample *sample)
{
	g_assert(sample->weight >= 1 && sample->bytes >= 0);
	((struct reading_of_page *)context)->sampled_bytes +=
		sample->weight * (double)sample->bytes;
	return true;
}

/* Returns the last error, having tried every part. */
static inline int read_all(const struct segment *segment, struct reading_of_page *all)
{
	uint64_t seen = 0;
	int last = 0;

	*all = (struct reading_of_page){
		.pools = g_array_new(FALSE, FALSE, sizeof(struct pool)),
		.marks = g_array_new(FALSE, FALSE, sizeof(struct mark)),
		.modules = g_array_new(FALSE, FALSE, sizeof(struct loaded_module)),
	};

	int errors[] = { segment_read_totals(segment, &all->totals),
			 segment_read_pools(segment, all->pools),
			 segment_read_marks(segment, &seen, all->marks),
			 segment_read_modules(segment, all->modules),
			 segment_visit_stacks(segment, count_stack, all),
			 segment_visit_samples(segment, count_sample, all) };

	/* A short file has no ring, so an error here is no fault. */
	struct mapping_table *mappings = mapping_table_new();
	struct mapping_cursor cursor = { 0 };

	segment_read_mappings(segment, &cursor, mappings);
	g_assert(mapping_table_calls(mappings) <= FORMAT_MAPPING_CALLS);
	mapping_table_free(mappings);

	g_assert(all->totals.balance_bytes >= 0 && all->totals.error_bytes >= 0);
	g_assert(all->totals.peak_balance_bytes >= all->totals.balance_bytes);
	g_assert(all->totals.share_count <= SEGMENT_MAX_SHARES);
	for (guint i = 0; i < all->pools->len; i++)
		g_assert(g_utf8_validate(g_array_index(all->pools, struct pool, i).name, -1, NULL));
	for (size_t i = 0; i < G_N_ELEMENTS(errors); i++)
		last = errors[i] ? errors[i] : last;
	return last;
}

static inline void clear_reading(struct reading_of_page *all)
{
	g_array_unref(all->pools);
	g_array_unref(all->marks);
	g_array_unref(all->modules);
}

#endif
