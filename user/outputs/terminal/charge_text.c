#include "outputs/terminal/charge_text.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/units.h"

static void append_headline(GString *out, const struct group *group, int columns)
{
	const struct charge *charge = &group->now.charge;
	g_autoptr(GString) text = g_string_new(NULL);

	if (group->at_peak)
		g_string_printf(text, "At its largest, after %s, the cgroup was",
				units_seconds(group->now.time_s).text);
	else
		g_string_assign(text, "The cgroup is");
	g_string_append_printf(text, " charged %s", units_bytes(charge->charged_bytes).text);
	if (figure_known(charge->limit_bytes))
		g_string_append_printf(text, " of a limit of %s",
				       units_bytes(charge->limit_bytes).text);
	else
		g_string_append(text, ", with no limit");
	g_string_append_printf(text, ". Working set, as the kubelet counts it: %s.",
			       units_bytes(charge->working_set_bytes).text);
	if (charge->swap_bytes > 0)
		g_string_append_printf(text, " In swap besides: %s.",
				       units_bytes(charge->swap_bytes).text);
	if (figure_known(charge->pressure_some_percent))
		g_string_append_printf(text, " Pressure: %d%%.",
				       (int)charge->pressure_some_percent);
	if (charge->oom_kills > 0)
		g_string_append_printf(text, " OOM kills since it was made: %s.",
				       units_count(charge->oom_kills).text);
	text_wrap(out, "", text->str, columns);
}

static void append_holders(struct text_table table, const struct group *group, enum charge_row row)
{
	for (guint i = 0; i < group->holders->len; i++) {
		const struct charge_holder *holder =
			&g_array_index(group->holders, struct charge_holder, i);
		g_autofree char *pid =
			holder->pid ? g_strdup_printf(" (pid %d)", holder->pid) : g_strdup("");

		if (holder->row == row)
			text_row(table, "\t\t%s: %s%s", units_bytes(holder->bytes).text,
				 holder->name, pid);
	}
}

/* Rows under a hundredth of the charge are summed, so that what is shown still adds up. */
static void append_rows(struct text_table table, const struct group *group, enum reclaim reclaim,
			const char *title)
{
	const struct charge *charge = &group->now.charge;
	int64_t total_bytes = 0, rest_bytes = 0;
	bool any = false;

	for (int row = 0; row < CHARGE_ROWS; row++)
		total_bytes +=
			charge_row_reclaim(row) == reclaim ? figure_or_zero(charge->rows[row]) : 0;
	if (!total_bytes && reclaim == RECLAIM_UNKNOWN)
		return;
	text_row(table, "  %s\t%s", title, units_bytes(total_bytes).text);
	for (int row = 0; row < CHARGE_ROWS; row++) {
		int64_t bytes = figure_or_zero(charge->rows[row]);

		if (charge_row_reclaim(row) != reclaim)
			continue;
		if (llabs(bytes) <= charge->charged_bytes / 100) {
			rest_bytes += bytes;
			continue;
		}
		any = true;
		text_row(table, "    %s\t%s", charge_row_fields[row].help, units_bytes(bytes).text);
		append_holders(table, group, row);
	}
	if (any && rest_bytes)
		text_row(table, "    the rest\t%s", units_bytes(rest_bytes).text);
}

void charge_text_append(GString *out, const struct group *group, int columns)
{
	struct text_table table = { out, columns, (const int[]){ -28, 9, 0 } };

	if (!figure_known(group->now.charge.charged_bytes))
		return;
	append_headline(out, group, columns);
	append_rows(table, group, RECLAIM_NO, "Cannot be reclaimed");
	append_rows(table, group, RECLAIM_YES, "Can be reclaimed");
	append_rows(table, group, RECLAIM_UNKNOWN, "Either; v1 does not say");
	g_string_append_c(out, '\n');
}

void charge_text_append_brief(GString *out, const struct charge *charge)
{
	if (!figure_known(charge->charged_bytes))
		return;
	g_string_append_printf(out, "  charged %s", units_bytes(charge->charged_bytes).text);
	if (figure_known(charge->limit_bytes))
		g_string_append_printf(out, " of %s", units_bytes(charge->limit_bytes).text);
	g_string_append_printf(out, "  unreclaimable %s",
			       units_bytes(charge->unreclaimable_bytes).text);
	if (figure_known(charge->time_to_limit_s)) {
		g_autofree char *time = charge_describe_time(charge);

		g_string_append_printf(out, "  limit in %s", time);
	}
	if (charge->oom_kills > 0)
		g_string_append_printf(out, "  OOM kills %s", units_count(charge->oom_kills).text);
}

void charge_text_append_labels(GString *out, const struct group *group)
{
	const struct cgroup_labels *labels = &group->labels;
	const char *const pairs[][2] = { { "pod", labels->pod },
					 { "container", labels->container },
					 { "unit", labels->unit } };
	bool any = false;

	for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
		if (!pairs[i][1][0])
			continue;
		g_string_append_printf(out, "%s%s %s", any ? ", " : " (", pairs[i][0], pairs[i][1]);
		any = true;
	}
	g_string_append(out, any ? ")" : "");
}
