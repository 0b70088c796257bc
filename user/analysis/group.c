#include "analysis/group.h"

#include <math.h>
#include <string.h>

#include "analysis/group_members.h"
#include "base/text.h"
#include "base/units.h"
#include "model/growth.h"

enum { MIB = 1 << 20, HISTORY_POINTS = 128, HISTORY_SPAN_S = 3600, LARGE_BYTES = 16 * MIB };

static const double LARGE_SHARE = 0.3, LARGE_COPIED_SHARE = 0.15;
static const struct growth_query PSS_GROWTH = { .min_span_s = 2,
						.min_bytes = 4 * MIB,
						.min_share = 0.02 };

/* The members that one run of the sharing reader saw, summed. */
struct group_sample {
	struct sharing total;
	int64_t largest_anon_bytes;
	uint64_t members_hash;
};

struct group_history {
	struct group_sample last;
	int64_t copied_bytes;
	struct series pss, copied, processes;
};

struct group_history *group_history_new(void)
{
	struct group_history *history = g_new0(struct group_history, 1);

	series_init(&history->pss, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&history->copied, HISTORY_POINTS, HISTORY_SPAN_S);
	series_init(&history->processes, HISTORY_POINTS, HISTORY_SPAN_S);
	return history;
}

void group_history_free(struct group_history *history)
{
	series_clear(&history->pss);
	series_clear(&history->copied);
	series_clear(&history->processes);
	g_free(history);
}

static struct group_sample sum_sample(const GPtrArray *processes)
{
	struct group_sample sample = { 0 };
	struct sharing *total = &sample.total;

	for (guint i = 0; i < processes->len; i++) {
		const struct process *process = processes->pdata[i];
		const struct sharing *one = &process->sharing;

		if (!figure_known(process->now.pss_bytes))
			continue;
		total->time_s = MAX(total->time_s, one->time_s);
		total->rss_bytes += one->rss_bytes;
		total->anon_bytes += one->anon_bytes;
		total->pss_bytes += one->pss_bytes;
		total->pss_anon_bytes += one->pss_anon_bytes;
		total->pss_error_bytes += one->pss_error_bytes;
		total->private_bytes += one->private_bytes;
		sample.largest_anon_bytes = MAX(sample.largest_anon_bytes, one->anon_bytes);
		sample.members_hash =
			sample.members_hash * 1000003 + process->id * 31 + process->image;
	}
	return sample;
}

/*
 * A new page raises both the sum of PSS and the sum of RSS. A page that is copied on write raises
 * only the first, as the writer mapped the original before. So while the members stay the same,
 * what PSS gains beyond RSS was copied. Copies go with their owner, so there can never be more of
 * them than the group holds beyond its largest member.
 */
static void note_sample(struct group_history *history, const struct group_sample *sample,
			guint processes)
{
	const struct sharing *now = &sample->total, *before = &history->last.total;

	if (sample->members_hash == history->last.members_hash)
		history->copied_bytes +=
			MAX(0, now->pss_anon_bytes - before->pss_anon_bytes -
				       MAX(0, now->anon_bytes - before->anon_bytes));
	history->copied_bytes = MIN(history->copied_bytes,
				    MAX(0, now->pss_anon_bytes - sample->largest_anon_bytes));
	history->last = *sample;
	series_add(&history->pss, now->time_s, now->pss_bytes);
	series_add(&history->copied, now->time_s, history->copied_bytes);
	series_add(&history->processes, now->time_s, processes);
}

/* Returns the rate of the copying. */
static double find_copy_on_write(const struct group_history *history, struct group *group)
{
	const struct sharing *total = &history->last.total;
	struct growth growth = growth_ongoing(&history->copied, PSS_GROWTH);
	bool grows = growth.state == GROWTH_ONGOING;
	g_autoptr(GString) trend = g_string_new(NULL);

	if (!grows && (double)history->copied_bytes <
			      MAX(LARGE_BYTES, LARGE_COPIED_SHARE * (double)total->pss_bytes))
		return 0;
	if (grows)
		g_string_printf(trend, " It goes on at %s/s, and can add %s more.",
				units_bytes(llround(growth.bytes_per_s)).text,
				units_bytes(total->anon_bytes - total->pss_anon_bytes).text);
	findings_add(group->findings,
		     (struct finding){ .cause = FINDING_COPY_ON_WRITE,
				       .verdict = grows ? VERDICT_NON_HEAP_GROWTH : VERDICT_STEADY,
				       .bytes = history->copied_bytes,
				       .growth_bytes_per_s = llround(growth.bytes_per_s),
				       .bound = BOUND_EXISTS },
		     REMEDY_FOR_COPIES,
		     "Copy-on-write has added %s, which no process's RSS shows: pages shared since "
		     "a fork are copied as they are written. Together the processes use %s.%s",
		     units_bytes(history->copied_bytes).text, units_bytes(total->pss_bytes).text,
		     trend->str);
	return growth.bytes_per_s;
}

/* For growth of the whole that neither a member nor copying accounts for. */
static void find_other_growth(const struct group_history *history, struct group *group,
			      const GPtrArray *processes, struct growth pss)
{
	struct growth count = growth_ongoing(
		&history->processes, (struct growth_query){ .min_span_s = 2, .min_bytes = 3 });
	struct finding finding = { .cause = FINDING_UNEXPLAINED,
				   .verdict = VERDICT_UNKNOWN,
				   .bytes = group->now.pss_bytes,
				   .growth_bytes_per_s = llround(pss.bytes_per_s) };
	g_autofree char *newcomers = members_describe_newcomers(processes, count.from_s);

	if (count.state == GROWTH_ONGOING)
		findings_add(group->findings, finding,
			     "Have their parent end each one when its work is done, or limit their "
			     "number. A worker often stays for a connection or a pipe that is "
			     "never closed.",
			     GROUP_PILE_UP
			     ": %s more in %s, to %s. Together they grew by %s, to %s.%s",
			     units_count(count.bytes).text, units_seconds(count.span_s).text,
			     units_count(group->now.processes).text, units_bytes(pss.bytes).text,
			     units_bytes(group->now.pss_bytes).text, newcomers);
	else
		findings_add(group->findings, finding,
			     "Watch for longer, so that each process's own growth can show.",
			     "Together the processes grew by %s in %s, to %s, and no one of them "
			     "accounts for it yet.",
			     units_bytes(pss.bytes).text, units_seconds(pss.span_s).text,
			     units_bytes(group->now.pss_bytes).text);
}

/* With no finding, a group is steady only if most of its memory is in members that are. */
static void judge_quiet(struct group *group, const GPtrArray *processes, struct growth pss)
{
	g_autofree char *outlier = members_describe_outlier(processes);
	struct verdict *verdict = &group->verdict;
	int64_t unjudged_bytes = 0, all_bytes = 0;
	/* A lone process's PSS is seldom read, and its own verdict says all that a trend would. */
	bool is_early = pss.state == GROWTH_UNKNOWN &&
			(processes->len != 1 ||
			 ((struct process *)processes->pdata[0])->verdict.kind != VERDICT_STEADY);

	for (guint i = 0; i < group->members->len; i++) {
		const struct group_member *member =
			&g_array_index(group->members, struct group_member, i);
		int64_t bytes = figure_or_zero(figure_known(member->pss_bytes) ? member->pss_bytes
									       : member->rss_bytes);

		all_bytes += bytes;
		unjudged_bytes += member->verdict == VERDICT_UNKNOWN ? bytes : 0;
	}
	*verdict = (struct verdict){ .kind = VERDICT_UNKNOWN };
	if (!figure_known(group->now.pss_bytes)) {
		g_strlcpy(verdict->finding, "No process's PSS was read, so there is no total.",
			  sizeof(verdict->finding));
	} else if (is_early ||
		   (double)unjudged_bytes > MAX(LARGE_BYTES, LARGE_SHARE * (double)all_bytes)) {
		g_snprintf(verdict->finding, sizeof(verdict->finding),
			   "Together the processes use %s. %s%s",
			   units_bytes(group->now.pss_bytes).text,
			   is_early ? "It is too early to tell whether that grows."
				    : "Much of it is in processes that have no verdict yet.",
			   outlier);
	} else {
		verdict->kind = VERDICT_STEADY;
		g_snprintf(verdict->finding, sizeof(verdict->finding),
			   "Together the processes use %s, and nothing keeps growing.%s",
			   units_bytes(group->now.pss_bytes).text, outlier);
	}
}

void group_analyse(struct group_history *history, struct group *group, const GPtrArray *processes)
{
	struct group_sample sample = sum_sample(processes);
	struct group_reading *now = &group->now;

	now->processes = processes->len;
	/* Between samples the totals stand: a member that ends changes the others' PSS too. */
	if (sample.total.time_s > history->last.total.time_s) {
		note_sample(history, &sample, processes->len);
		now->rss_bytes = sample.total.rss_bytes;
		now->pss_bytes = sample.total.pss_bytes;
		now->private_bytes = sample.total.private_bytes;
		now->copied_bytes = history->copied_bytes;
	}
	if (figure_known(now->pss_bytes))
		now->pss_error_bytes = history->last.total.pss_error_bytes +
				       members_doubt_bytes(processes, now->pss_bytes);

	struct growth pss = growth_ongoing(&history->pss, PSS_GROWTH);

	now->growth_bytes_per_s = pss.state == GROWTH_UNKNOWN || !processes->len
					  ? FIGURE_ABSENT
					  : llround(pss.bytes_per_s);
	members_list(group->members, processes);
	g_array_set_size(group->findings, 0);

	double explained_per_s =
		members_lift_findings(group->findings, processes, pss.state == GROWTH_ONGOING) +
		find_copy_on_write(history, group);

	if (pss.state == GROWTH_ONGOING && explained_per_s < pss.bytes_per_s / 4)
		find_other_growth(history, group, processes, pss);
	findings_sort(group->findings);
	if (group->findings->len)
		group->verdict =
			finding_to_verdict(&g_array_index(group->findings, struct finding, 0));
	else
		judge_quiet(group, processes, pss);
}

void group_put_kill_first(struct group *group)
{
	GArray *findings = group->findings;

	if (!findings_find(findings, FINDING_OOM_KILL))
		return;

	enum verdict_kind of_victim = findings_find(findings, FINDING_OOM_KILL)->verdict;

	findings_sort(findings);

	struct finding *kill = &g_array_index(findings, struct finding, 0);

	if (of_victim > VERDICT_STEADY || kill->verdict == VERDICT_STEADY)
		kill->verdict = of_victim;
	group->verdict = finding_to_verdict(kill);
}
