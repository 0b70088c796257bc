#include "outputs/metrics/cgroups.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "outputs/metrics/health.h"
#include "sources/cgroup/monitor.h"
#include "target/cgroup_names.h"

static const double CHARGE_AGE_S = 4.5;
static const double KILL_KEPT_S = 900; /* in a cgroup that is gone, for a scrape to find */

struct cgroup_table {
	GHashTable *held; /* monitor to labels; a charge and kills outlast the processes */
	size_t max_cgroups;
};

struct cgroup_series {
	char *labels; /* "{cgroup=..." with no closing brace */
	bool itemised;
	struct charge charge;
};

struct cgroup_table *cgroup_table_new(size_t max_cgroups)
{
	struct cgroup_table *table = g_new(struct cgroup_table, 1);

	table->held = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)monitor_release,
					    (GDestroyNotify)g_ref_string_release);
	table->max_cgroups = max_cgroups;
	return table;
}

void cgroup_table_free(struct cgroup_table *table)
{
	g_hash_table_unref(table->held);
	g_free(table);
}

static char *labels_of(const char *name)
{
	struct cgroup_labels labels = cgroup_labels_of(name);
	GString *text = g_string_new("{kind=\"cgroup\"");

	health_append_label(text, "cgroup", name);
	health_append_label(text, "unit", labels.unit);
	health_append_label(text, "pod_uid", labels.pod);
	health_append_label(text, "container_id", labels.container);
	return g_string_free(text, FALSE);
}

static void series_free(void *series)
{
	g_ref_string_release(((struct cgroup_series *)series)->labels);
}

static gboolean is_forgotten(void *key, void *labels, void *unused)
{
	const struct cgroup_monitor *monitor = key;

	(void)labels;
	(void)unused;
	return monitor->gone && clock_now_s() - monitor_latest_kill_s(monitor) > KILL_KEPT_S;
}

static void hold_new(struct cgroup_table *table)
{
	g_autoptr(GList) all = monitor_list();

	for (const GList *each = all; each && g_hash_table_size(table->held) < table->max_cgroups;
	     each = each->next) {
		struct cgroup_monitor *monitor = each->data;

		/* A path that was cleaned could give two cgroups the same labels. */
		if (monitor->gone || monitor_is_host(monitor) ||
		    g_hash_table_contains(table->held, monitor) ||
		    monitor_find(monitor->name) != monitor)
			continue;

		g_autofree char *labels = labels_of(monitor->name);

		g_hash_table_insert(table->held, monitor_ref(monitor), g_ref_string_new(labels));
	}
}

GArray *cgroup_table_read(struct cgroup_table *table)
{
	GArray *copy = g_array_new(FALSE, FALSE, sizeof(struct cgroup_series));
	GHashTableIter each;
	void *key, *labels;

	g_array_set_clear_func(copy, series_free);
	g_hash_table_foreach_remove(table->held, is_forgotten, NULL);
	hold_new(table);
	for (g_hash_table_iter_init(&each, table->held);
	     g_hash_table_iter_next(&each, &key, &labels);) {
		struct cgroup_monitor *monitor = key;

		monitor_read_charge(monitor, CHARGE_AGE_S);

		struct cgroup_series series = { g_ref_string_acquire(labels),
						figure_known(monitor->own_limit_bytes),
						monitor->charge };

		if (monitor->gone) {
			charge_clear(&series.charge);
			series.charge.oom_kills = monitor->charge.oom_kills;
		}
		g_array_append_val(copy, series);
	}
	return copy;
}

/* Prometheus spells out its units, and ends a counter in _total. */
static char *metric_name(const struct figure_field *field)
{
	GString *name = g_string_new("accountd_group_");

	g_string_append(name, field->name);
	if (g_str_has_suffix(field->name, "_s"))
		g_string_append(name, g_str_has_suffix(field->name, "_per_s") ? "econd" : "econds");
	if (field->offset == offsetof(struct charge, oom_kills))
		g_string_append(name, "_total");
	return g_string_free(name, FALSE);
}

static void write_ledgers(GString *text, const GArray *copy)
{
	static const char *const reclaimable[] = { "false", "true", "unknown" };

	for (guint i = 0; i < copy->len; i++) {
		const struct cgroup_series *series = &g_array_index(copy, struct cgroup_series, i);

		for (int row = 0; series->itemised && row < CHARGE_ROWS; row++) {
			if (!figure_known(series->charge.rows[row]))
				continue;
			if (!text->len)
				health_write_header(text, "accountd_group_ledger_bytes",
						    "The rows of the charge of a cgroup that has a "
						    "limit of its own.");
			g_string_append_printf(text,
					       "accountd_group_ledger_bytes%s,row=\"%s\","
					       "reclaimable=\"%s\"} %" PRId64 "\n",
					       series->labels, charge_row_names[row],
					       reclaimable[charge_row_reclaim(row)],
					       series->charge.rows[row]);
		}
	}
}

bool cgroups_write_metric(GString *text, const GArray *copy, size_t index)
{
	for (size_t i = 0; i < index; i++) {
		if (!charge_fields[i].name)
			return false;
	}

	const struct figure_field *field = &charge_fields[index];

	if (!field->name) {
		write_ledgers(text, copy);
		return true;
	}

	g_autofree char *name = metric_name(field);

	for (guint i = 0; i < copy->len; i++) {
		const struct cgroup_series *series = &g_array_index(copy, struct cgroup_series, i);
		figure value = figure_get(&series->charge, field);

		if (!figure_known(value))
			continue;
		if (!text->len)
			health_write_header(text, name, field->help);
		g_string_append_printf(text, "%s%s} %" PRId64 "\n", name, series->labels, value);
	}
	return true;
}
