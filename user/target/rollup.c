/*
 * smaps_rollup has every figure, but it holds the target's mmap lock while it walks a mapping, some
 * 15 ms for each GiB, and the target's own mmap() and brk() wait. So a large process is counted in
 * short scans instead, whenever those are sure to give the same figures.
 */
#include "target/rollup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "target/proc_stat.h"

enum { LARGE_BYTES = 128 << 20 };

/*
 * A sum that rises whenever a page of the host is lazily freed or goes to swap, which scans cannot
 * count. While it stands still, a process that had no such page has none.
 */
static figure read_host_events(void)
{
	g_autofree char *text = NULL;
	int64_t events = 0;

	if (!g_file_get_contents("/proc/vmstat", &text, NULL, NULL) || !strstr(text, "pglazyfree "))
		return FIGURE_ABSENT;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *name = strsep(&line, " ");

		if (line && (strcmp(name, "pglazyfree") == 0 || strstr(name, "swpout")))
			events += strtoll(line, NULL, 10);
	}
	return events;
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

int rollup_read(struct target *target, struct rollup *rollup)
{
	figure events = read_host_events();
	g_autofree char *status = NULL;
	int err = target_read_proc(target, "status", &status);

	if (err)
		return err;

	/* A scan would count hugetlbfs pages, which are not in RSS. */
	bool scans = events == target_plain_since(target) &&
		     proc_field_bytes(status, "\nVmRSS:") > LARGE_BYTES &&
		     proc_field_bytes(status, "\nHugetlbPages:") <= 0;
	/* The rollup has only this process's share of the shared memory, not all that it maps. */
	figure shmem = proc_field_bytes(status, "\nRssShmem:");

	if (!scans || rollup_scan_pagemap(target, rollup))
		err = read_smaps_rollup(target, rollup);
	if (err || !figure_known(shmem))
		return err ? err : -ESRCH;
	if (figure_known(events) && !rollup->swapped_bytes && !rollup->lazy_free_bytes)
		target_set_plain_since(target, events);

	rollup->shmem_bytes = MIN(shmem, rollup->file_bytes);
	rollup->file_bytes -= rollup->shmem_bytes;
	return 0;
}
