
#include "base/outfile.h"
#include "outputs/terminal/answer.h"
#include "outputs/top/table.h"
#include "outputs/top/top.h"
#include "sources/cgroup/monitor.h"

struct print {
	struct sink sink;
	const struct top_view *view;
	GPtrArray *processes; /* NULL before the first interval */
	GPtrArray *monitors;  /* of their cgroups, as the table is printed after the watches end */
};

static void hold(struct sink *sink, const GPtrArray *processes)
{
	struct print *print = (struct print *)sink;
	guint earlier = print->monitors->len;

	top_rows_hold(&print->processes, processes);
	for (guint i = 0; i < processes->len; i++) {
		struct cgroup_monitor *monitor =
			monitor_find(((struct process *)processes->pdata[i])->cgroup);

		if (monitor)
			g_ptr_array_add(print->monitors, monitor_ref(monitor));
	}
	if (earlier)
		g_ptr_array_remove_range(print->monitors, 0, earlier);
}

static int print_table(const GPtrArray *processes, const struct top_view *view)
{
	struct outfile *out = outfile_open("-");

	if (!out)
		return -EIO;

	struct top_rows *rows = top_rows_new(processes, view);
	struct top_layout layout = top_table_layout(view, outfile_columns(stdout));

	layout.columns = 0; /* a column may be left out to fit, but no name is cut */

	g_autofree char *heading = top_table_line(&layout, NULL);
	g_autofree char *legend = top_table_legend(&rows->total);

	/* On stderr, so that stdout stays one table for scripts. */
	for (guint i = 0; i < rows->problems->len; i++) {
		g_autofree char *headline = answer_headline(rows->problems->pdata[i]);

		fprintf(stderr, "accountd: %s\n", headline);
	}
	fprintf(outfile_stream(out), "%s\n", heading);
	for (guint i = 0; i < rows->lines->len; i++) {
		g_autofree char *line = top_table_line(&layout, rows->lines->pdata[i]);

		fprintf(outfile_stream(out), "%s\n", line);
	}
	top_rows_free(rows);

	int err = outfile_commit(out);

	if (*legend)
		fprintf(stderr, "accountd: before a balance: %s\n", legend);
	return err;
}

static int print_close(struct sink *sink)
{
	struct print *print = (struct print *)sink;
	int err = 0;

	if (print->processes) {
		err = print_table(print->processes, print->view);
		g_ptr_array_unref(print->processes);
	}
	g_ptr_array_unref(print->monitors);
	g_free(print);
	return err;
}

struct sink *top_print_open(const struct top_view *view)
{
	struct print *print = g_new(struct print, 1);

	*print = (struct print){ .sink = { .tick = hold, .close = print_close }, .view = view };
	print->monitors = g_ptr_array_new_with_free_func((GDestroyNotify)monitor_release);
	return &print->sink;
}
