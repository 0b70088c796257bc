#include "target/memory.h"

#include <errno.h>
#include <string.h>

enum {
	WINDOW_PAGES = 512,
	WINDOW_BYTES = WINDOW_PAGES * VIEW_PAGE,
	WINDOWS = 4096,
	LONG_RANGE_BYTES = 16 * WINDOW_BYTES, /* beyond this, one scan beats a scan a window */
	CALLS_PER_CHECK = 512,
};

#define ADDRESS_LIMIT (1ULL << 56)
#define NO_PAGE UINT64_MAX

/* Which pages were resident when it was last asked. */
struct window {
	uint64_t start;
	unsigned generation;
	uint8_t resident[WINDOW_PAGES / 8];
};

struct view {
	const struct memory *memory;
	void *context;
	const GArray *maps;
	int64_t *claimed_bytes; /* by mapping */
	uint64_t writable_bytes;
	int error;
	unsigned calls;

	unsigned generation;
	struct window *windows; /* direct-mapped */

	uint64_t peeked_page;
	unsigned peeks; /* in a row, of that page */
	uint8_t copy[VIEW_PAGE];
};

static const struct mapping *mapping_at(const struct view *view, size_t index)
{
	return &g_array_index(view->maps, struct mapping, index);
}

struct view *view_new(const struct memory *memory, void *context, const GArray *maps)
{
	struct view *view = g_new0(struct view, 1);

	view->memory = memory;
	view->context = context;
	view->maps = maps;
	view->claimed_bytes = g_new0(int64_t, maps->len);
	view->windows = g_new0(struct window, WINDOWS);
	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *mapping = mapping_at(view, i);

		view->writable_bytes += mapping->writable ? mapping->end - mapping->start : 0;
	}
	view_forget(view);
	return view;
}

void view_close(struct view *view)
{
	if (!view)
		return;
	view->memory->close(view->context);
	g_free(view->claimed_bytes);
	g_free(view->windows);
	g_free(view);
}

void view_end_peeks(struct view *view)
{
	view->peeked_page = NO_PAGE;
}

void view_forget(struct view *view)
{
	view->generation++;
	view_end_peeks(view);
}

int view_check(struct view *view)
{
	if (!view->error)
		view->error = view->memory->check(view->context);
	return view->error;
}

static bool may_go_on(struct view *view)
{
	return !(view->calls++ % CALLS_PER_CHECK ? view->error : view_check(view));
}

static void scan(struct view *view, uint64_t start, uint64_t end, bool swapped, view_visitor *visit,
		 void *context)
{
	const struct memory *memory = view->memory;
	int err;

	if (start >= end || end > ADDRESS_LIMIT || !may_go_on(view))
		return;
	err = memory->scan(view->context, page_floor(start), page_ceiling(end), swapped, visit,
			   context);
	/* A wild pointer is the walk's problem: nothing is resident there. */
	if (err != -EFAULT)
		view->error = err;
}

static void mark_run(void *context, uint64_t start, uint64_t end)
{
	struct window *window = context;

	for (uint64_t at = start; at < end; at += VIEW_PAGE) {
		size_t page = (at - window->start) / VIEW_PAGE;

		window->resident[page / 8] |= 1U << page % 8;
	}
}

static bool is_resident(struct view *view, uint64_t address, bool afresh)
{
	struct window *window = &view->windows[address / WINDOW_BYTES % WINDOWS];
	uint64_t start = address - address % WINDOW_BYTES;
	size_t page = address % WINDOW_BYTES / VIEW_PAGE;

	if (afresh || window->start != start || window->generation != view->generation) {
		/* The kernel refuses a range that includes the last page below 2^47. */
		uint64_t end = start + WINDOW_BYTES;

		*window = (struct window){ .start = start, .generation = view->generation };
		scan(view, start, end == 1ULL << 47 ? end - VIEW_PAGE : end, false, mark_run,
		     window);
	}
	return window->resident[page / 8] >> page % 8 & 1;
}

static void add_run(void *total, uint64_t start, uint64_t end)
{
	*(int64_t *)total += end - start;
}

/* Most pages that were not resident still are not, and one is far cheaper to scan than a window. */
static bool has_become_resident(struct view *view, uint64_t address)
{
	int64_t bytes = 0;

	scan(view, address, address + 1, false, add_run, &bytes);
	return bytes && is_resident(view, address, true);
}

size_t view_read_some(struct view *view, uint64_t address, void *buffer, size_t max_bytes)
{
	uint64_t end = page_floor(address) + VIEW_PAGE;
	ssize_t got;

	if (address >= ADDRESS_LIMIT || !may_go_on(view))
		return 0;
	if (!is_resident(view, address, false) && !has_become_resident(view, address))
		return 0;
	while (end < address + max_bytes && is_resident(view, end, false))
		end += VIEW_PAGE;

	got = view->memory->read(view->context, address, buffer, MIN(max_bytes, end - address));
	if (got == -ESRCH || got == -EPERM || got == -EACCES)
		view->error = (int)got;
	return MAX(got, 0);
}

bool view_read(struct view *view, uint64_t address, void *buffer, size_t bytes)
{
	for (size_t done = 0, got; done < bytes; done += got) {
		got = view_read_some(view, address + done, (char *)buffer + done, bytes - done);
		if (!got)
			return false;
	}
	return true;
}

bool view_peek(struct view *view, uint64_t address, void *buffer, size_t bytes)
{
	/* A copy of a page costs about as much as this many small reads. */
	enum { PEEKS_BEFORE_COPY = 2 };
	uint64_t page = page_floor(address);

	if (page != view->peeked_page) {
		view->peeked_page = page;
		view->peeks = 0;
	}
	if (address - page + bytes > VIEW_PAGE)
		return view_read(view, address, buffer, bytes);
	if (view->peeks < PEEKS_BEFORE_COPY) {
		view->peeks++;
		return view_read(view, address, buffer, bytes);
	}
	if (view->peeks == PEEKS_BEFORE_COPY && !view_read(view, page, view->copy, VIEW_PAGE))
		return false;
	view->peeks = PEEKS_BEFORE_COPY + 1;
	memcpy(buffer, view->copy + (address - page), bytes);
	return may_go_on(view);
}

static void keep_first(void *first, uint64_t start, uint64_t end)
{
	(void)end;
	*(uint64_t *)first = MIN(*(uint64_t *)first, start);
}

uint64_t view_next_resident(struct view *view, uint64_t start, uint64_t end)
{
	uint64_t at = start, first = end;

	if (view->error || end > ADDRESS_LIMIT)
		return end;
	for (; at < end && at - start < LONG_RANGE_BYTES; at = page_floor(at) + VIEW_PAGE) {
		if (is_resident(view, at, false))
			return at;
	}
	scan(view, at, end, false, keep_first, &first);
	return first;
}

int64_t view_resident_bytes(struct view *view, uint64_t start, uint64_t end)
{
	int64_t total = 0;

	if (end - start > LONG_RANGE_BYTES || end > ADDRESS_LIMIT) {
		scan(view, start, end, false, add_run, &total);
		return total;
	}
	for (uint64_t at = page_floor(start); at < end; at += VIEW_PAGE)
		total += is_resident(view, at, false) ? VIEW_PAGE : 0;
	return total;
}

int64_t view_swapped_bytes(struct view *view, uint64_t start, uint64_t end)
{
	int64_t total = 0;

	scan(view, start, end, true, add_run, &total);
	return total;
}

static size_t first_mapping_past(const struct view *view, uint64_t address)
{
	size_t first = 0;

	for (size_t past = view->maps->len; first < past;) {
		size_t middle = (first + past) / 2;

		if (mapping_at(view, middle)->end <= address)
			first = middle + 1;
		else
			past = middle;
	}
	return first;
}

int64_t view_claim(struct view *view, uint64_t start, uint64_t end)
{
	int64_t total = 0;

	for (size_t i = first_mapping_past(view, start); start < end; i++) {
		uint64_t stop = i < view->maps->len ? MIN(end, mapping_at(view, i)->end) : end;
		int64_t resident = view_resident_bytes(view, start, stop);

		if (i < view->maps->len && stop > mapping_at(view, i)->start)
			view->claimed_bytes[i] += resident;
		total += resident;
		start = stop;
	}
	return total;
}

int64_t view_claimed_bytes(const struct view *view, size_t mapping_index)
{
	return view->claimed_bytes[mapping_index];
}

const GArray *view_maps(const struct view *view)
{
	return view->maps;
}

bool view_could_hold(const struct view *view, uint64_t bytes)
{
	return bytes / 2 <= view->writable_bytes;
}

bool mapping_is_anonymous(const struct mapping *mapping)
{
	return !mapping->inode && mapping->writable && !mapping->shared;
}
