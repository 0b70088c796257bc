/*
 * The meanings are those of the kernel's cgroup-v2.rst and cgroup-v1/memory.rst. The kernel counts
 * user pages twice over: by type (anon; file, which includes shmem), and by the list on which it
 * keeps them for reclaim. What it can take back without swap is exactly the two file lists, so
 * where the counts differ, they tell something:
 *
 *	file - shmem > file lists	page cache that is locked, or in a ramfs
 *	file - shmem < file lists	anonymous pages given back with MADV_FREE
 *	anon + file  < all lists	pages that are in swap and mapped by nobody, but still here
 */
#include "target/cgroup_charge.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

static bool has_file(const char *folder, const char *name)
{
	g_autofree char *file = g_build_filename(folder, name, NULL);

	return access(file, F_OK) == 0;
}

bool cgroup_is_charged(const char *folder, enum cgroup_version version)
{
	if (version == CGROUP_V2)
		return has_file(folder, "memory.current");
	return has_file(folder, "memory.usage_in_bytes") && !has_file(folder, "release_agent");
}

figure cgroup_read_limit(const char *folder, enum cgroup_version version)
{
	return cgroup_read_number(folder,
				  version == CGROUP_V2 ? "memory.max" : "memory.limit_in_bytes");
}

struct stat_file {
	const char *text;
	enum cgroup_version version;
};

/* So bounded that no sum of them overflows. */
static int64_t key_bytes(const char *text, const char *key)
{
	return MIN(figure_or_zero(cgroup_key(text, key)), INT64_C(1) << 56);
}

static int64_t stat_bytes(struct stat_file stat, const char *v2_key, const char *v1_key)
{
	return key_bytes(stat.text, stat.version == CGROUP_V2 ? v2_key : v1_key);
}

static void split_user_pages(struct stat_file stat, struct charge *charge)
{
	int64_t anon = stat_bytes(stat, "anon", "total_rss");
	int64_t file = stat_bytes(stat, "file", "total_cache");
	int64_t shmem = MIN(file, stat_bytes(stat, "shmem", "total_shmem"));
	int64_t dirty = stat_bytes(stat, "file_dirty", "total_dirty") +
			stat_bytes(stat, "file_writeback", "total_writeback");
	int64_t inactive_file = stat_bytes(stat, "inactive_file", "total_inactive_file");
	int64_t file_lists = inactive_file + stat_bytes(stat, "active_file", "total_active_file");
	int64_t anon_lists = stat_bytes(stat, "inactive_anon", "total_inactive_anon") +
			     stat_bytes(stat, "active_anon", "total_active_anon");
	int64_t unevictable = stat_bytes(stat, "unevictable", "total_unevictable");
	int64_t swap_cache = stat_bytes(stat, "swapcached", "total_swapcached");
	int64_t cache = file - shmem;
	figure *rows = charge->rows;

	rows[CHARGE_LOCKED_FILES] = CLAMP(cache - file_lists, 0, MIN(unevictable, cache));
	rows[CHARGE_LAZY_FREE] = CLAMP(file_lists - cache, 0, anon);
	rows[CHARGE_SWAP_CACHE] =
		CLAMP(anon_lists + file_lists + unevictable - anon - file, 0, swap_cache);
	rows[CHARGE_ANON] = anon - rows[CHARGE_LAZY_FREE];
	rows[CHARGE_SHMEM] = shmem;
	rows[CHARGE_DIRTY_CACHE] = MIN(dirty, cache - rows[CHARGE_LOCKED_FILES]);
	rows[CHARGE_CLEAN_CACHE] = cache - rows[CHARGE_LOCKED_FILES] - rows[CHARGE_DIRTY_CACHE];
	charge->working_set_bytes = MAX(0, charge->charged_bytes - inactive_file);
}

/* A key that an older kernel lacks leaves its row absent, and its memory unattributed. */
static void split_kernel_memory(const char *stat, figure *rows)
{
	static const struct {
		enum charge_row row;
		const char *key;
	} parts[] = {
		{ CHARGE_PAGE_TABLES, "pagetables" },
		{ CHARGE_KERNEL_STACKS, "kernel_stack" },
		{ CHARGE_UNRECLAIMABLE_SLAB, "slab_unreclaimable" },
		{ CHARGE_RECLAIMABLE_SLAB, "slab_reclaimable" },
		{ CHARGE_SOCKETS, "sock" },
		{ CHARGE_HUGETLB, "hugetlb" },
	};
	int64_t other = key_bytes(stat, "kernel");

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		enum charge_row row = parts[i].row;

		if (figure_known(cgroup_key(stat, parts[i].key)))
			rows[row] = key_bytes(stat, parts[i].key);
		if (row != CHARGE_SOCKETS && row != CHARGE_HUGETLB)
			other -= figure_or_zero(rows[row]);
	}
	rows[CHARGE_OTHER_KERNEL] = MAX(other, key_bytes(stat, "percpu"));
}

void cgroup_split_charge(const char *stat, enum cgroup_version version, struct charge *charge)
{
	int64_t sums[RECLAIM_UNKNOWN + 1] = { 0 };

	split_user_pages((struct stat_file){ stat, version }, charge);
	if (version == CGROUP_V2)
		split_kernel_memory(stat, charge->rows);
	for (int row = 0; row < CHARGE_ROWS; row++)
		sums[charge_row_reclaim(row)] += figure_or_zero(charge->rows[row]);

	/* The charge is taken in batches, and read at another moment, so the rest can be negative.
	 */
	charge->reclaimable_bytes = sums[RECLAIM_YES];
	charge->unreclaimable_bytes =
		MAX(0, charge->charged_bytes - sums[RECLAIM_YES] - sums[RECLAIM_UNKNOWN]);
	charge->rows[CHARGE_UNATTRIBUTED] = charge->charged_bytes - sums[RECLAIM_NO] -
					    sums[RECLAIM_YES] - sums[RECLAIM_UNKNOWN];
}

static figure pressure_percent(const char *text, const char *label)
{
	const char *at = text ? strstr(text, label) : NULL;

	return at ? llround(g_ascii_strtod(at + strlen(label), NULL)) : FIGURE_ABSENT;
}

static void read_v2_extras(const char *folder, struct charge *charge)
{
	g_autofree char *pressure = cgroup_read_text(folder, "memory.pressure");

	charge->high_bytes = cgroup_read_number(folder, "memory.high");
	charge->peak_charged_bytes = cgroup_read_number(folder, "memory.peak");
	charge->swap_bytes = cgroup_read_number(folder, "memory.swap.current");
	charge->pressure_some_percent = pressure_percent(pressure, "some avg10=");
	charge->pressure_full_percent = pressure_percent(pressure, "full avg10=");
}

bool cgroup_read_charge(const char *folder, enum cgroup_version version, struct charge *charge)
{
	g_autofree char *stat = cgroup_read_text(folder, "memory.stat");
	figure charged_bytes = cgroup_read_number(
		folder, version == CGROUP_V2 ? "memory.current" : "memory.usage_in_bytes");

	if (!stat || !figure_known(charged_bytes))
		return false;
	charge_clear(charge);
	charge->charged_bytes = charged_bytes;
	if (version == CGROUP_V2) {
		charge->limit_bytes = cgroup_read_limit(folder, version);
		read_v2_extras(folder, charge);
	} else {
		charge->rows[CHARGE_UNSPLIT_KERNEL] =
			cgroup_read_number(folder, "memory.kmem.usage_in_bytes");
		charge->limit_bytes = cgroup_key(stat, "hierarchical_memory_limit");
		charge->peak_charged_bytes =
			cgroup_read_number(folder, "memory.max_usage_in_bytes");
		charge->swap_bytes = cgroup_key(stat, "total_swap");
	}
	cgroup_split_charge(stat, version, charge);
	return true;
}

figure cgroup_read_swap_limit(const char *folder, enum cgroup_version version, figure limit_bytes)
{
	/* At a swappiness of 0, a cgroup at its limit is never swapped. v2 has only the host's. */
	if (version == CGROUP_V2)
		return cgroup_read_number("/proc/sys/vm", "swappiness") == 0
			       ? 0
			       : cgroup_read_number(folder, "memory.swap.max");
	if (cgroup_read_number(folder, "memory.swappiness") == 0)
		return 0;
	return figure_minus(cgroup_read_number(folder, "memory.memsw.limit_in_bytes"), limit_bytes);
}

struct cgroup_events cgroup_read_events(const char *folder, enum cgroup_version version)
{
	g_autofree char *text = cgroup_read_text(
		folder, version == CGROUP_V2 ? "memory.events" : "memory.oom_control");
	struct cgroup_events events = { cgroup_key(text, "oom_kill"), cgroup_key(text, "oom") };

	if (version == CGROUP_V2 && events.limit_hits > 0) {
		g_autofree char *local = cgroup_read_text(folder, "memory.events.local");

		events.limit_hits = cgroup_key(local ? local : text, "oom");
	} else if (version == CGROUP_V1 && text) {
		events.limit_hits =
			figure_or_zero(cgroup_read_number(folder, "memory.failcnt")) +
			figure_or_zero(cgroup_read_number(folder, "memory.memsw.failcnt"));
	}
	return events;
}
