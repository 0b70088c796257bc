/* Tells the census which addresses are glibc's, and how much room each of its blocks takes. */
#include "allocators/glibc/space.h"

/* One header may disagree with the side table only because its block was just freed. */
enum { BRK_TRIES = 16, MMAP_THRESHOLD_BYTES = 128 * 1024 };

struct glibc_regions {
	struct memory *memory;
	GArray *list; /* struct arena_region */
	size_t next;
	struct address_range brk; /* taken for glibc's, though tcmalloc and others use it too */
	int brk_tries;
};

static void add_thread_regions(void *context, uint64_t start, uint64_t end)
{
	struct glibc_regions *regions = context;

	for (uint64_t at = start + -start % MIN_REGION_ALIGNMENT; at < end;
	     at += MIN_REGION_ALIGNMENT) {
		struct arena_region region = { at, .end = glibc_thread_region_end(regions->memory,
										  at) };

		if (region.end)
			g_array_append_val(regions->list, region);
	}
}

static void add_scattered_regions(struct glibc_regions *regions)
{
	g_autoptr(GArray) copies = glibc_find_all(regions->memory);

	for (size_t i = 0; i < copies->len; i++) {
		const struct glibc *glibc = &g_array_index(copies, struct glibc, i);
		struct arena arena;

		if (glibc->layout &&
		    glibc_read_arena(regions->memory, glibc, glibc->main_arena, &arena) &&
		    !arena.contiguous)
			glibc_find_scattered(regions->memory, &arena, regions->list);
	}
}

/* Regions are told by their own marks where they have any, since an arena's lists can tear. */
void glibc_open_regions(struct region_cursor *cursor)
{
	struct glibc_regions *regions = cursor->state = g_new0(struct glibc_regions, 1);
	const GArray *maps = memory_maps(cursor->memory);

	regions->memory = cursor->memory;
	regions->list = g_array_new(FALSE, FALSE, sizeof(struct arena_region));
	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		struct arena_region region = { mapping->start, .end = mapping->end };

		if (g_str_equal(mapping->path, "[heap]")) {
			regions->brk.start = regions->brk.end ? regions->brk.start : mapping->start;
			regions->brk.end = mapping->end;
			g_array_append_val(regions->list, region);
		} else if (mapping_is_anonymous(mapping) &&
			   -mapping->start % MIN_REGION_ALIGNMENT < mapping->end - mapping->start) {
			memory_scan(cursor->memory, mapping->start, mapping->end, PAGES_ANONYMOUS,
				    add_thread_regions, regions);
		}
	}
	add_scattered_regions(regions);
	g_array_sort(regions->list, compare_starts);
}

bool glibc_next_region(struct region_cursor *cursor)
{
	struct glibc_regions *regions = cursor->state;

	while (regions->next < regions->list->len) {
		const struct arena_region *next =
			&g_array_index(regions->list, struct arena_region, regions->next++);
		uint64_t start = MAX(next->start, cursor->region.end);

		if (start < next->end) {
			cursor->region =
				(struct heap_region){ start, next->end, .kind = REGION_TRIMMABLE };
			return true;
		}
	}
	return false;
}

void glibc_close_regions(struct region_cursor *cursor)
{
	struct glibc_regions *regions = cursor->state;

	g_array_unref(regions->list);
	g_free(regions);
}

/* Compares the first chunks of [heap] with their blocks, until one matches. False meanwhile. */
static bool is_brk_checked(struct region_cursor *cursor, uint64_t chunk, uint64_t chunk_bytes)
{
	struct glibc_regions *regions = cursor->state;
	uint64_t head;

	if (regions->brk_tries == BRK_TRIES || chunk < regions->brk.start ||
	    chunk >= regions->brk.end)
		return true;
	if (memory_read(cursor->memory, chunk + CHUNK_HEAD, &head, sizeof(head))) {
		bool matches = head_bytes(head) - chunk_bytes <= MIN_CHUNK_BYTES;

		regions->brk_tries = matches ? BRK_TRIES : regions->brk_tries + 1;
		cursor->mistaken = !matches && regions->brk_tries > 1;
	}
	return false;
}

enum block_fit glibc_place_block(struct region_cursor *cursor, bool in_region,
				 struct address_range *block)
{
	uint64_t chunk = block->start - CHUNK_LINK, bytes = block->end - block->start;
	struct address_range mapped;

	if (in_region) {
		/* A chunk in use also has the first word of the next one. */
		*block = (struct address_range){ chunk + CHUNK_HEAD,
						 chunk + CHUNK_HEAD + chunk_bytes_for(bytes) };
		return is_brk_checked(cursor, chunk, chunk_bytes_for(bytes)) ? BLOCK_REPEATING
									     : BLOCK_PLACED;
	}
	if ((chunk != page_floor(chunk) && bytes < MMAP_THRESHOLD_BYTES) ||
	    !glibc_read_mmapped(cursor->memory, chunk, &mapped) || mapped.end < block->end)
		return BLOCK_FOREIGN;
	*block = mapped;
	return BLOCK_PLACED;
}
