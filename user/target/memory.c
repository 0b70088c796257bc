#include "target/memory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
	WINDOW_PAGES = 512,
	WINDOWS = 4096,
	LONG_RANGE_PAGES = 4 * WINDOW_PAGES, /* a longer search is one scan, not one a window */
	CALLS_PER_CHECK = 512,
	FILE_PAGES = 64,
};

#define ADDRESS_LIMIT (1ULL << 56)
#define NO_PAGE UINT64_MAX

/* Which pages of an aligned run of WINDOW_PAGES were resident when the kernel was last asked. */
struct window {
	uint64_t start;
	unsigned generation;
	uint8_t resident[WINDOW_PAGES / 8];
};

struct file_page {
	uint64_t address; /* 0 while it is unused */
	bool is_readable;
	uint8_t bytes[MIN_PAGE_BYTES];
};

struct memory {
	const struct memory_ops *ops;
	void *context;
	GArray *maps;
	uint64_t writable_bytes;
	int error;
	bool reads_forbidden;
	unsigned calls;

	unsigned generation;	/* a window of an earlier one is forgotten */
	struct window *windows; /* a direct-mapped cache */

	uint64_t peeked_page;
	unsigned peeks; /* in a row, of that page */
	uint8_t copy[MIN_PAGE_BYTES];

	struct file_page *file_pages; /* a direct-mapped cache; NULL until it is needed */
};

unsigned page_shift;

__attribute__((constructor)) static void learn_page_size(void)
{
	page_shift = __builtin_ctz(getpagesize());
}

int compare_starts(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static const struct mapping *mapping_at(const struct memory *memory, size_t index)
{
	return &g_array_index(memory->maps, struct mapping, index);
}

struct memory *memory_new(const struct memory_ops *ops, void *context, GArray *maps)
{
	struct memory *memory = g_new0(struct memory, 1);

	memory->ops = ops;
	memory->context = context;
	memory->maps = maps;
	memory->windows = g_new0(struct window, WINDOWS);
	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *mapping = mapping_at(memory, i);

		memory->writable_bytes += mapping->writable ? mapping->end - mapping->start : 0;
	}
	memory_forget(memory);
	return memory;
}

void memory_close(struct memory *memory)
{
	if (!memory)
		return;
	memory->ops->close(memory->context);
	g_array_unref(memory->maps);
	g_free(memory->windows);
	g_free(memory->file_pages);
	g_free(memory);
}

void memory_forbid_reads(struct memory *memory)
{
	memory->reads_forbidden = true;
}

void memory_end_peeks(struct memory *memory)
{
	memory->peeked_page = NO_PAGE;
}

void memory_forget(struct memory *memory)
{
	memory->generation++;
	memory_end_peeks(memory);
}

int memory_check(struct memory *memory)
{
	if (!memory->error)
		memory->error = memory->ops->check(memory->context);
	return memory->error;
}

static bool may_go_on(struct memory *memory)
{
	return !(memory->calls++ % CALLS_PER_CHECK ? memory->error : memory_check(memory));
}

void memory_scan(struct memory *memory, uint64_t start, uint64_t end, enum page_kind kind,
		 range_visitor *visit, void *context)
{
	int err;

	if (start >= end || end > ADDRESS_LIMIT || !may_go_on(memory))
		return;
	err = memory->ops->scan(memory->context, page_floor(start), page_ceiling(end), kind, visit,
				context);
	/* An address that no process can have is simply not resident. */
	if (err != -EFAULT && !memory->error)
		memory->error = err;
}

static void mark_run(void *context, uint64_t start, uint64_t end)
{
	struct window *window = context;

	for (uint64_t page = start >> page_shift; page < end >> page_shift; page++)
		window->resident[page % WINDOW_PAGES / 8] |= 1U << page % 8;
}

static bool is_resident(struct memory *memory, uint64_t address, bool afresh)
{
	uint64_t page = address >> page_shift, start = (page - page % WINDOW_PAGES) << page_shift;
	struct window *window = &memory->windows[page / WINDOW_PAGES % WINDOWS];

	if (afresh || window->start != start || window->generation != memory->generation) {
		/* The kernel refuses a range that includes the last page below 2^47, where
		 * x86-64's addresses end. */
		uint64_t end = start + WINDOW_PAGES * page_size();

		*window = (struct window){ .start = start, .generation = memory->generation };
		memory_scan(memory, start, end == 1ULL << 47 ? end - page_size() : end,
			    PAGES_ANONYMOUS, mark_run, window);
	}
	return window->resident[page % WINDOW_PAGES / 8] >> page % 8 & 1;
}

struct byte_count {
	uint64_t start, end;
	int64_t bytes;
};

static void count_run(void *context, uint64_t start, uint64_t end)
{
	struct byte_count *count = context;

	count->bytes += (int64_t)(MIN(end, count->end) - MAX(start, count->start));
}

int64_t memory_count(struct memory *memory, uint64_t start, uint64_t end, enum page_kind kind)
{
	struct byte_count count = { start, end, 0 };

	if (start >= end || end > ADDRESS_LIMIT)
		return 0;
	if (kind != PAGES_ANONYMOUS || (end - start) >> page_shift > WINDOW_PAGES) {
		memory_scan(memory, start, end, kind, count_run, &count);
		return count.bytes;
	}
	for (uint64_t at = page_floor(start); at < end; at += page_size()) {
		if (is_resident(memory, at, false))
			count_run(&count, at, at + page_size());
	}
	return count.bytes;
}

/* Most pages that were not resident still are not, and one is far cheaper to scan than a window. */
static bool has_become_resident(struct memory *memory, uint64_t address)
{
	struct byte_count count = { address, address + 1, 0 };

	memory_scan(memory, count.start, count.end, PAGES_ANONYMOUS, count_run, &count);
	return count.bytes && is_resident(memory, address, true);
}

/* Whether a read failed because of the process, and not because of the address. */
static bool is_fatal(ssize_t got)
{
	return got == -ESRCH || got == -EPERM || got == -EACCES;
}

size_t memory_read_some(struct memory *memory, uint64_t address, void *buffer, size_t max_bytes)
{
	uint64_t end = page_floor(address) + page_size();
	ssize_t got;

	if (address >= ADDRESS_LIMIT || memory->reads_forbidden || !may_go_on(memory))
		return 0;
	if (!is_resident(memory, address, false) && !has_become_resident(memory, address))
		return 0;
	while (end < address + max_bytes && is_resident(memory, end, false))
		end += page_size();

	got = memory->ops->read(memory->context, address, buffer, MIN(max_bytes, end - address));
	if (is_fatal(got))
		memory->error = (int)got;
	return MAX(got, 0);
}

bool memory_read(struct memory *memory, uint64_t address, void *buffer, size_t bytes)
{
	for (size_t done = 0, got; done < bytes; done += got) {
		got = memory_read_some(memory, address + done, (char *)buffer + done, bytes - done);
		if (!got)
			return false;
	}
	return true;
}

bool memory_peek(struct memory *memory, uint64_t address, void *buffer, size_t bytes)
{
	/* A copy of a page costs about as much as this many small reads. */
	enum { PEEKS_BEFORE_COPY = 2 };
	uint64_t page = address - address % MIN_PAGE_BYTES;

	if (page != memory->peeked_page) {
		memory->peeked_page = page;
		memory->peeks = 0;
	}
	if (address - page + bytes > MIN_PAGE_BYTES)
		return memory_read(memory, address, buffer, bytes);
	if (memory->peeks < PEEKS_BEFORE_COPY) {
		memory->peeks++;
		return memory_read(memory, address, buffer, bytes);
	}
	if (memory->peeks == PEEKS_BEFORE_COPY &&
	    !memory_read(memory, page, memory->copy, MIN_PAGE_BYTES))
		return false;
	memory->peeks = PEEKS_BEFORE_COPY + 1;
	memcpy(buffer, memory->copy + (address - page), bytes);
	return may_go_on(memory);
}

/* A page in swap was written, so its file does not tell what it holds. */
static const uint8_t *read_file_page(struct memory *memory, const struct mapping *mapping,
				     uint64_t address)
{
	struct file_page *page;

	if (!memory->file_pages)
		memory->file_pages = g_new0(struct file_page, FILE_PAGES);
	page = &memory->file_pages[address / MIN_PAGE_BYTES % FILE_PAGES];
	if (page->address != address) {
		*page = (struct file_page){ .address = address };
		page->is_readable = !memory_count(memory, address, address + 1, PAGES_SWAPPED) &&
				    memory->ops->read_file(memory->context, mapping, address,
							   page->bytes, MIN_PAGE_BYTES) > 0;
	}
	return page->is_readable ? page->bytes : NULL;
}

static bool read_within_page(struct memory *memory, uint64_t address, void *buffer, size_t bytes)
{
	const struct mapping *mapping = memory_next_mapping(memory, address);
	const uint8_t *page;

	if (!mapping || mapping->start > address || memory->reads_forbidden || !may_go_on(memory))
		return false;
	if (!mapping->inode || !memory->ops->read_file || is_resident(memory, address, false))
		return memory_peek(memory, address, buffer, bytes);
	page = read_file_page(memory, mapping, address - address % MIN_PAGE_BYTES);
	if (page)
		memcpy(buffer, page + address % MIN_PAGE_BYTES, bytes);
	return page;
}

bool memory_read_mapped(struct memory *memory, uint64_t address, void *buffer, size_t bytes)
{
	for (size_t done = 0, part; done < bytes; done += part) {
		part = MIN(bytes - done, MIN_PAGE_BYTES - (address + done) % MIN_PAGE_BYTES);
		if (!read_within_page(memory, address + done, (char *)buffer + done, part))
			return false;
	}
	return true;
}

uint64_t memory_word(struct memory *memory, uint64_t address)
{
	uint64_t word;

	return memory_read_mapped(memory, address, &word, sizeof(word)) ? word : 0;
}

bool memory_read_string(struct memory *memory, uint64_t address, char *text, size_t text_bytes)
{
	for (size_t done = 0, part; done < text_bytes; done += part) {
		part = MIN(text_bytes - done, MIN_PAGE_BYTES - (address + done) % MIN_PAGE_BYTES);
		if (!read_within_page(memory, address + done, text + done, part))
			break;
		if (memchr(text + done, '\0', part))
			return true;
	}
	text[0] = '\0';
	return false;
}

struct sparse_copy {
	struct memory *memory;
	uint64_t start, end;
	char *buffer;
	int error;
};

static void copy_run(void *context, uint64_t start, uint64_t end)
{
	struct sparse_copy *copy = context;
	uint64_t from = MAX(start, copy->start), bytes = MIN(end, copy->end) - from;
	ssize_t got = copy->memory->ops->read(copy->memory->context, from,
					      copy->buffer + (from - copy->start), bytes);

	if (got != (ssize_t)bytes && !copy->error)
		copy->error = is_fatal(got) ? (int)got : -EPROTO;
}

int memory_read_sparse(struct memory *memory, uint64_t address, void *buffer, size_t bytes)
{
	struct sparse_copy copy = { memory, address, address + bytes, buffer, 0 };

	if (address > ADDRESS_LIMIT - bytes)
		return -EPROTO;
	memset(buffer, 0, bytes);
	memory_scan(memory, copy.start, copy.end, PAGES_ANONYMOUS, copy_run, &copy);
	memory_scan(memory, copy.start, copy.end, PAGES_SWAPPED, copy_run, &copy);
	return memory->error ? memory->error : copy.error;
}

static void keep_first(void *first, uint64_t start, uint64_t end)
{
	(void)end;
	*(uint64_t *)first = MIN(*(uint64_t *)first, start);
}

uint64_t memory_next_resident(struct memory *memory, uint64_t start, uint64_t end)
{
	uint64_t at = start, first = end;

	if (memory->error || end > ADDRESS_LIMIT)
		return end;
	for (; at < end && (at - start) >> page_shift < LONG_RANGE_PAGES;
	     at = page_floor(at) + page_size()) {
		if (is_resident(memory, at, false))
			return at;
	}
	memory_scan(memory, at, end, PAGES_ANONYMOUS, keep_first, &first);
	return first;
}

const struct mapping *memory_next_mapping(const struct memory *memory, uint64_t address)
{
	size_t first = 0;

	for (size_t past = memory->maps->len; first < past;) {
		size_t middle = (first + past) / 2;

		if (mapping_at(memory, middle)->end <= address)
			first = middle + 1;
		else
			past = middle;
	}
	return first < memory->maps->len ? mapping_at(memory, first) : NULL;
}

const GArray *memory_maps(const struct memory *memory)
{
	return memory->maps;
}

bool memory_could_hold(const struct memory *memory, uint64_t bytes)
{
	return bytes / 2 <= memory->writable_bytes;
}

bool mapping_is_anonymous(const struct mapping *mapping)
{
	return !mapping->inode && mapping->writable && !mapping->shared;
}

bool mapping_is_private(const struct mapping *mapping)
{
	return !mapping->shared && !g_str_equal(mapping->path, "/anon_hugepage");
}
