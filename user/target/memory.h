/*
 * view: a target's memory for the length of one reading. It reads only anonymous pages that are
 * resident, so looking never faults a page in. One thread uses a view at a time.
 *
 * Its first error sticks, and every later read fails: that is what ends a walk when the target
 * exits, the job is cancelled or the time is used up.
 */
#ifndef ACCOUNTD_TARGET_MEMORY_H
#define ACCOUNTD_TARGET_MEMORY_H

#include "base/job.h"
#include "target/target.h"

enum { VIEW_PAGE = 4096 };

static inline uint64_t page_floor(uint64_t address)
{
	return address - address % VIEW_PAGE;
}

static inline uint64_t page_ceiling(uint64_t address)
{
	return page_floor(address + VIEW_PAGE - 1);
}

typedef void view_visitor(void *context, uint64_t start, uint64_t end);

/* Where the bytes come from: a process, or an image of one. Errors are negative errnos. */
struct memory {
	ssize_t (*read)(void *context, uint64_t address, void *buffer, size_t bytes);
	/* Visits the runs of pages that are resident, or else those in swap. */
	int (*scan)(void *context, uint64_t start, uint64_t end, bool swapped, view_visitor *visit,
		    void *visit_context);
	int (*check)(void *context); /* why the reading must stop, or 0 */
	void (*close)(void *context);
};

struct view;

/* Both borrow the maps. The job may be NULL. */
struct view *view_new(const struct memory *memory, void *context, const GArray *maps);
int view_open(const struct target *target, const GArray *maps, const struct job *job,
	      struct view **view);
void view_close(struct view *view); /* NULL is fine */

int view_check(struct view *view);

/* Reads all of the bytes as they are now, or fails. */
bool view_read(struct view *view, uint64_t address, void *buffer, size_t bytes);

/* Likewise, but a run of calls within one page is served from one copy of it. */
bool view_peek(struct view *view, uint64_t address, void *buffer, size_t bytes);

/* Reads up to the first page that is not resident, and returns how many bytes that was. */
size_t view_read_some(struct view *view, uint64_t address, void *buffer, size_t max_bytes);

/* Before a second look at the same memory: drops that copy, or all that it remembers. */
void view_end_peeks(struct view *view);
void view_forget(struct view *view);

/* The first resident address from start on, or else end. */
uint64_t view_next_resident(struct view *view, uint64_t start, uint64_t end);

/* Both count the whole pages that the range touches. */
int64_t view_resident_bytes(struct view *view, uint64_t start, uint64_t end);
int64_t view_swapped_bytes(struct view *view, uint64_t start, uint64_t end);

/* As view_resident_bytes(), and remembers for each mapping how much of it is heap. */
int64_t view_claim(struct view *view, uint64_t start, uint64_t end);
int64_t view_claimed_bytes(const struct view *view, size_t mapping_index);

/* The mappings are those at the start of the reading. */
const GArray *view_maps(const struct view *view);

/* Whether the target has enough writable memory for a heap of this size, growth allowed for. */
bool view_could_hold(const struct view *view, uint64_t bytes);

/* Private, writable and backed by no file. */
bool mapping_is_anonymous(const struct mapping *mapping);

#endif
