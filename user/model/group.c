#include "model/group.h"

#include "base/text.h"

#define FIELD(member, help) FIGURE_FIELD(struct group_reading, member, help)

const char *const group_kind_names[] = { "tree", "cgroup", NULL };

const struct figure_field group_fields[] = {
	FIELD(processes, "Running processes in the group."),
	FIELD(rss_bytes, "The sum of the members' RSS, which counts a shared page once for each."),
	FIELD(pss_bytes, "The sum of the members' PSS, which counts a shared page once."),
	FIELD(pss_error_bytes, "How far pss_bytes may be off."),
	FIELD(private_bytes, "Resident memory that only one process maps."),
	FIELD(copied_bytes, "Pages that members shared after a fork, and have since copied."),
	FIELD(growth_bytes_per_s, "Present slope of the floor of pss_bytes."),
	{ NULL, 0, NULL },
};

struct group *group_new(enum group_kind kind, const char *name)
{
	struct group *group = g_new0(struct group, 1);

	group->kind = kind;
	text_copy(group->name, sizeof(group->name), name, -1);
	figures_clear(&group->now, group_fields);
	group->members = g_array_new(FALSE, TRUE, sizeof(struct group_member));
	charge_clear(&group->now.charge);
	group->holders = g_array_new(FALSE, TRUE, sizeof(struct charge_holder));
	group->findings = findings_new();
	return group;
}

struct group *group_copy(const struct group *group)
{
	struct group *copy = g_memdup2(group, sizeof(*group));

	copy->members = g_array_copy(group->members);
	copy->holders = g_array_copy(group->holders);
	copy->findings = g_array_copy(group->findings);
	return copy;
}

void group_free(struct group *group)
{
	if (!group)
		return;
	g_array_unref(group->members);
	g_array_unref(group->holders);
	g_array_unref(group->findings);
	g_free(group);
}

static json_t *pid_to_json(const void *element)
{
	return json_integer(((const struct group_member *)element)->pid);
}

static json_t *member_to_json(const void *element)
{
	const struct group_member *member = element;

	return json_pack("{si ss ss? so so so so ss sb}", "pid", member->pid, "comm", member->comm,
			 "cmdline", member->title[0] ? member->title : NULL, "rss_bytes",
			 figure_to_json(member->rss_bytes), "pss_bytes",
			 figure_to_json(member->pss_bytes), "private_bytes",
			 figure_to_json(member->private_bytes), "growth_bytes_per_s",
			 figure_to_json(member->growth_bytes_per_s), "verdict",
			 verdict_names[member->verdict], "differs", member->differs);
}

static const char *or_null(const char *text)
{
	return text[0] ? text : NULL;
}

bool group_has_own_finding(const struct group *group)
{
	for (guint i = 0; i < group->findings->len; i++) {
		const struct finding *finding = &g_array_index(group->findings, struct finding, i);

		if (finding->cause == FINDING_COPY_ON_WRITE ||
		    g_str_has_prefix(finding->message, GROUP_PILE_UP))
			return true;
	}
	return false;
}

json_t *group_to_json(const struct group *group)
{
	const struct cgroup_labels *labels = &group->labels;
	const struct verdict *verdict = &group->verdict;
	json_t *object = json_pack(
		"{ss ss sf sb so so ss ss? ss? so}", "kind", group_kind_names[group->kind], "name",
		group->name, "time_s", group->now.time_s, "at_peak", group->at_peak, "pids",
		records_to_json(group->members, pid_to_json), "members",
		records_to_json(group->members, member_to_json), "verdict",
		verdict_names[verdict->kind], "finding", or_null(verdict->finding), "remedy",
		or_null(verdict->remedy), "findings", findings_to_json(group->findings));

	json_object_update_new(object, json_pack("{ss? ss? ss?}", "unit", or_null(labels->unit),
						 "pod_uid", or_null(labels->pod), "container_id",
						 or_null(labels->container)));
	charge_to_json(object, &group->now.charge, group->holders);
	return figures_to_json(object, &group->now, group_fields);
}
