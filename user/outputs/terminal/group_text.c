#include "outputs/terminal/group_text.h"

#include "base/text.h"
#include "base/units.h"
#include "outputs/terminal/answer.h"
#include "outputs/terminal/charge_text.h"

enum { LISTED_MEMBERS = 8 };

static void append_pss_error(GString *out, const struct group_reading *now)
{
	if (now->pss_error_bytes > 0)
		g_string_append_printf(out, " ± %s", units_bytes(now->pss_error_bytes).text);
}

void group_text_append_totals(GString *out, const struct group *group, int columns)
{
	const struct group_reading *now = &group->now;
	g_autoptr(GString) text = g_string_new(NULL);

	if (!figure_known(now->pss_bytes))
		return;
	if (group->at_peak && group->kind == GROUP_TREE)
		g_string_printf(text, "At its largest, after %s, the %s of %s",
				units_seconds(now->time_s).text, group_kind_names[group->kind],
				units_count(now->processes).text);
	else
		g_string_printf(text, "The %s", units_count(now->processes).text);
	g_string_append_printf(text, " process%s %s %s", now->processes == 1 ? "" : "es",
			       group->at_peak	     ? "used"
			       : now->processes == 1 ? "uses"
						     : "use",
			       units_bytes(now->pss_bytes).text);
	append_pss_error(text, now);
	g_string_append_printf(
		text,
		", counting each shared page once (PSS). %s of that is private to one process.",
		units_bytes(now->private_bytes).text);
	if (now->processes > 1 && now->rss_bytes > now->pss_bytes + now->pss_bytes / 10)
		g_string_append_printf(text,
				       " RSS adds up to %s, as it counts a shared page in each.",
				       units_bytes(now->rss_bytes).text);
	text_wrap(out, "", text->str, columns);
}

static void append_member(struct text_table table, const struct group_member *member)
{
	g_autofree char *growth =
		member->differs && member->growth_bytes_per_s > 0
			? g_strdup_printf("+%s/s", units_bytes(member->growth_bytes_per_s).text)
			: g_strdup("");

	text_row(table, "%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s", member->differs ? "*" : "", member->pid,
		 units_bytes(member->pss_bytes).text, units_bytes(member->private_bytes).text,
		 units_bytes(member->rss_bytes).text, growth,
		 member->verdict == VERDICT_UNKNOWN ? "" : verdict_names[member->verdict],
		 member->title[0] ? member->title : member->comm);
}

static void append_members(GString *out, const struct group *group, int columns)
{
	struct text_table table = { out, columns, (const int[]){ 1, 7, 9, 9, 9, 12, -15, 0 } };
	const struct group_member *members = (const struct group_member *)group->members->data;
	guint count = group->members->len,
	      listed = count > LISTED_MEMBERS + 1 ? LISTED_MEMBERS : count;
	int64_t rest_bytes = 0;

	if (!count)
		return;
	text_row(table, "\tpid\tPSS\tprivate\tRSS\tgrowth\tverdict\ttitle");
	for (guint i = 0; i < count; i++) {
		if (i < listed)
			append_member(table, &members[i]);
		else
			rest_bytes += figure_or_zero(members[i].pss_bytes);
	}
	if (listed < count)
		text_row(table, "  and %u more, with %s of PSS; --summary lists them all",
			 count - listed, units_bytes(rest_bytes).text);
	if (members[0].differs)
		text_row(table, "  * grows, or is far larger than its siblings");
}

void group_text_append(GString *out, const char *prefix, const struct group *group, int columns)
{
	g_autoptr(GString) title =
		g_string_new(group->kind == GROUP_TREE ? "The tree of " : "The cgroup ");

	g_string_append(title, group->name);
	charge_text_append_labels(title, group);
	text_wrap(out, prefix, title->str, columns);
	answer_append(out, (struct answer){ &group->verdict, group->findings, false }, ANSWER_WHOLE,
		      columns);
	g_string_append_c(out, '\n');
	charge_text_append(out, group, columns);
	group_text_append_totals(out, group, columns);
	append_members(out, group, columns);
}

void group_text_append_line(GString *out, const struct group *group)
{
	const struct group_reading *now = &group->now;

	g_string_append_printf(out, "%7.1fs %s: %s process%s", now->time_s,
			       group->labels.container[0] ? group->labels.container : group->name,
			       units_count(now->processes).text, now->processes == 1 ? "" : "es");
	charge_text_append_brief(out, &now->charge);
	if (figure_known(now->pss_bytes) && group->kind == GROUP_TREE) {
		g_string_append_printf(out, "  PSS %s", units_bytes(now->pss_bytes).text);
		append_pss_error(out, now);
		g_string_append_printf(out, "  private %s", units_bytes(now->private_bytes).text);
	}
	if (now->growth_bytes_per_s > 0)
		g_string_append_printf(out, "  +%s/s", units_bytes(now->growth_bytes_per_s).text);
	if (group->verdict.kind != VERDICT_UNKNOWN)
		g_string_append_printf(out, "  %s", verdict_names[group->verdict.kind]);
	g_string_append_c(out, '\n');
}
