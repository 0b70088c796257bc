#include "collector/group_watch.h"

#include "analysis/group.h"
#include "analysis/group_members.h"
#include "base/clock.h"

static const double PERIOD_S = 0.2;
/* A later state this close to the peak replaces it, as it has had longer to be judged. */
static const double NEAR_PEAK_SHARE = 0.9;

struct group_watch {
	struct group *group;
	struct group_source *source;
	struct group_history *history;
	double due_s;
	struct group *peak; /* or NULL */
	int64_t peak_bytes;
};

struct group_watch *group_watch_new(struct group *group, struct group_source *source)
{
	static struct group_source plain;
	static uint64_t last_id;
	struct group_watch *watch = g_new0(struct group_watch, 1);

	group->id = ++last_id;
	watch->group = group;
	watch->source = source ? source : &plain;
	watch->history = group_history_new();
	return watch;
}

void group_watch_free(struct group_watch *watch)
{
	if (watch->source->close)
		watch->source->close(watch->source);
	group_history_free(watch->history);
	group_free(watch->group);
	group_free(watch->peak);
	g_free(watch);
}

void group_watch_scan(struct group_watch *watch)
{
	if (watch->source->scan)
		watch->source->scan(watch->source);
}

/* Returns whether any member runs. */
static bool analyse(struct group_watch *watch, const struct process_table *table)
{
	const GPtrArray *watches = process_table_watches(table);
	struct group_source *source = watch->source;
	g_autoptr(GPtrArray) members = g_ptr_array_new();

	for (guint i = 0; i < watches->len; i++) {
		const struct watch *member = watches->pdata[i];

		if (!member->ended && (!source->holds || source->holds(source, member->process)))
			g_ptr_array_add(members, member->process);
	}
	watch->group->now.time_s = clock_now_s();
	group_analyse(watch->history, watch->group, members);
	if (source->read)
		source->read(source, watch->group, members);
	return members->len > 0;
}

/* A kill is told from then on, whatever the processes that are left are doing. */
static void announce(struct group_watch *watch, struct process_table *table)
{
	struct group *group = group_copy(watch->group);
	struct oom_victims victims = process_table_victims(table);

	group->now.charge.oom_kills =
		victims.count || !victims.doubtful ? victims.count : FIGURE_ABSENT;
	if (victims.latest)
		members_lift_kill(group->findings, victims.latest, victims.count);
	if (watch->source->count_kills)
		watch->source->count_kills(watch->source, group);
	group_put_kill_first(group);
	process_table_announce_group(table, group);
	group_free(group);
}

/* The totals outlast a member by up to one sample, so the members themselves are summed. */
static int64_t size_of(const struct group *group)
{
	int64_t pss_bytes = 0;

	if (figure_known(group->now.charge.charged_bytes))
		return group->now.charge.charged_bytes;
	for (guint i = 0; i < group->members->len; i++)
		pss_bytes += figure_or_zero(
			g_array_index(group->members, struct group_member, i).pss_bytes);
	return pss_bytes;
}

static void remember_peak(struct group_watch *watch)
{
	int64_t bytes = size_of(watch->group);

	if ((double)bytes < NEAR_PEAK_SHARE * (double)watch->peak_bytes)
		return;
	watch->peak_bytes = MAX(watch->peak_bytes, bytes);
	group_free(watch->peak);
	watch->peak = group_copy(watch->group);
}

void group_watch_read(struct group_watch *watch, struct process_table *table)
{
	if (clock_now_s() < watch->due_s)
		return;
	watch->due_s = clock_now_s() + PERIOD_S;
	if (analyse(watch, table))
		remember_peak(watch);
	announce(watch, table);
}

static void retire_members(struct group *group)
{
	for (guint i = 0; i < group->members->len; i++)
		findings_retire_pid(group->findings,
				    g_array_index(group->members, struct group_member, i).pid);
	if (group->findings->len)
		group->verdict =
			finding_to_verdict(&g_array_index(group->findings, struct finding, 0));
}

void group_watch_end(struct group_watch *watch, struct process_table *table)
{
	if (!analyse(watch, table) && watch->peak && size_of(watch->group) <= watch->peak_bytes) {
		group_free(watch->group);
		watch->group = g_steal_pointer(&watch->peak);
		watch->group->at_peak = true;
		retire_members(watch->group);
	}
	watch->group->ended = true;
	announce(watch, table);
}
