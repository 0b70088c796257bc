/* Tells the census which addresses are glibc's, and how much room each of its blocks takes. */
#include "allocators/glibc/space.h"

/* One header may disagree with the side table only because its block was just freed. */
enum { BRK_TRIES = 16, MMAP_THRESHOLD_BYTES = 128 * 1024 };

/* A thread's region may grow to this size, and is aligned to it, unless huge pages are asked for.
 */
enum { THREAD_REGION_BYTES = 64 << 20 };

struct glibc_regions {
	struct memory *memory;
	GArray *copies; /* struct glibc */
	GArray *list;	/* struct heap_region */
	size_t next;
	struct address_range brk; /* taken for glibc's, though tcmalloc and others use it too */
	int brk_tries;
};

static void add_region(struct glibc_regions *regions, uint64_t start, uint64_t end,
		       enum region_kind kind)
{
	struct heap_region region = { start, end, .kind = kind };

	if (start < end)
		g_array_append_val(regions->list, region);
}

static void add_thread_regions(void *context, uint64_t start, uint64_t end)
{
	struct glibc_regions *regions = context;
	const struct glibc *glibc = (const struct glibc *)regions->copies->data;

	for (uint64_t at = start + -start % MIN_REGION_ALIGNMENT; at < end;
	     at += MIN_REGION_ALIGNMENT) {
		uint64_t region_end = glibc_thread_region_end(regions->memory, at), top = 0;

		if (region_end && regions->copies->len && glibc->layout)
			top = page_ceiling(glibc_thread_region_top(regions->memory, glibc, at));
		top = top > at && top < region_end ? top : region_end;
		add_region(regions, at, top, REGION_TRIMMABLE);
		add_region(regions, MAX(at, top), region_end, REGION_TOP);
	}
}

/* A region whose header is in swap is told by its shape: the part that it has not used is closed.
 */
static void add_swapped_regions(struct glibc_regions *regions, const struct mapping *mapping)
{
	const struct mapping *rest = memory_next_mapping(regions->memory, mapping->end);

	if (!rest || rest->start != mapping->end || rest->readable || rest->inode ||
	    (mapping->start | rest->end) % THREAD_REGION_BYTES || !regions->copies->len)
		return;
	for (uint64_t at = mapping->start; at < mapping->end && !memory_check(regions->memory);
	     at += THREAD_REGION_BYTES) {
		if (memory_count(regions->memory, at, at + 1, PAGES_SWAPPED))
			add_region(regions, at, at + THREAD_REGION_BYTES, REGION_TRIMMABLE);
	}
}

static void add_scattered_regions(struct glibc_regions *regions, const struct arena *arena)
{
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct arena_region));

	glibc_find_scattered(regions->memory, arena, found);
	for (size_t i = 0; i < found->len; i++) {
		const struct arena_region *region = &g_array_index(found, struct arena_region, i);

		add_region(regions, region->start, region->end, REGION_TRIMMABLE);
	}
}

/* Returns whether one of them may have taken memory with brk(). */
static bool add_main_arenas(struct glibc_regions *regions)
{
	bool uses_brk = false;

	for (size_t i = 0; i < regions->copies->len; i++) {
		const struct glibc *glibc = &g_array_index(regions->copies, struct glibc, i);
		struct arena arena;
		bool is_read = glibc->layout &&
			       glibc_read_arena(regions->memory, glibc, glibc->main_arena, &arena);

		if (is_read && !arena.contiguous)
			add_scattered_regions(regions, &arena);
		uses_brk |= !is_read || arena.system_bytes;
	}
	return uses_brk;
}

/* Regions are told by their own marks where they have any, since an arena's lists can tear. */
void glibc_open_regions(struct region_cursor *cursor)
{
	struct glibc_regions *regions = cursor->state = g_new0(struct glibc_regions, 1);
	const GArray *maps = memory_maps(cursor->memory);
	bool uses_brk;

	regions->memory = cursor->memory;
	regions->copies = glibc_find_all(cursor->memory);
	regions->list = g_array_new(FALSE, FALSE, sizeof(struct heap_region));
	uses_brk = add_main_arenas(regions);
	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (uses_brk && g_str_equal(mapping->path, "[heap]")) {
			regions->brk.start = regions->brk.end ? regions->brk.start : mapping->start;
			regions->brk.end = mapping->end;
			add_region(regions, mapping->start, mapping->end, REGION_TRIMMABLE);
		} else if (mapping_is_anonymous(mapping) &&
			   -mapping->start % MIN_REGION_ALIGNMENT < mapping->end - mapping->start) {
			memory_scan(cursor->memory, mapping->start, mapping->end, PAGES_ANONYMOUS,
				    add_thread_regions, regions);
			add_swapped_regions(regions, mapping);
		}
	}
	g_array_sort(regions->list, compare_starts);
}

bool glibc_next_region(struct region_cursor *cursor)
{
	struct glibc_regions *regions = cursor->state;

	while (regions->next < regions->list->len) {
		struct heap_region next =
			g_array_index(regions->list, struct heap_region, regions->next++);

		next.start = MAX(next.start, cursor->region.end);
		if (next.start < next.end) {
			cursor->region = next;
			return true;
		}
	}
	return false;
}

void glibc_close_regions(struct region_cursor *cursor)
{
	struct glibc_regions *regions = cursor->state;

	g_array_unref(regions->list);
	g_array_unref(regions->copies);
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
	/* A mapped chunk whose header is in swap is told by its place in the page. */
	if (chunk == page_floor(chunk) && bytes >= MMAP_THRESHOLD_BYTES &&
	    memory_count(cursor->memory, chunk, chunk + 1, PAGES_SWAPPED)) {
		*block = (struct address_range){ chunk, page_ceiling(block->end) };
		return BLOCK_PLACED;
	}
	if ((chunk != page_floor(chunk) && bytes < MMAP_THRESHOLD_BYTES) ||
	    !glibc_read_mmapped(cursor->memory, chunk, &mapped) || mapped.end < block->end)
		return BLOCK_FOREIGN;
	*block = mapped;
	return BLOCK_PLACED;
}
