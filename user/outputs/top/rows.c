#include "outputs/top/rows.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "collector/host_trees.h"
#include "outputs/terminal/answer.h"
#include "sources/cgroup/monitor.h"
#include "target/cgroup_names.h"

static const double CHARGE_AGE_S = 2;

const char *const top_column_names[] = {
	"pid",	    "source", "rss",	 "pss",	 "charged", "limit", "balance", "gap",
	"reserved", "growth", "verdict", "name", "cgroup",  "title", NULL,
};
const char *const top_grouping_names[] = { "none", "cgroup", "container", "tree", NULL };

static void row_free(void *data)
{
	struct top_row *row = data;

	if (row->members)
		g_ptr_array_unref(row->members);
	g_free(row->name);
	g_free(row);
}

static struct top_row *row_of(const struct process *process)
{
	const struct reading *now = &process->now;
	/* Beside RSS, an absolute figure says more than the probes' net one. */
	bool rounded = process->source != SOURCE_SHIM && figure_known(now->allocator_bytes);
	struct top_row *row = g_new(struct top_row, 1);

	*row = (struct top_row){
		.process = process,
		.name = g_strdup(process->comm),
		.cgroup = process->cgroup,
		.values = { [TOP_PID] = process->pid,
			    [TOP_SOURCE] = process->source,
			    [TOP_RSS] = now->rss_bytes,
			    [TOP_PSS] =
				    figure_known(now->pss_bytes) ? now->pss_bytes : now->rss_bytes,
			    [TOP_CHARGED] = FIGURE_ABSENT,
			    [TOP_LIMIT] = FIGURE_ABSENT,
			    [TOP_BALANCE] = rounded ? now->allocator_bytes : now->balance_bytes,
			    [TOP_GAP] = now->gap_bytes,
			    [TOP_RESERVED] = now->reserved_bytes,
			    [TOP_GROWTH] = process_growth_bytes_per_s(process),
			    [TOP_VERDICT] = process->verdict.kind },
		.pss_at_most = !figure_known(now->pss_bytes) && figure_known(now->rss_bytes),
		.rounded = rounded,
		.error_bytes = process_is_estimated(process) && !rounded
				       ? figure_or_zero(now->balance_error_bytes)
				       : 0,
		.since_attach = source_is_since_attach(process->source) && !rounded,
		.partial = !rounded && figure_known(now->balance_bytes) &&
			   process_balance_is_partial(process),
	};
	return row;
}

static struct top_row empty_group(void)
{
	struct top_row group = { 0 };

	for (enum top_column column = 0; column <= TOP_GROWTH; column++)
		group.values[column] = FIGURE_ABSENT;
	return group;
}

/* A leak comes first; the other problems keep the order of their enum. */
static figure gravity(figure verdict)
{
	return verdict == VERDICT_HEAP_GROWTH ? VERDICT_COUNT : verdict;
}

static void add_to_group(struct top_row *group, const struct top_row *row)
{
	for (enum top_column column = TOP_RSS; column <= TOP_GROWTH; column++) {
		figure *sum = &group->values[column];

		if (!figure_known(*sum))
			*sum = row->values[column];
		else if (figure_known(row->values[column]) &&
			 __builtin_add_overflow(*sum, row->values[column], sum))
			*sum = row->values[column] < 0 ? -INT64_MAX : INT64_MAX;
	}
	if (gravity(row->values[TOP_VERDICT]) > gravity(group->values[TOP_VERDICT]))
		group->values[TOP_VERDICT] = row->values[TOP_VERDICT];
	group->pss_at_most |= row->pss_at_most;
	group->rounded |= row->rounded;
	group->since_attach |= row->since_attach;
	group->error_bytes = MIN(group->error_bytes + row->error_bytes, INT64_MAX / 2);
	group->partial |= row->partial;
	group->measured += row->values[TOP_SOURCE] != SOURCE_PROC;
}

static bool passes(const struct process *process, const struct top_view *view)
{
	/* Our own title holds the filter. */
	const char *title = process->pid == getpid() ? NULL : process->cmdline;
	char pid[16];

	if (view->measured_only && process->source == SOURCE_PROC)
		return false;
	if (!view->filter || !*view->filter)
		return true;
	snprintf(pid, sizeof(pid), "%d", process->pid);
	/* A short number would be found in most containers' ids. */
	if (strspn(view->filter, "0123456789") == strlen(view->filter) && strlen(view->filter) < 8)
		return strcmp(pid, view->filter) == 0;
	return strcasestr(process->comm, view->filter) ||
	       (title && strcasestr(title, view->filter)) ||
	       (process->cgroup && strcasestr(process->cgroup, view->filter)) ||
	       (process->verdict.kind != VERDICT_UNKNOWN &&
		strcasestr(verdict_names[process->verdict.kind], view->filter));
}

static char *group_name(const struct process *process, enum top_grouping grouping,
			GHashTable *roots)
{
	const struct process *root = roots ? g_hash_table_lookup(roots, process) : NULL;
	struct cgroup_labels names = cgroup_labels_of(process->cgroup);

	if (root)
		return g_strdup_printf("%s[%d]", root->comm, root->pid);
	if (grouping == TOP_BY_CONTAINER)
		return g_strdup(names.container[0] ? names.container : "(host)");
	return g_strdup(process->cgroup ? process->cgroup : "(unknown)");
}

/* A container's charge is that of the topmost cgroup that has its name. */
static void add_charge(struct top_row *group, const char *cgroup, enum top_grouping grouping)
{
	struct cgroup_monitor *monitor = grouping == TOP_BY_TREE ? NULL : monitor_find(cgroup);

	if (!monitor || (grouping == TOP_BY_CONTAINER && !cgroup_labels_of(cgroup).container[0]))
		return;
	while (grouping == TOP_BY_CONTAINER && monitor->parent &&
	       g_str_equal(cgroup_labels_of(monitor->parent->name).container, group->name))
		monitor = monitor->parent;
	monitor_read_charge(monitor, CHARGE_AGE_S);
	group->values[TOP_CHARGED] = monitor->charge.charged_bytes;
	group->values[TOP_LIMIT] = monitor->charge.limit_bytes;
}

static struct top_row *group_for(struct top_rows *rows, GHashTable *groups,
				 const struct top_view *view, const char *name)
{
	struct top_row *group = g_hash_table_lookup(groups, name);

	if (!group) {
		group = g_new(struct top_row, 1);
		*group = empty_group();
		group->name = g_strdup(name);
		group->members = g_ptr_array_new_with_free_func(row_free);
		group->folded = view->folded !=
				(view->excepted && g_hash_table_contains(view->excepted, name));
		g_hash_table_insert(groups, group->name, group);
		g_ptr_array_add(rows->tree, group);
	}
	return group;
}

static int falling(figure a, figure b)
{
	return (a < b) - (a > b);
}

static int compare_by(const struct top_row *a, const struct top_row *b, enum top_column column)
{
	if (column == TOP_NAME || (a->members && (column > TOP_NAME || column == TOP_PID)))
		return g_ascii_strcasecmp(a->name, b->name);
	if (column == TOP_CGROUP)
		return g_strcmp0(a->cgroup, b->cgroup);
	if (column == TOP_TITLE)
		return g_strcmp0(a->process->cmdline, b->process->cmdline);
	if (column == TOP_RSS && a->members)
		column = TOP_PSS;
	if (column == TOP_PID)
		return falling(b->values[column], a->values[column]);
	if (column == TOP_VERDICT)
		return falling(gravity(a->values[column]), gravity(b->values[column]));
	if (column == TOP_SOURCE && a->members)
		return falling(a->measured, b->measured);
	return falling(a->values[column], b->values[column]);
}

static int compare(const void *left, const void *right, void *context)
{
	const struct top_row *a = *(struct top_row *const *)left;
	const struct top_row *b = *(struct top_row *const *)right;
	const struct top_view *view = context;
	int order = compare_by(a, b, view->sort);

	/* What was not measured stays at the bottom either way. */
	if (view->reverse &&
	    (view->sort > TOP_GROWTH ||
	     figure_known(a->values[view->sort]) == figure_known(b->values[view->sort])))
		order = -order;
	if (!order)
		order = compare_by(a, b, TOP_RSS);
	return order ? order : compare_by(a, b, TOP_PID);
}

static void list(GPtrArray *lines, GPtrArray *rows, const struct top_view *view)
{
	g_ptr_array_sort_with_data(rows, compare, (void *)view);
	for (guint i = 0; i < rows->len; i++)
		g_ptr_array_add(lines, rows->pdata[i]);
}

static void list_groups(struct top_rows *rows, const struct top_view *view)
{
	g_ptr_array_sort_with_data(rows->tree, compare, (void *)view);
	for (guint i = 0; i < rows->tree->len; i++) {
		struct top_row *group = rows->tree->pdata[i];

		g_ptr_array_add(rows->lines, group);
		if (!group->folded)
			list(rows->lines, group->members, view);
	}
}

/* Rates within a factor of two count as one, so that the order does not flicker. */
static figure growth_class(const struct process *process)
{
	figure fastest = 0;

	for (guint i = 0; i < process->findings->len; i++)
		fastest =
			MAX(fastest,
			    g_array_index(process->findings, struct finding, i).growth_bytes_per_s);
	return fastest ? g_bit_storage((gulong)fastest) : 0;
}

static int worst_first(const void *left, const void *right)
{
	const struct process *a = *(struct process *const *)left;
	const struct process *b = *(struct process *const *)right;

	return falling(growth_class(a), growth_class(b))
		       ?: falling(a->now.rss_bytes, b->now.rss_bytes);
}

struct top_rows *top_rows_new(const GPtrArray *processes, const struct top_view *view)
{
	struct top_rows *rows = g_new0(struct top_rows, 1);
	g_autoptr(GHashTable) groups = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) roots =
		view->grouping == TOP_BY_TREE ? host_tree_roots(processes) : NULL;

	rows->lines = g_ptr_array_new();
	rows->tree = g_ptr_array_new_with_free_func(row_free);
	rows->problems = g_ptr_array_new();
	rows->total = empty_group();
	rows->process_count = processes->len;
	for (guint i = 0; i < processes->len; i++) {
		struct top_row *row = row_of(processes->pdata[i]);

		add_to_group(&rows->total, row);
		if (!passes(row->process, view)) {
			row_free(row);
			continue;
		}
		rows->matched++;
		if (answer_is_problem(row->process))
			g_ptr_array_add(rows->problems, processes->pdata[i]);
		if (view->grouping == TOP_UNGROUPED) {
			g_ptr_array_add(rows->tree, row);
			continue;
		}

		g_autofree char *name = group_name(row->process, view->grouping, roots);
		struct top_row *group = group_for(rows, groups, view, name);

		if (!group->members->len)
			add_charge(group, row->cgroup, view->grouping);
		add_to_group(group, row);
		g_ptr_array_add(group->members, row);
	}
	if (view->grouping == TOP_UNGROUPED)
		list(rows->lines, rows->tree, view);
	else
		list_groups(rows, view);
	g_ptr_array_sort(rows->problems, worst_first);
	return rows;
}

void top_rows_free(struct top_rows *rows)
{
	if (!rows)
		return;
	g_ptr_array_unref(rows->lines);
	g_ptr_array_unref(rows->tree);
	g_ptr_array_unref(rows->problems);
	g_free(rows);
}

void top_rows_hold(GPtrArray **held, const GPtrArray *processes)
{
	GPtrArray *fresh = g_ptr_array_new_full(processes->len, (GDestroyNotify)process_unref);

	for (guint i = 0; i < processes->len; i++)
		g_ptr_array_add(fresh, process_ref(processes->pdata[i]));
	if (*held)
		g_ptr_array_unref(*held);
	*held = fresh;
}
