#include "target/residency.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "model/figure.h"
#include "sources/proc.h"

/* PAGEMAP_SCAN of Linux 6.7, which Debian 12's headers lack. */
struct scan_run {
	uint64_t start, end, categories;
};

struct scan_request {
	uint64_t size, flags, start, end, walk_end, runs, run_capacity, max_pages;
	uint64_t inverted, required, any_of, returned;
};
_Static_assert(sizeof(struct scan_request) == 96, "struct pm_scan_arg");

#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)
enum {
	SCAN_FILE = 1 << 2,
	SCAN_PRESENT = 1 << 3,
	SCAN_SWAPPED = 1 << 4,
	SCAN_ZERO_PAGE = 1 << 5,
	SCAN_HUGE = 1 << 6,
};

#define ENTRY_EXCLUSIVE (1ULL << 56)
#define ENTRY_FILE (1ULL << 61)
#define ENTRY_SWAPPED (1ULL << 62)
#define ENTRY_PRESENT (1ULL << 63)

/* A kind of page, as each of the two interfaces selects it. */
struct kind {
	uint64_t scan_set, scan_clear;
	uint64_t entry_set, entry_clear;
	uint64_t scan_told; /* categories that a run reports besides */
};

static const struct kind ANONYMOUS = { SCAN_PRESENT, SCAN_FILE | SCAN_ZERO_PAGE,
				       ENTRY_PRESENT | ENTRY_EXCLUSIVE, ENTRY_FILE, 0 };
static const struct kind SHARED = { SCAN_PRESENT | SCAN_FILE, SCAN_ZERO_PAGE,
				    ENTRY_PRESENT | ENTRY_FILE, 0, 0 };
static const struct kind SWAPPED = { SCAN_SWAPPED, 0, ENTRY_SWAPPED, 0, 0 };
static const struct kind RESIDENT = { SCAN_PRESENT, SCAN_ZERO_PAGE, 0, 0, SCAN_FILE | SCAN_HUGE };

enum {
	PAGE = RESIDENCY_PAGE_BYTES,
	/* One call holds the target's mmap lock for reading, so each covers a bounded number. */
	BATCH_PAGES = 4096,
	BATCH_RUNS = 512,
	WINDOW_PAGES = 1024,
	WINDOW_BYTES = WINDOW_PAGES * PAGE,
};

/* A mapping with resident or swapped pages, as smaps describes it. */
struct populated {
	uint64_t start, end;
	bool shares_pages; /* with another process, as after a fork */
};

struct residency {
	const struct target *target;
	int pagemap;
	int error;
	GArray *populated; /* struct populated; NULL where the kernel has PAGEMAP_SCAN */

	uint64_t window_start; /* UINT64_MAX before the first count */
	bool window[WINDOW_PAGES];
};

struct visitor {
	void (*visit)(void *context, uint64_t start, uint64_t end);
	void *context;
	uint64_t start, end; /* the run so far */
};

static void visitor_flush(struct visitor *visitor)
{
	if (visitor->start < visitor->end)
		visitor->visit(visitor->context, visitor->start, visitor->end);
}

static void visitor_add(struct visitor *visitor, uint64_t start, uint64_t end)
{
	if (start != visitor->end) {
		visitor_flush(visitor);
		visitor->start = start;
	}
	visitor->end = end;
}

/* Returns how many runs it found, and moves the start past them. */
static int scan_batch(int pagemap, uint64_t *start, uint64_t end, const struct kind *kind,
		      struct scan_run runs[BATCH_RUNS])
{
	struct scan_request request = {
		.size = sizeof(request),
		.start = *start,
		.end = end,
		.runs = (uintptr_t)runs,
		.run_capacity = BATCH_RUNS,
		.max_pages = BATCH_PAGES,
		.inverted = kind->scan_clear,
		.required = kind->scan_set | kind->scan_clear,
		.returned = kind->scan_set | kind->scan_told,
	};
	int count = ioctl(pagemap, SCAN_IOCTL, &request);

	if (count < 0)
		return -errno;
	if (request.walk_end <= *start)
		return -EIO;
	*start = request.walk_end;
	return count;
}

static int scan_by_ioctl(int pagemap, uint64_t start, uint64_t end, const struct kind *kind,
			 struct visitor *visitor)
{
	struct scan_run runs[BATCH_RUNS];

	while (start < end) {
		int count = scan_batch(pagemap, &start, end, kind, runs);

		if (count < 0)
			return count;
		for (int i = 0; i < count; i++)
			visitor_add(visitor, runs[i].start, runs[i].end);
	}
	return 0;
}

/*
 * An entry does not say that it is the zero page, only that the page is not exclusive. Where smaps
 * counts no shared page in the mapping, that can mean nothing else.
 */
static int scan_entries(int pagemap, const struct populated *range, const struct kind *kind,
			struct visitor *visitor)
{
	uint64_t wanted = kind->entry_set & ~(range->shares_pages ? ENTRY_EXCLUSIVE : 0);
	uint64_t entries[BATCH_PAGES];

	for (uint64_t at = range->start; at < range->end;) {
		size_t count = MIN((range->end - at) / PAGE, BATCH_PAGES);
		ssize_t got = pread(pagemap, entries, count * sizeof(entries[0]),
				    (off_t)(at / PAGE * sizeof(entries[0])));

		if (got <= 0)
			return got < 0 ? -errno : -ESRCH;
		for (size_t i = 0; i < got / sizeof(entries[0]); i++, at += PAGE) {
			if ((entries[i] & (wanted | kind->entry_clear)) == wanted)
				visitor_add(visitor, at, at + PAGE);
		}
	}
	return 0;
}

static int scan_by_entries(const struct residency *residency, uint64_t start, uint64_t end,
			   const struct kind *kind, struct visitor *visitor)
{
	const struct populated *ranges = (const struct populated *)residency->populated->data;
	size_t count = residency->populated->len, first = 0;
	int err = 0;

	for (size_t past = count; first < past;) {
		size_t middle = (first + past) / 2;

		if (ranges[middle].end <= start)
			first = middle + 1;
		else
			past = middle;
	}
	for (size_t i = first; !err && i < count && ranges[i].start < end; i++) {
		struct populated part = { MAX(start, ranges[i].start), MIN(end, ranges[i].end),
					  ranges[i].shares_pages };

		err = scan_entries(residency->pagemap, &part, kind, visitor);
	}
	return err;
}

static int scan(struct residency *residency, uint64_t start, uint64_t end, const struct kind *kind,
		struct visitor visitor)
{
	int err;

	if (start % PAGE || end % PAGE)
		return -EINVAL;
	err = residency->populated ? scan_by_entries(residency, start, end, kind, &visitor)
				   : scan_by_ioctl(residency->pagemap, start, end, kind, &visitor);
	if (!err)
		visitor_flush(&visitor);
	return err;
}

/* The value of a line such as "Rss:  12 kB". The name includes its colon. */
static figure line_bytes(const char *line, const char *name)
{
	return g_str_has_prefix(line, name) ? proc_field_bytes(line, name) : FIGURE_ABSENT;
}

static int read_populated(struct residency *residency)
{
	int fd = target_open_proc(residency->target, "smaps"), err;
	struct populated range = { 0 };
	g_autofree char *line = NULL;
	size_t capacity = 0;
	bool resident = false;
	FILE *smaps;

	if (fd < 0)
		return fd;
	smaps = fdopen(fd, "r");
	if (!smaps) {
		close(fd);
		return -ENOMEM;
	}
	residency->populated = g_array_new(FALSE, FALSE, sizeof(range));
	while (getline(&line, &capacity, smaps) > 0) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16);

		if (*rest == '-') {
			range = (struct populated){ start, strtoull(rest + 1, NULL, 16), false };
			resident = false;
		}
		resident |= line_bytes(line, "Rss:") > 0 || line_bytes(line, "Swap:") > 0;
		range.shares_pages |= line_bytes(line, "Shared_Clean:") > 0 ||
				      line_bytes(line, "Shared_Dirty:") > 0;
		if (resident && g_str_has_prefix(line, "VmFlags:"))
			g_array_append_val(residency->populated, range);
	}
	err = ferror(smaps) ? -ESRCH : 0;
	fclose(smaps);
	return err;
}

int residency_open(const struct target *target, struct residency **residency)
{
	struct scan_request nothing = { .size = sizeof(nothing) };
	int pagemap = target_open_proc(target, "pagemap"), err = 0;

	*residency = NULL;
	if (pagemap < 0)
		return pagemap;
	*residency = g_new(struct residency, 1);
	**residency = (struct residency){ target, pagemap, .window_start = UINT64_MAX };
	if (ioctl(pagemap, SCAN_IOCTL, &nothing) < 0)
		err = read_populated(*residency);
	if (err)
		g_clear_pointer(residency, residency_close);
	return err;
}

void residency_close(struct residency *residency)
{
	if (!residency)
		return;
	close(residency->pagemap);
	g_clear_pointer(&residency->populated, g_array_unref);
	g_free(residency);
}

int residency_scan(struct residency *residency, uint64_t start, uint64_t end,
		   void (*visit)(void *context, uint64_t start, uint64_t end), void *context)
{
	return scan(residency, start, end, &ANONYMOUS, (struct visitor){ visit, context, 0, 0 });
}

int residency_scan_swapped(struct residency *residency, uint64_t start, uint64_t end,
			   void (*visit)(void *context, uint64_t start, uint64_t end),
			   void *context)
{
	return scan(residency, start, end, &SWAPPED, (struct visitor){ visit, context, 0, 0 });
}

static void add_run(void *total, uint64_t start, uint64_t end)
{
	*(int64_t *)total += end - start;
}

static int64_t count_pages(struct residency *residency, uint64_t start, uint64_t end,
			   const struct kind *kind)
{
	int64_t total = 0;

	if (!residency->error)
		residency->error = scan(residency, start, end, kind,
					(struct visitor){ add_run, &total, 0, 0 });
	return total;
}

static void mark_run(void *context, uint64_t start, uint64_t end)
{
	struct residency *residency = context;

	memset(residency->window + (start - residency->window_start) / PAGE, true,
	       (end - start) / PAGE);
}

static void move_window(struct residency *residency, uint64_t start)
{
	/* The kernel refuses a range that includes the last page below 2^47. */
	uint64_t end = start + WINDOW_BYTES == 1ULL << 47 ? start + WINDOW_BYTES - PAGE
							  : start + WINDOW_BYTES;
	int err = 0;

	residency->window_start = start;
	memset(residency->window, false, sizeof(residency->window));
	if (!residency->error)
		err = residency_scan(residency, start, end, mark_run, residency);
	/* An address that no process can have is simply not resident. */
	if (err && err != -EFAULT)
		residency->error = err;
}

int64_t residency_count(struct residency *residency, uint64_t start, uint64_t end)
{
	int64_t total = 0;

	end = MIN(end, 1ULL << 56);
	while (start < end) {
		uint64_t offset = start % WINDOW_BYTES, stop;

		if (!offset && end - start >= 2 * WINDOW_BYTES) {
			stop = end - end % WINDOW_BYTES;
			total += count_pages(residency, start, stop, &ANONYMOUS);
		} else {
			if (start - offset != residency->window_start)
				move_window(residency, start - offset);
			stop = MIN(end, start - start % PAGE + PAGE);
			total += residency->window[offset / PAGE] ? stop - start : 0;
		}
		start = stop;
	}
	return total;
}

int64_t residency_count_shared(struct residency *residency, uint64_t start, uint64_t end)
{
	return count_pages(residency, start, end, &SHARED);
}

bool residency_read(struct residency *residency, uint64_t address, void *buffer, size_t bytes)
{
	uint64_t start = address - address % PAGE, end = (address + bytes + PAGE - 1) / PAGE * PAGE;
	int64_t resident = 0;

	return !residency_scan(residency, start, end, add_run, &resident) &&
	       resident == (int64_t)(end - start) &&
	       target_read(residency->target, address, buffer, bytes) == (ssize_t)bytes;
}

int residency_check(struct residency *residency)
{
	uint64_t entry;

	if (pread(residency->pagemap, &entry, sizeof(entry), 0) != sizeof(entry))
		return -ESRCH;
	return residency->error;
}

static int add_totals(int pagemap, uint64_t start, uint64_t end, struct residency_totals *totals)
{
	struct scan_run runs[BATCH_RUNS];

	while (start < end) {
		int count = scan_batch(pagemap, &start, end, &RESIDENT, runs);

		if (count < 0)
			return count;
		for (int i = 0; i < count; i++) {
			int64_t bytes = (int64_t)(runs[i].end - runs[i].start);
			bool backed = runs[i].categories & SCAN_FILE;

			*(backed ? &totals->backed_bytes : &totals->anonymous_bytes) += bytes;
			totals->huge_bytes += !backed && runs[i].categories & SCAN_HUGE ? bytes : 0;
		}
	}
	return 0;
}

int residency_total(const struct target *target, struct residency_totals *totals)
{
	struct residency residency = { .pagemap = target_open_proc(target, "pagemap") };
	g_autoptr(GArray) maps = NULL;
	uint64_t end = 0;

	if (residency.pagemap < 0)
		return residency.pagemap;

	int err = target_read_maps(target, &maps);

	/* The kernel lists a page of its own, far above the others, and refuses to scan that. */
	for (size_t i = 0; !err && i < maps->len; i++) {
		uint64_t mapping_end = g_array_index(maps, struct mapping, i).end;

		end = mapping_end >> 56 ? end : mapping_end;
	}
	*totals = (struct residency_totals){ 0 };
	if (!err)
		err = add_totals(residency.pagemap, 0, end, totals);
	if (!err)
		err = residency_check(&residency);
	close(residency.pagemap);
	return err;
}
