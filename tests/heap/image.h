/*
 * image: the memory of a made-up process, with small heaps laid out by hand. It stands in for what
 * a real process cannot be made to do on demand: swap, damage, and builds that Debian 12 lacks.
 */
#ifndef ACCOUNTD_TESTS_HEAP_IMAGE_H
#define ACCOUNTD_TESTS_HEAP_IMAGE_H

#include <errno.h>
#include <string.h>

#include "sources/heap/walk.h"

#define IMAGE_BRK 0x555500000000ULL
#define IMAGE_DATA 0x7f0000010000ULL
#define IMAGE_BSS 0x7f0000020000ULL
#define IMAGE_ANON 0x7e0000000000ULL
#define IMAGE_REGION (IMAGE_ANON + (64 << 20))
#define IMAGE_LEAF (IMAGE_ANON + (16 << 20) + 192)
#define IMAGE_RECORDS (IMAGE_ANON + (32 << 20))

struct image_page {
	uint64_t address;
	bool swapped;
	uint64_t words[];
};

struct image {
	GPtrArray *pages; /* struct image_page */
	GArray *written;  /* uint64_t: the address of each word that was laid out */
	GArray *maps;
	int64_t used_bytes; /* what its allocator would say */
	unsigned reads;
	unsigned faults; /* reads of a page that was not resident */
	void (*before_read)(struct image *image);
};

/* Of the first page that ends past the address. */
static inline size_t image_index(const struct image *image, uint64_t address)
{
	size_t first = 0;

	for (size_t past = image->pages->len; first < past;) {
		size_t middle = (first + past) / 2;
		const struct image_page *page = image->pages->pdata[middle];

		if (page->address < page_floor(address))
			first = middle + 1;
		else
			past = middle;
	}
	return first;
}

static inline struct image_page *image_page(const struct image *image, uint64_t address)
{
	size_t index = image_index(image, address);
	struct image_page *page = index < image->pages->len ? image->pages->pdata[index] : NULL;

	return page && page->address == page_floor(address) ? page : NULL;
}

static inline uint64_t *image_word(struct image *image, uint64_t address)
{
	struct image_page *page = image_page(image, address);

	if (!page) {
		page = g_malloc0(sizeof(*page) + page_size());
		page->address = page_floor(address);
		g_ptr_array_insert(image->pages, (int)image_index(image, address), page);
	}
	return &page->words[address % page_size() / 8];
}

static inline void image_put(struct image *image, uint64_t address, uint64_t word)
{
	*image_word(image, address) = word;
	g_array_append_val(image->written, address);
}

static inline ssize_t image_read(void *context, uint64_t address, void *buffer, size_t bytes)
{
	struct image *image = context;

	image->reads++;
	if (image->before_read)
		image->before_read(image);
	for (size_t done = 0, part; done < bytes; done += part) {
		const struct image_page *page = image_page(image, address + done);
		size_t offset = (address + done) % page_size();

		if (!page || page->swapped) {
			image->faults++;
			return -EFAULT;
		}
		part = MIN(bytes - done, page_size() - offset);
		memcpy((char *)buffer + done, (const char *)page->words + offset, part);
	}
	return (ssize_t)bytes;
}

static inline int image_scan(void *context, uint64_t start, uint64_t end, enum page_kind kind,
			     range_visitor *visit, void *visit_context)
{
	const struct image *image = context;

	for (size_t i = image_index(image, start); i < image->pages->len; i++) {
		const struct image_page *page = image->pages->pdata[i];

		if (page->address >= end)
			break;
		if (kind == (page->swapped ? PAGES_SWAPPED : PAGES_ANONYMOUS))
			visit(visit_context, page->address, page->address + page_size());
	}
	return 0;
}

/* With no deadline, only the walks' own bounds end them. */
static inline int image_check(void *context)
{
	(void)context;
	return 0;
}

static inline void image_close(void *context)
{
	struct image *image = context;

	g_ptr_array_unref(image->pages);
	g_array_unref(image->written);
}

static inline void image_init(struct image *image)
{
	static char heap[] = "[heap]", none[] = "", library[] = "/lib/libc.so.6";
	const struct mapping maps[] = {
		{ IMAGE_BRK, IMAGE_BRK + (1 << 20), .writable = true, .path = heap },
		{ IMAGE_ANON, IMAGE_ANON + (256 << 20), .writable = true, .path = none },
		{ IMAGE_DATA - page_size(), IMAGE_DATA, .inode = 7, .path = library },
		{ IMAGE_DATA, IMAGE_BSS, .inode = 7, .writable = true, .path = library },
		{ IMAGE_BSS, IMAGE_BSS + (3 << 20), .writable = true, .path = none },
	};

	*image = (struct image){ .pages = g_ptr_array_new_with_free_func(g_free),
				 .written = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
				 .maps = g_array_new(FALSE, FALSE, sizeof(struct mapping)) };
	g_array_append_vals(image->maps, maps, G_N_ELEMENTS(maps));
}

/* Closing the reader frees the image. */
static inline struct memory *image_memory(struct image *image)
{
	static const struct memory_ops ops = { image_read, image_scan, image_check, image_close,
					       NULL };

	return memory_new(&ops, image, image->maps);
}

struct image_glibc {
	int version;	      /* 31 for 2.31 */
	unsigned fast_chunks; /* in the smallest fastbin */
	bool scattered;	      /* the main arena is not contiguous */
	unsigned extra_bytes; /* before the top pointer, as in no real version */
};

/* Lays out chunks from `at` to `end`: some in use, one free, the fast ones, and the top. */
static inline void image_arena(struct image *image, const struct image_glibc *glibc, uint64_t arena,
			       uint64_t next, uint64_t start, uint64_t at, uint64_t end)
{
	uint64_t tail = arena + (glibc->version < 43 ? 96 : 8) + glibc->extra_bytes, fast = 0;
	uint64_t flags = start == IMAGE_BRK ? 1 : 5, free_chunk = at + 0x290;

	for (uint64_t bin = tail; bin < tail + 127 * 16; bin += 16) {
		image_put(image, bin + 16, bin == tail ? free_chunk : bin);
		image_put(image, bin + 24, bin == tail ? free_chunk : bin);
	}
	image_put(image, at + 8, 0x290 | flags);
	image_put(image, free_chunk + 8, 0x3000 | 1);
	image_put(image, free_chunk + 16, tail);
	image_put(image, free_chunk + 24, tail);
	at = free_chunk + 0x3000;
	image_put(image, at, 0x3000);
	for (unsigned i = 0; i < 40; i++, at += 0x2100)
		image_put(image, at + 8, 0x2100 | (i ? flags : flags - 1));
	for (unsigned i = 0; i < glibc->fast_chunks; i++, fast = at, at += 32) {
		image_put(image, at + 8, 32 | flags);
		image_put(image, at + 16, glibc->version < 32 ? fast : fast ^ (at + 16) >> 12);
	}
	image_put(image, at + 8, (end - at) | 1);

	image_put(image, arena, flags == 5 || glibc->scattered ? 2ULL << 32 : 0);
	if (fast)
		image_put(image, arena + 16, fast);
	image_put(image, tail, at);
	image_put(image, tail + 2064, next);
	image_put(image, tail + 2088, end - start);
	image->used_bytes += (int64_t)(at - start) - 0x3000 - glibc->fast_chunks * 32;
}

/* A main arena, a thread's arena and one mmapped chunk. */
static inline void image_glibc(struct image *image, const struct image_glibc *glibc)
{
	enum { ARENA_BYTES = 1 << 19, MMAPPED_BYTES = 1 << 18 };
	uint64_t main_arena = IMAGE_DATA + 0x800, counts = IMAGE_DATA + 0x100;
	uint64_t thread_arena = IMAGE_REGION + (glibc->version < 35 ? 32 : 48);
	uint64_t first = thread_arena + (glibc->version < 43 ? 2208 : 2112) + glibc->extra_bytes;
	const uint64_t settings[] = { MMAPPED_BYTES, MMAPPED_BYTES, IMAGE_BRK, 64, 1032, 7 };

	image_init(image);
	image_arena(image, glibc, main_arena, thread_arena, IMAGE_BRK, IMAGE_BRK,
		    IMAGE_BRK + ARENA_BYTES);
	image_arena(image, glibc, thread_arena, main_arena, IMAGE_REGION, first,
		    IMAGE_REGION + ARENA_BYTES);
	image_put(image, IMAGE_REGION, thread_arena);
	image_put(image, IMAGE_REGION + 8, 0);
	image_put(image, IMAGE_REGION + 16, ARENA_BYTES);
	image_put(image, IMAGE_REGION + 24, ARENA_BYTES);

	image_put(image, counts - 8, glibc->version < 35 ? 0 : 1ULL << 32);
	image_put(image, counts, glibc->version < 35 ? 1 | 65536ULL << 32 : 65536 | 1ULL << 32);
	image_put(image, counts + 8, glibc->version < 35);
	for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
		image_put(image, counts + 16 + i * 8, settings[i]);
	image_put(image, IMAGE_ANON + 8, (MMAPPED_BYTES - (glibc->version < 43 ? 0 : 16)) | 2);
	image->used_bytes += MMAPPED_BYTES;
}

struct image_jemalloc {
	unsigned class_shift; /* 18 in 5.2, 20 in 5.3 */
	unsigned page_bits;
	bool wide; /* built for 57-bit addresses */
};

/* Slabs of 48-byte regions, large blocks and dirty extents, in turn. */
static inline void image_jemalloc(struct image *image, const struct image_jemalloc *jemalloc)
{
	unsigned page_bits = jemalloc->page_bits, bits = jemalloc->wide ? 15 : (48 - page_bits) / 2;
	uint64_t page = 1ULL << page_bits, at = IMAGE_ANON + (64 << 20), root = IMAGE_BSS + 0x480;
	uint64_t node = IMAGE_ANON + (8 << 20), slots = 1ULL << bits;

	image_init(image);
	if (jemalloc->wide) {
		image_put(image, root + (at >> 42) * 8, node);
		image_put(image, node + (at >> 27) % slots * 8, IMAGE_LEAF);
	} else {
		image_put(image, root + (at >> (48 - bits)) * 8, IMAGE_LEAF);
	}
	for (uint64_t i = 0, record = IMAGE_RECORDS; i < 240; i++, record += 128) {
		bool slab = i % 3 == 0, dirty = i % 3 == 2;
		uint64_t pages = slab ? 3 : 9, class = slab ? 3 : dirty ? 232 : 4 * page_bits - 8;
		uint64_t state = dirty ? 1ULL << (jemalloc->class_shift == 18 ? 16 : 17) : 0;

		image_put(image, record,
			  slab << 12 | state |
				  (class | (slab ? i : 0) << 8) << jemalloc->class_shift);
		image_put(image, record + 8, at);
		image_put(image, record + 16, pages * page);
		for (uint64_t n = 0; n < pages; n += slab ? 1 : pages - 1) {
			uint64_t index = (at / page + n) % slots;

			image_put(image, IMAGE_LEAF + index * (jemalloc->wide ? 16 : 8),
				  jemalloc->wide ? record : record | class << 48 | slab);
		}
		image->used_bytes += (int64_t)(slab ? 3 * page - i * 48 : dirty ? 0 : 8 * page);
		at += pages * page;
	}
}

#endif
