/*
 * smaps_rollup has every figure, but it holds the target's mmap lock while it walks a mapping, some
 * 15 ms for each GiB, and the target's own mmap() and brk() wait. So a large process is counted in
 * short scans instead, whenever those are sure to give the same figures.
 */
#include "target/rollup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "sources/proc.h"
#include "target/residency.h"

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

static int read_rollup(const struct target *target, struct ledger *ledger)
{
	g_autofree char *rollup = NULL;
	int err = target_read_proc(target, "smaps_rollup", &rollup);

	if (err)
		return err;
	ledger->rss_bytes = proc_field_bytes(rollup, "\nRss:");
	ledger->other_anon_bytes = proc_field_bytes(rollup, "\nAnonymous:");
	ledger->swapped_bytes = proc_field_bytes(rollup, "\nSwap:");
	ledger->lazy_free_bytes = proc_field_bytes(rollup, "\nLazyFree:");
	ledger->huge_page_bytes = proc_field_bytes(rollup, "\nAnonHugePages:");
	return figure_known(ledger->rss_bytes) && figure_known(ledger->other_anon_bytes) ? 0
											 : -ESRCH;
}

static bool count_by_scans(const struct target *target, struct ledger *ledger)
{
	struct residency_totals totals;

	if (residency_total(target, &totals))
		return false;
	ledger->rss_bytes = totals.anonymous_bytes + totals.backed_bytes;
	ledger->other_anon_bytes = totals.anonymous_bytes;
	ledger->huge_page_bytes = totals.huge_bytes;
	ledger->swapped_bytes = ledger->lazy_free_bytes = 0;
	return true;
}

int rollup_start_ledger(struct target *target, struct ledger *ledger)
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

	if (!scans || !count_by_scans(target, ledger))
		err = read_rollup(target, ledger);
	if (err || !figure_known(shmem))
		return err ? err : -ESRCH;
	if (figure_known(events) && !ledger->swapped_bytes && !ledger->lazy_free_bytes)
		target_set_plain_since(target, events);

	ledger->shmem_bytes = MIN(shmem, ledger->rss_bytes - ledger->other_anon_bytes);
	ledger->file_bytes = ledger->rss_bytes - ledger->other_anon_bytes - ledger->shmem_bytes;
	return 0;
}
