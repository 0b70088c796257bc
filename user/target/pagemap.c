/* The memory reader's access to a running process: /proc/PID/pagemap, and target_read(). */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/memory.h"
#include "target/proc_stat.h"
#include "target/rollup.h"

/* Several times what an honest heap takes, so that only a forged or endless one is cut short. */
#define BASE_BUDGET_S 2.0
#define BUDGET_S_PER_GIB 8.0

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
struct page_filter {
	uint64_t scan_set, scan_clear;
	uint64_t entry_set, entry_clear;
	uint64_t scan_told; /* categories that a run reports besides */
};

static const struct page_filter filters[] = {
	[PAGES_ANONYMOUS] = { SCAN_PRESENT, SCAN_FILE | SCAN_ZERO_PAGE,
			      ENTRY_PRESENT | ENTRY_EXCLUSIVE, ENTRY_FILE, 0 },
	[PAGES_BACKED] = { SCAN_PRESENT | SCAN_FILE, SCAN_ZERO_PAGE, ENTRY_PRESENT | ENTRY_FILE, 0,
			   0 },
	[PAGES_SWAPPED] = { SCAN_SWAPPED, 0, ENTRY_SWAPPED, 0, 0 },
	[PAGES_HUGE] = { SCAN_PRESENT | SCAN_HUGE, SCAN_FILE | SCAN_ZERO_PAGE,
			 ENTRY_PRESENT | ENTRY_EXCLUSIVE, ENTRY_FILE, 0 },
};
static const struct page_filter RESIDENT = { SCAN_PRESENT, SCAN_ZERO_PAGE, 0, 0,
					     SCAN_FILE | SCAN_HUGE };

enum {
	/* One call holds the target's mmap lock for reading, so each covers a bounded number. */
	BATCH_PAGES = 4096,
	BATCH_RUNS = 512,
	/* Page tables take time to walk even when they are empty. */
	MANY_EMPTY_TABLES_BYTES = 8 << 20,
	BATCH_SPARSE_PAGES = 65536,
};

/* A mapping with resident or swapped pages, as smaps describes it. */
struct populated {
	uint64_t start, end;
	bool shares_pages; /* with another process, as after a fork */
	bool has_huge_pages;
};

struct live_memory {
	const struct target *target;
	const struct job *job;
	double deadline_cpu_s;
	int pagemap;
	uint64_t span_bytes;	      /* the most addresses that one call may cover */
	GArray *populated;	      /* struct populated; NULL where the kernel has PAGEMAP_SCAN */
	const struct mapping *opened; /* whose file was read last, or NULL */
	int file;		      /* of that mapping; negative if it could not be opened */
};

/* Joins neighbouring pages into runs before it visits them. */
struct run_joiner {
	range_visitor *visit;
	void *context;
	uint64_t start, end; /* the run so far */
};

static void joiner_flush(struct run_joiner *joiner)
{
	if (joiner->start < joiner->end)
		joiner->visit(joiner->context, joiner->start, joiner->end);
}

static void joiner_add(struct run_joiner *joiner, uint64_t start, uint64_t end)
{
	if (start != joiner->end) {
		joiner_flush(joiner);
		joiner->start = start;
	}
	joiner->end = end;
}

/*
 * Returns how many runs it found, and moves the start past them. The kernel bounds only the pages
 * that match, so it is asked for those of every kind, and the filter is applied here.
 */
static int scan_batch(int pagemap, uint64_t *start, uint64_t end, const struct page_filter *filter,
		      struct scan_run runs[BATCH_RUNS])
{
	uint64_t tested = filter->scan_set | filter->scan_clear;
	struct scan_request request = {
		.size = sizeof(request),
		.start = *start,
		.end = end,
		.runs = (uintptr_t)runs,
		.run_capacity = BATCH_RUNS,
		.max_pages = BATCH_PAGES,
		.any_of = SCAN_PRESENT | SCAN_SWAPPED,
		.returned = tested | filter->scan_told,
	};
	int count = ioctl(pagemap, SCAN_IOCTL, &request), kept = 0;

	if (count < 0)
		return -errno;
	if (request.walk_end <= *start)
		return -EIO;
	*start = request.walk_end;
	for (int i = 0; i < count; i++) {
		if ((runs[i].categories & tested) == filter->scan_set)
			runs[kept++] = runs[i];
	}
	return kept;
}

static int scan_by_ioctl(const struct live_memory *live, uint64_t start, uint64_t end,
			 const struct page_filter *filter, struct run_joiner *joiner)
{
	struct scan_run runs[BATCH_RUNS];

	while (start < end) {
		int count = scan_batch(live->pagemap, &start, MIN(end, start + live->span_bytes),
				       filter, runs);

		if (count < 0)
			return count;
		for (int i = 0; i < count; i++)
			joiner_add(joiner, runs[i].start, runs[i].end);
	}
	return 0;
}

/*
 * An entry does not say that it is the zero page, only that the page is not exclusive. Where smaps
 * counts no shared page in the mapping, that can mean nothing else.
 */
static int scan_entries(int pagemap, const struct populated *range,
			const struct page_filter *filter, struct run_joiner *joiner)
{
	uint64_t wanted = filter->entry_set & ~(range->shares_pages ? ENTRY_EXCLUSIVE : 0);
	uint64_t entries[BATCH_PAGES];

	for (uint64_t at = range->start; at < range->end;) {
		size_t count = MIN((range->end - at) / page_size(), BATCH_PAGES);
		ssize_t got = pread(pagemap, entries, count * sizeof(entries[0]),
				    (off_t)(at / page_size() * sizeof(entries[0])));

		if (got <= 0)
			return got < 0 ? -errno : -ESRCH;
		for (size_t i = 0; i < got / sizeof(entries[0]); i++, at += page_size()) {
			if ((entries[i] & (wanted | filter->entry_clear)) == wanted)
				joiner_add(joiner, at, at + page_size());
		}
	}
	return 0;
}

static int scan_by_entries(const struct live_memory *live, uint64_t start, uint64_t end,
			   const struct page_filter *filter, struct run_joiner *joiner)
{
	const struct populated *ranges = (const struct populated *)live->populated->data;
	size_t count = live->populated->len, first = 0;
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
					  ranges[i].shares_pages, ranges[i].has_huge_pages };

		if (part.has_huge_pages || !(filter->scan_set & SCAN_HUGE))
			err = scan_entries(live->pagemap, &part, filter, joiner);
	}
	return err;
}

static int live_scan(void *context, uint64_t start, uint64_t end, enum page_kind pages,
		     range_visitor *visit, void *visit_context)
{
	const struct live_memory *live = context;
	struct run_joiner joiner = { visit, visit_context, 0, 0 };
	int err = live->populated ? scan_by_entries(live, start, end, &filters[pages], &joiner)
				  : scan_by_ioctl(live, start, end, &filters[pages], &joiner);

	if (!err)
		joiner_flush(&joiner);
	return err;
}

/* The value of a line such as "Rss:  12 kB". The name includes its colon. */
static figure line_bytes(const char *line, const char *name)
{
	return g_str_has_prefix(line, name) ? proc_field_bytes(line, name) : FIGURE_ABSENT;
}

static int read_populated(struct live_memory *live)
{
	int fd = target_open_proc(live->target, "smaps"), err;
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
	live->populated = g_array_new(FALSE, FALSE, sizeof(range));
	while (getline(&line, &capacity, smaps) > 0) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16);

		if (*rest == '-') {
			range = (struct populated){ start, strtoull(rest + 1, NULL, 16), false,
						    false };
			resident = false;
		}
		resident |= line_bytes(line, "Rss:") > 0 || line_bytes(line, "Swap:") > 0;
		range.shares_pages |= line_bytes(line, "Shared_Clean:") > 0 ||
				      line_bytes(line, "Shared_Dirty:") > 0;
		range.has_huge_pages |= line_bytes(line, "AnonHugePages:") > 0;
		if (resident && g_str_has_prefix(line, "VmFlags:"))
			g_array_append_val(live->populated, range);
	}
	err = ferror(smaps) ? -ESRCH : 0;
	fclose(smaps);
	return err;
}

static ssize_t live_read(void *context, uint64_t address, void *buffer, size_t bytes)
{
	const struct live_memory *live = context;

	return target_read(live->target, address, buffer, bytes);
}

static void close_file(struct live_memory *live)
{
	if (live->opened && live->file >= 0)
		close(live->file);
}

static ssize_t live_read_file(void *context, const struct mapping *mapping, uint64_t address,
			      void *buffer, size_t bytes)
{
	struct live_memory *live = context;

	if (!live->opened || live->opened->inode != mapping->inode ||
	    live->opened->device != mapping->device) {
		close_file(live);
		live->opened = mapping;
		live->file = target_open_mapping(live->target, mapping);
	}
	return pread(live->file, buffer, bytes,
		     (off_t)(mapping->offset + address - mapping->start));
}

/* An open pagemap belongs to one image, and reads as empty once that is gone. */
static int check_image(int pagemap)
{
	uint64_t entry;

	return pread(pagemap, &entry, sizeof(entry), 0) == sizeof(entry) ? 0 : -ESRCH;
}

static int live_check(void *context)
{
	const struct live_memory *live = context;

	if (live->job && job_cancelled(live->job))
		return -ECANCELED;
	if (clock_thread_cpu_s() > live->deadline_cpu_s)
		return -ETIME;
	return check_image(live->pagemap);
}

static void live_close(void *context)
{
	struct live_memory *live = context;

	close(live->pagemap);
	close_file(live);
	g_clear_pointer(&live->populated, g_array_unref);
	g_free(live);
}

static int set_limits(struct live_memory *live)
{
	g_autofree char *status = NULL;
	int err = target_read_proc(live->target, "status", &status);
	int64_t rss_bytes, table_bytes, tables_needed;

	if (err)
		return err;
	rss_bytes = figure_or_zero(proc_field_bytes(status, "\nVmRSS:"));
	table_bytes = figure_or_zero(proc_field_bytes(status, "\nVmPTE:"));
	tables_needed = (rss_bytes >> page_shift) * (int64_t)sizeof(uint64_t);
	live->span_bytes = table_bytes - 2 * tables_needed > MANY_EMPTY_TABLES_BYTES
				   ? BATCH_SPARSE_PAGES * page_size()
				   : 1ULL << 56;
	live->deadline_cpu_s = clock_thread_cpu_s() + BASE_BUDGET_S +
			       BUDGET_S_PER_GIB * (double)(rss_bytes + table_bytes) / (1 << 30);
	return 0;
}

int memory_open(const struct target *target, const struct job *job, struct memory **memory)
{
	static const struct memory_ops ops = { live_read, live_scan, live_check, live_close,
					       live_read_file };
	struct scan_request nothing = { .size = sizeof(nothing) };
	int pagemap = target_open_proc(target, "pagemap"), err;
	struct live_memory *live;
	GArray *maps = NULL;

	*memory = NULL;
	if (pagemap < 0)
		return pagemap;
	live = g_new(struct live_memory, 1);
	*live = (struct live_memory){ .target = target, .job = job, .pagemap = pagemap };
	err = set_limits(live);
	if (!err && ioctl(pagemap, SCAN_IOCTL, &nothing) < 0)
		err = read_populated(live);
	if (!err)
		err = target_read_maps(target, &maps);
	if (err)
		live_close(live);
	else
		*memory = memory_new(&ops, live, maps);
	return err;
}

static int add_totals(const struct live_memory *live, uint64_t start, uint64_t end,
		      struct rollup *rollup)
{
	struct scan_run runs[BATCH_RUNS];

	while (start < end) {
		int count = scan_batch(live->pagemap, &start, MIN(end, start + live->span_bytes),
				       &RESIDENT, runs);

		if (count < 0)
			return count;
		for (int i = 0; i < count; i++) {
			int64_t bytes = (int64_t)(runs[i].end - runs[i].start);
			bool backed = runs[i].categories & SCAN_FILE;

			*(backed ? &rollup->file_bytes : &rollup->anonymous_bytes) += bytes;
			rollup->huge_page_bytes +=
				!backed && runs[i].categories & SCAN_HUGE ? bytes : 0;
		}
	}
	return 0;
}

int rollup_scan_pagemap(const struct target *target, struct rollup *rollup)
{
	struct live_memory live = { target, .pagemap = target_open_proc(target, "pagemap") };
	g_autoptr(GArray) maps = NULL;
	int err;

	if (live.pagemap < 0)
		return live.pagemap;
	*rollup = (struct rollup){ 0 };
	err = set_limits(&live);
	if (!err)
		err = target_read_maps(target, &maps);
	for (size_t i = 0; !err && i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		uint64_t start = mapping->start;

		for (; i + 1 < maps->len && mapping[1].start == mapping->end; i++)
			mapping++;
		/* The kernel lists a page of its own, far above the others, and refuses to scan
		 * that. */
		if (!(mapping->end >> 56))
			err = add_totals(&live, start, mapping->end, rollup);
	}
	if (!err)
		err = check_image(live.pagemap);
	close(live.pagemap);
	return err;
}
