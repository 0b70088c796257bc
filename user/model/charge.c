#include "model/charge.h"

#include "base/units.h"

#define FIELD(member, help) FIGURE_FIELD(struct charge, member, help)

const struct figure_field charge_fields[] = {
	FIELD(charged_bytes, "What the kernel charges to the cgroup."),
	FIELD(limit_bytes, "The tightest memory limit of the cgroup and those above it."),
	FIELD(high_bytes, "The charge above which the kernel throttles the cgroup."),
	FIELD(peak_charged_bytes, "The most that was ever charged."),
	FIELD(working_set_bytes, "The charge less inactive page cache, as the kubelet counts it."),
	FIELD(unreclaimable_bytes, "The part of the charge that only swap or a kill can free."),
	FIELD(reclaimable_bytes, "The part of the charge that the kernel takes back at the limit."),
	FIELD(unreclaimable_growth_bytes_per_s,
	      "Present slope of the floor of unreclaimable_bytes and swap_bytes together."),
	FIELD(swap_bytes, "The cgroup's memory in swap, which is no part of the charge."),
	FIELD(time_to_limit_s, "When memory that cannot be reclaimed will reach the limit."),
	FIELD(time_to_limit_error_s, "How far time_to_limit_s may be off, if the growth goes on."),
	FIELD(pressure_some_percent, "Share of the last 10 s in which a task waited for memory."),
	FIELD(pressure_full_percent, "Share of the last 10 s in which every task did."),
	FIELD(oom_kills, "Processes of the group that the OOM killer has ended."),
	{ NULL, 0, NULL },
};

/* clang-format off */
#define EACH_ROW(ROW) \
	ROW(ANON, "anon", "anonymous memory") \
	ROW(SHMEM, "shmem", "tmpfs and shared memory") \
	ROW(LOCKED_FILES, "locked_file", "locked file pages") \
	ROW(HUGETLB, "hugetlb", "hugetlb pages") \
	ROW(SOCKETS, "socket", "socket buffers") \
	ROW(PAGE_TABLES, "page_table", "page tables") \
	ROW(KERNEL_STACKS, "kernel_stack", "kernel stacks") \
	ROW(UNRECLAIMABLE_SLAB, "unreclaimable_slab", "kernel objects") \
	ROW(OTHER_KERNEL, "other_kernel", "other kernel memory") \
	ROW(UNATTRIBUTED, "unattributed", "memory not itemised") \
	ROW(CLEAN_CACHE, "clean_cache", "clean page cache") \
	ROW(DIRTY_CACHE, "dirty_cache", "dirty page cache") \
	ROW(LAZY_FREE, "lazy_free", "lazily freed memory") \
	ROW(SWAP_CACHE, "swap_cache", "swap cache") \
	ROW(RECLAIMABLE_SLAB, "reclaimable_slab", "dentry and inode caches") \
	ROW(UNSPLIT_KERNEL, "unsplit_kernel", "kernel memory")
#define ROW_NAME(row, name, title) [CHARGE_##row] = (name),
#define ROW_FIELD(row, name, title) \
	[CHARGE_##row] = { name "_bytes", offsetof(struct charge, rows[CHARGE_##row]), title },

const char *const charge_row_names[CHARGE_ROWS + 1] = { EACH_ROW(ROW_NAME) };
const struct figure_field charge_row_fields[CHARGE_ROWS + 1] = { EACH_ROW(ROW_FIELD) };
/* clang-format on */

void charge_clear(struct charge *charge)
{
	figures_clear(charge, charge_fields);
	figures_clear(charge, charge_row_fields);
}

static json_t *holder_to_json(const void *element)
{
	const struct charge_holder *holder = element;

	return json_pack("{ss so ss sI}", "row", charge_row_names[holder->row], "pid",
			 holder->pid ? json_integer(holder->pid) : json_null(), "name",
			 holder->name, "bytes", (json_int_t)holder->bytes);
}

void charge_to_json(json_t *object, const struct charge *charge, GArray *holders)
{
	figures_to_json(object, charge, charge_fields);
	json_object_set_new(object, "ledger",
			    figure_known(charge->charged_bytes)
				    ? figures_to_json(json_object(), charge, charge_row_fields)
				    : json_null());
	json_object_set_new(object, "holders", records_to_json(holders, holder_to_json));
}

char *charge_describe_rows(const struct charge *charge)
{
	GString *text = g_string_new(NULL);
	struct charge rest = *charge;
	int rows[3], count = 0;

	/* The largest row, and up to two more that are a tenth of the charge. */
	for (; count < (int)G_N_ELEMENTS(rows); count++) {
		int row = 0;

		for (int other = 1; other < CHARGE_ROWS; other++)
			row = rest.rows[other] > rest.rows[row] ? other : row;
		if (count && rest.rows[row] < charge->charged_bytes / 10)
			break;
		rest.rows[rows[count] = row] = FIGURE_ABSENT;
	}
	for (int i = 0; i < count; i++)
		g_string_append_printf(text, "%s%s of %s",
				       !i	       ? ""
				       : i + 1 < count ? ", "
						       : " and ",
				       units_bytes(charge->rows[rows[i]]).text,
				       charge_row_fields[rows[i]].help);
	return g_string_free(text, FALSE);
}

static struct units_text whole_seconds(figure seconds)
{
	struct units_text text = units_seconds((double)seconds);

	if (seconds < 120)
		g_snprintf(text.text, sizeof(text.text), "%d s", (int)seconds);
	return text;
}

char *charge_describe_time(const struct charge *charge)
{
	return g_strdup_printf("%s (± %s)", whole_seconds(charge->time_to_limit_s).text,
			       whole_seconds(charge->time_to_limit_error_s).text);
}
