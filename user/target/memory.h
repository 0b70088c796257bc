/*
 * memory: a target's memory for the length of one census or heap walk. It reads only anonymous
 * pages that are resident, so looking never faults a page in. One thread uses a reader at a time.
 *
 * It remembers which pages were resident, so that neighbouring questions are cheap. Its first error
 * sticks, and every later read fails: that is what ends a walk when the target exits, the job is
 * cancelled or the time is used up. Errors are negative errnos.
 */
#ifndef ACCOUNTD_TARGET_MEMORY_H
#define ACCOUNTD_TARGET_MEMORY_H

#include "base/job.h"
#include "target/target.h"

/* The kernel's page size as a power of two. It is set before main(); only tests change it. */
extern unsigned page_shift;

/* Every page size is a multiple of this, so buffers of a fixed size use it. */
enum { MIN_PAGE_BYTES = 4096 };

static inline uint64_t page_size(void)
{
	return 1ULL << page_shift;
}

static inline uint64_t page_floor(uint64_t address)
{
	return address & -page_size();
}

static inline uint64_t page_ceiling(uint64_t address)
{
	return page_floor(address + page_size() - 1);
}

struct address_range {
	uint64_t start, end;
};

/* Orders an array of struct address_range, or of structs that begin with a uint64_t start. */
int compare_starts(const void *left, const void *right);

/* The kernel's shared zero page is of no kind. */
enum page_kind {
	PAGES_ANONYMOUS, /* resident */
	PAGES_BACKED,	 /* resident, and of a file or of shared memory */
	PAGES_SWAPPED,
	PAGES_HUGE, /* anonymous; before Linux 6.7, all those of a mapping that has a huge page */
};

typedef void range_visitor(void *context, uint64_t start, uint64_t end);

/* Where the bytes come from: a process, or in tests an image of one. */
struct memory_ops {
	ssize_t (*read)(void *context, uint64_t address, void *buffer, size_t bytes);
	/* Visits in order the runs of pages of one kind between two page-aligned addresses. */
	int (*scan)(void *context, uint64_t start, uint64_t end, enum page_kind kind,
		    range_visitor *visit, void *visit_context);
	int (*check)(void *context); /* why the reading must stop, or 0 */
	void (*close)(void *context);
	/* Reads from the file of a mapping what would be at the address. May be NULL. */
	ssize_t (*read_file)(void *context, const struct mapping *mapping, uint64_t address,
			     void *buffer, size_t bytes);
};

struct memory;

/* Borrows the target and the job, which may be NULL. */
int memory_open(const struct target *target, const struct job *job, struct memory **memory);
/* Takes over the maps. */
struct memory *memory_new(const struct memory_ops *ops, void *context, GArray *maps);
void memory_close(struct memory *memory); /* NULL is fine */

/* The first error, which is -ESRCH once the image is gone; else 0. */
int memory_check(struct memory *memory);

/* For a caller that may see the pages but not their content: reads fail, with no error. */
void memory_forbid_reads(struct memory *memory);

/* Reads all of the bytes as they are now, or fails. */
bool memory_read(struct memory *memory, uint64_t address, void *buffer, size_t bytes);

/* Likewise, but a run of calls within MIN_PAGE_BYTES is served from one copy. */
bool memory_peek(struct memory *memory, uint64_t address, void *buffer, size_t bytes);

/* Like memory_peek(), but a page that is still as its file has it is read from that file. */
bool memory_read_mapped(struct memory *memory, uint64_t address, void *buffer, size_t bytes);

/* A word, read in that way; 0 if it cannot be. */
uint64_t memory_word(struct memory *memory, uint64_t address);

/* Likewise a string, raw. False, and empty, if it cannot be read or does not fit. */
bool memory_read_string(struct memory *memory, uint64_t address, char *text, size_t text_bytes);

/* Reads up to the first page that is not resident, and returns how many bytes that was. */
size_t memory_read_some(struct memory *memory, uint64_t address, void *buffer, size_t max_bytes);

/*
 * Reads the shim's own memory, with zeros for pages that were never touched. Unlike the others it
 * also reads pages in swap. -EPROTO if the address makes no sense.
 */
int memory_read_sparse(struct memory *memory, uint64_t address, void *buffer, size_t bytes);

/* Before a second look at the same memory: drops the copy of memory_peek(), or all it remembers. */
void memory_end_peeks(struct memory *memory);
void memory_forget(struct memory *memory);

/* Visits in order the runs of one kind among the pages that the range touches. */
void memory_scan(struct memory *memory, uint64_t start, uint64_t end, enum page_kind kind,
		 range_visitor *visit, void *context);

/* The first resident address from start on, or else end. */
uint64_t memory_next_resident(struct memory *memory, uint64_t start, uint64_t end);

/* How many of the bytes between any two addresses lie in pages of one kind. */
int64_t memory_count(struct memory *memory, uint64_t start, uint64_t end, enum page_kind kind);

static inline int64_t memory_resident_bytes(struct memory *memory, uint64_t start, uint64_t end)
{
	return memory_count(memory, start, end, PAGES_ANONYMOUS);
}

/* The struct mapping of the moment when the reader was opened. */
const GArray *memory_maps(const struct memory *memory);

/* The first of them that ends past the address, or NULL. */
const struct mapping *memory_next_mapping(const struct memory *memory, uint64_t address);

/* Whether the target has enough writable memory for a heap of this size, growth allowed for. */
bool memory_could_hold(const struct memory *memory, uint64_t bytes);

/* Private, writable and backed by no file. */
bool mapping_is_anonymous(const struct mapping *mapping);

/* Whether it can hold anonymous pages that count in RSS, which those of hugetlbfs do not. */
bool mapping_is_private(const struct mapping *mapping);

#endif
