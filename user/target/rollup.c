/*
 * smaps_rollup has every figure, but it holds the target's mmap lock while it walks a mapping, some
 * 15 ms for each GiB, and the target's own mmap() and brk() wait. So a large process is counted in
 * short scans instead, whenever those are sure to give the same figures.
 */
#include "target/rollup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "target/page_samples.h"
#include "target/proc_stat.h"

enum { LARGE_BYTES = 128 << 20, VERY_LARGE_BYTES = 1 << 30, MOST_LAZY_MAPPINGS = 1024 };

/*
 * A count that rises whenever a page of the host is lazily freed, which scans cannot see. While it
 * stands still, a process that had no such page has none.
 */
static figure read_host_events(void)
{
	g_autofree char *text = NULL;
	const char *at;

	if (!g_file_get_contents("/proc/vmstat", &text, NULL, NULL))
		return FIGURE_ABSENT;
	at = text;
	return proc_next_number(&at, "\npglazyfree ");
}

/* Like a scan of the pagemap, it counts shared memory as files. */
static int read_smaps_rollup(const struct target *target, struct rollup *rollup)
{
	g_autofree char *text = NULL;
	int err = target_read_proc(target, "smaps_rollup", &text);

	if (err)
		return err;
	rollup->anonymous_bytes = proc_field_bytes(text, "\nAnonymous:");
	rollup->file_bytes =
		figure_minus(proc_field_bytes(text, "\nRss:"), rollup->anonymous_bytes);
	rollup->swapped_bytes = proc_field_bytes(text, "\nSwap:");
	rollup->lazy_free_bytes = proc_field_bytes(text, "\nLazyFree:");
	rollup->huge_page_bytes = proc_field_bytes(text, "\nAnonHugePages:");
	return figure_known(rollup->file_bytes) ? 0 : -ESRCH;
}

/* Only smaps says where lazily freed pages are. */
static int read_lazy(const struct target *target, struct rollup *rollup)
{
	g_autofree char *text = NULL;
	int err = target_read_proc(target, "smaps", &text);
	struct lazy_mapping mapping = { 0 };

	if (err)
		return err;
	rollup->lazy = g_array_new(FALSE, FALSE, sizeof(mapping));
	rollup->lazy_free_bytes = 0;
	for (char *rest = text, *line, *end; (line = strsep(&rest, "\n"));) {
		uint64_t start = strtoull(line, &end, 16);

		if (*end == '-') {
			mapping = (struct lazy_mapping){ start, strtoull(end + 1, NULL, 16), 0, 0 };
		} else if (g_str_has_prefix(line, "Anonymous:")) {
			mapping.resident_bytes = figure_or_zero(proc_field_bytes(line, ":"));
		} else if (g_str_has_prefix(line, "LazyFree:")) {
			mapping.bytes = figure_or_zero(proc_field_bytes(line, ":"));
			rollup->lazy_free_bytes += mapping.bytes;
			if (mapping.bytes && rollup->lazy->len < MOST_LAZY_MAPPINGS)
				g_array_append_val(rollup->lazy, mapping);
		}
	}
	return 0;
}

static int read_totals(struct target *target, const char *status, struct rollup *rollup)
{
	figure events = read_host_events();
	/* The kernel's walk takes as long for an empty page table as for a full one. */
	figure walked_bytes =
		MAX(proc_field_bytes(status, "\nVmRSS:"),
		    figure_or_zero(proc_field_bytes(status, "\nVmPTE:")) / 8 << page_shift);
	bool is_plain = events == target_plain_since(target), may_be_lazy;
	/* A scan would count hugetlbfs pages, which are not in RSS. */
	bool scans = walked_bytes > (is_plain ? LARGE_BYTES : VERY_LARGE_BYTES) &&
		     proc_field_bytes(status, "\nHugetlbPages:") <= 0;
	int err = 0;

	if (scans && !rollup_scan_pagemap(target, rollup)) {
		rollup->swapped_bytes = proc_field_bytes(status, "\nVmSwap:");
		may_be_lazy =
			!is_plain && !page_samples_rule_out_lazy(target, rollup->anonymous_bytes);
	} else {
		err = read_smaps_rollup(target, rollup);
		may_be_lazy = rollup->lazy_free_bytes > 0;
	}
	if (!err && may_be_lazy)
		err = read_lazy(target, rollup);
	if (!err && figure_known(events) && !rollup->lazy_free_bytes)
		target_set_plain_since(target, events);
	return err;
}

int rollup_read(struct target *target, struct rollup *rollup)
{
	g_autofree char *status = NULL;
	int err = target_read_proc(target, "status", &status);
	figure shmem;

	*rollup = (struct rollup){ 0 };
	if (!err)
		err = read_totals(target, status, rollup);
	if (err)
		return err;
	/* The rollup has only this process's share of the shared memory, not all that it maps. */
	shmem = proc_field_bytes(status, "\nRssShmem:");
	if (!figure_known(shmem))
		return -ESRCH;
	rollup->target = target;
	rollup->shmem_bytes = MIN(shmem, rollup->file_bytes);
	rollup->file_bytes -= rollup->shmem_bytes;
	return 0;
}

void rollup_clear(struct rollup *rollup)
{
	g_clear_pointer(&rollup->lazy, g_array_unref);
}
