#include "analysis/cgroup_holders.h"

#include "base/text.h"
#include "base/units.h"

enum { HOLDERS_PER_ROW = 3, LEAST_BYTES = 256 << 10, KERNEL_STACK_BYTES = 16 << 10 };

G_GNUC_PRINTF(5, 6)
static void add(GArray *holders, enum charge_row row, const struct process *process, figure bytes,
		const char *format, ...)
{
	struct charge_holder holder = { row, process->pid, .bytes = bytes };
	va_list args;

	if (bytes < LEAST_BYTES)
		return;
	va_start(args, format);
	g_autofree char *name = g_strdup_vprintf(format, args);
	va_end(args);

	text_copy(holder.name, sizeof(holder.name), name, -1);
	g_array_append_val(holders, holder);
}

/* Under v1 sockets are not charged, and the kernel's memory is one row. */
static void add_process(GArray *holders, const struct process *process, bool kernel_is_split)
{
	const struct reading *now = &process->now;
	bool shares = figure_known(now->pss_bytes) &&
		      process->sharing.pss_anon_bytes < process->sharing.anon_bytes / 10 * 9;
	const char *comm = process->comm;

	add(holders, CHARGE_ANON, process,
	    shares ? process->sharing.pss_anon_bytes : now->rss_anon_bytes, "%s", comm);
	add(holders, CHARGE_SHMEM, process, now->rss_shmem_bytes, "mappings of %s", comm);
	add(holders, CHARGE_CLEAN_CACHE, process, now->rss_file_bytes, "files mapped by %s", comm);
	add(holders, kernel_is_split ? CHARGE_PAGE_TABLES : CHARGE_UNSPLIT_KERNEL, process,
	    now->page_table_bytes, "page tables of %s", comm);
	add(holders, kernel_is_split ? CHARGE_KERNEL_STACKS : CHARGE_UNSPLIT_KERNEL, process,
	    MIN(figure_or_zero(now->threads), 1 << 22) * KERNEL_STACK_BYTES, "%s threads of %s",
	    units_count(now->threads).text, comm);
	for (guint i = 0; i < process->descriptors->len; i++) {
		const struct descriptor_group *group =
			&g_array_index(process->descriptors, struct descriptor_group, i);
		/* The buffers of Unix sockets are the kernel's ordinary allocations. */
		enum charge_row row = descriptor_is_file(group->kind)  ? CHARGE_SHMEM
				      : group->kind != DESCRIPTOR_UNIX ? CHARGE_SOCKETS
				      : kernel_is_split		       ? CHARGE_OTHER_KERNEL
								       : CHARGE_UNSPLIT_KERNEL;

		add(holders, row, process, group->bytes, "%s %s descriptor%s (%s) of %s",
		    units_count(group->count).text, descriptor_kinds[group->kind],
		    group->count == 1 ? "" : "s", group->name, comm);
	}
}

static int by_row_then_size(const void *left, const void *right)
{
	const struct charge_holder *a = left, *b = right;

	if (a->row != b->row)
		return a->row < b->row ? -1 : 1;
	if (a->bytes != b->bytes)
		return a->bytes > b->bytes ? -1 : 1;
	return b->pid - a->pid;
}

/* A cached file's pages lie in both rows, and it is listed under the larger. */
static int64_t place(struct charge_holder *holder, const figure *rows)
{
	if (holder->row != CHARGE_CLEAN_CACHE)
		return figure_or_zero(rows[holder->row]);
	if (rows[CHARGE_DIRTY_CACHE] > rows[CHARGE_CLEAN_CACHE])
		holder->row = CHARGE_DIRTY_CACHE;
	return figure_or_zero(rows[CHARGE_CLEAN_CACHE]) + figure_or_zero(rows[CHARGE_DIRTY_CACHE]);
}

void holders_list(struct group *group, const GPtrArray *processes, const GArray *files)
{
	const figure *rows = group->now.charge.rows;
	GArray *holders = group->holders;
	int listed[CHARGE_ROWS] = { 0 };
	guint kept = 0;

	g_array_set_size(holders, 0);
	for (guint i = 0; i < processes->len; i++)
		add_process(holders, processes->pdata[i],
			    !figure_known(rows[CHARGE_UNSPLIT_KERNEL]));
	if (files)
		g_array_append_vals(holders, files->data, files->len);
	for (guint i = 0; i < holders->len; i++) {
		struct charge_holder *holder = &g_array_index(holders, struct charge_holder, i);
		int64_t row_bytes = place(holder, rows);

		/* A file far larger than its row is charged elsewhere, and a tiny holder is noise.
		 */
		if ((!holder->pid && holder->bytes > row_bytes + row_bytes / 4) ||
		    holder->bytes < row_bytes / 50 || row_bytes < LEAST_BYTES)
			holder->bytes = 0;
		holder->bytes = MIN(holder->bytes, MAX(0, row_bytes));
	}
	g_array_sort(holders, by_row_then_size);
	for (guint i = 0; i < holders->len; i++) {
		struct charge_holder holder = g_array_index(holders, struct charge_holder, i);

		if (holder.bytes && listed[holder.row]++ < HOLDERS_PER_ROW)
			g_array_index(holders, struct charge_holder, kept++) = holder;
	}
	g_array_set_size(holders, kept);
}

const struct charge_holder *holders_largest(const struct group *group, enum charge_row row)
{
	for (guint i = 0; i < group->holders->len; i++) {
		if (g_array_index(group->holders, struct charge_holder, i).row == row)
			return &g_array_index(group->holders, struct charge_holder, i);
	}
	return NULL;
}
