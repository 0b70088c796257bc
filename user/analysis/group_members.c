#include "analysis/group_members.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum { MIN_SIBLINGS = 3, OUTLIER_FACTOR = 3, MIN_EXCESS_BYTES = 8 << 20, NAMED_TITLE_BYTES = 100 };

struct outlier {
	const struct process *process; /* or NULL */
	int64_t median_bytes;
	guint siblings;
};

static int compare_family(const struct process *a, const struct process *b)
{
	return a->ppid != b->ppid ? a->ppid - b->ppid : strcmp(a->comm, b->comm);
}

static int by_family_then_size(const void *left, const void *right)
{
	const struct process *a = *(struct process *const *)left,
			     *b = *(struct process *const *)right;
	int64_t more_bytes = a->sharing.pss_anon_bytes - b->sharing.pss_anon_bytes;

	return compare_family(a, b) ? compare_family(a, b) : (more_bytes > 0) - (more_bytes < 0);
}

/*
 * Siblings have one parent and one name. They are compared by anonymous memory, since shared memory
 * that only one has touched so far, such as a database's buffers, is not that one's doing.
 */
static struct outlier find_outlier(const GPtrArray *processes)
{
	g_autoptr(GPtrArray) sorted = g_ptr_array_new();
	struct outlier outlier = { 0 };
	int64_t most_excess_bytes = MIN_EXCESS_BYTES;

	for (guint i = 0; i < processes->len; i++) {
		if (figure_known(((struct process *)processes->pdata[i])->now.pss_bytes))
			g_ptr_array_add(sorted, processes->pdata[i]);
	}
	g_ptr_array_sort(sorted, by_family_then_size);

	struct process **all = (struct process **)sorted->pdata;

	for (guint first = 0, last = 0; last < sorted->len; last++) {
		if (last + 1 < sorted->len && compare_family(all[last], all[last + 1]) == 0)
			continue;

		int64_t median_bytes = all[(first + last) / 2]->sharing.pss_anon_bytes;
		int64_t bytes = all[last]->sharing.pss_anon_bytes;

		if (last - first >= MIN_SIBLINGS && bytes > OUTLIER_FACTOR * median_bytes &&
		    bytes - median_bytes > most_excess_bytes) {
			most_excess_bytes = bytes - median_bytes;
			outlier = (struct outlier){ all[last], median_bytes, last - first };
		}
		first = last + 1;
	}
	return outlier;
}

struct member_name {
	char text[NAMED_TITLE_BYTES + 32];
};

static struct member_name name_of(const struct process *process)
{
	struct member_name name;
	char title[NAMED_TITLE_BYTES];
	const char *whole = process->cmdline ? process->cmdline : process->comm;

	text_copy(title, sizeof(title), whole, -1);
	g_snprintf(name.text, sizeof(name.text), "%d (%s%s)", process->pid, title,
		   strcmp(title, whole) == 0 ? "" : "...");
	return name;
}

char *members_describe_outlier(const GPtrArray *processes)
{
	struct outlier outlier = find_outlier(processes);

	if (!outlier.process)
		return g_strdup("");
	return g_strdup_printf(" Process %s stands out: it has %s of anonymous memory, where its "
			       "%u siblings typically have %s.",
			       name_of(outlier.process).text,
			       units_bytes(outlier.process->sharing.pss_anon_bytes).text,
			       outlier.siblings, units_bytes(outlier.median_bytes).text);
}

static int by_family_then_age(const void *left, const void *right)
{
	const struct process *a = *(struct process *const *)left,
			     *b = *(struct process *const *)right;

	return compare_family(a, b) ?: process_compare_ids(left, right);
}

char *members_describe_newcomers(const GPtrArray *processes, double since_s)
{
	g_autoptr(GPtrArray) sorted = g_ptr_array_new();
	const struct process *example = NULL;
	guint most = 1;

	for (guint i = 0; i < processes->len; i++) {
		if (((struct process *)processes->pdata[i])->first_seen_s > since_s)
			g_ptr_array_add(sorted, processes->pdata[i]);
	}
	g_ptr_array_sort(sorted, by_family_then_age);
	for (guint first = 0, last = 0; last < sorted->len; last++) {
		if (compare_family(sorted->pdata[first], sorted->pdata[last]))
			first = last;
		if (last - first >= most) {
			most = last - first + 1;
			example = sorted->pdata[(first + last) / 2];
		}
	}
	if (!example || !example->ppid)
		return g_strdup("");
	return g_strdup_printf(" Process %d is the parent of %u new ones like %s.", example->ppid,
			       most, name_of(example).text);
}

static bool is_of_shared_pages(const struct finding *finding)
{
	return finding->cause == FINDING_SHARED_MEMORY || finding->cause == FINDING_MAPPED_FILES;
}

static bool is_worse(const struct finding *a, const struct finding *b)
{
	int64_t a_rate = MAX(0, a->growth_bytes_per_s), b_rate = MAX(0, b->growth_bytes_per_s);

	return a_rate != b_rate ? a_rate > b_rate : a->bytes > b->bytes;
}

double members_lift_findings(GArray *findings, const GPtrArray *processes, bool pss_grows)
{
	struct {
		const struct process *process;
		const struct finding *finding;
		unsigned members, growing;
	} worst[FINDING_CAUSES] = { 0 };
	double bytes_per_s = 0;

	for (guint i = 0; i < processes->len; i++) {
		const struct process *process = processes->pdata[i];

		for (guint j = 0; j < process->findings->len; j++) {
			const struct finding *finding =
				&g_array_index(process->findings, struct finding, j);
			enum finding_cause cause = finding->cause;

			/* A group counts its copies itself, and each only once. */
			if (processes->len > 1 && (cause == FINDING_COPY_ON_WRITE ||
						   (is_of_shared_pages(finding) && !pss_grows)))
				continue;
			bytes_per_s += (double)MAX(0, figure_known(finding->growth_bytes_per_s)
							      ? finding->growth_bytes_per_s
							      : process->now.growth_bytes_per_s);
			worst[cause].growing += finding->growth_bytes_per_s > 0;
			if (!worst[cause].members++ || is_worse(finding, worst[cause].finding)) {
				worst[cause].process = process;
				worst[cause].finding = finding;
			}
		}
	}
	for (size_t cause = 0; cause < FINDING_CAUSES; cause++) {
		const struct finding *finding = worst[cause].finding;

		if (!finding)
			continue;

		/* The words are of growth if any member grows, and must be true of all counted. */
		unsigned alike = worst[cause].growing ? worst[cause].growing : worst[cause].members;
		g_autofree char *others =
			alike > 1 ? g_strdup_printf(", the worst of %u with this cause", alike)
				  : g_strdup("");

		findings_add(findings, *finding, finding->remedy, "In process %s%s: %s",
			     name_of(worst[cause].process).text, others, finding->message);
	}
	return bytes_per_s;
}

void members_lift_kill(GArray *findings, const struct process *victim, int64_t kills)
{
	const struct finding *kill = findings_find(victim->findings, FINDING_OOM_KILL);
	g_autofree char *others =
		kills > 1 ? g_strdup_printf(", one of %s victims,", units_count(kills).text)
			  : g_strdup("");

	if (kill)
		findings_add(findings, *kill, kill->remedy, "Process %s%s was %s",
			     name_of(victim).text, others, kill->message);
}

/* The rate of its fastest finding, apart from pages that it shares; else that of its heap. */
static figure growth_of(const struct process *process, bool *is_finding)
{
	figure fastest = 0;

	for (guint i = 0; i < process->findings->len; i++) {
		const struct finding *finding =
			&g_array_index(process->findings, struct finding, i);

		if (!is_of_shared_pages(finding))
			fastest = MAX(fastest, finding->growth_bytes_per_s);
	}
	*is_finding = fastest > 0;
	return fastest > 0 ? fastest : process->now.growth_bytes_per_s;
}

static int by_interest(const void *left, const void *right)
{
	const struct group_member *a = left, *b = right;

	if (a->differs != b->differs)
		return b->differs - a->differs;
	return (a->pss_bytes < b->pss_bytes) - (a->pss_bytes > b->pss_bytes);
}

void members_list(GArray *members, const GPtrArray *processes)
{
	const struct process *outlier = find_outlier(processes).process;

	g_array_set_size(members, processes->len);
	for (guint i = 0; i < processes->len; i++) {
		const struct process *process = processes->pdata[i];
		struct group_member *member = &g_array_index(members, struct group_member, i);

		*member = (struct group_member){
			.pid = process->pid,
			.ppid = process->ppid,
			.rss_bytes = process->now.rss_bytes,
			.pss_bytes = process->now.pss_bytes,
			.private_bytes = process->now.private_bytes,
			.verdict = process->verdict.kind,
		};
		member->growth_bytes_per_s = growth_of(process, &member->differs);
		member->differs |= process == outlier;
		g_strlcpy(member->comm, process->comm, sizeof(member->comm));
		text_copy(member->title, sizeof(member->title),
			  process->cmdline ? process->cmdline : "", sizeof(member->title));
	}
	g_array_sort(members, by_interest);
}

int64_t members_doubt_bytes(const GPtrArray *processes, int64_t total_pss_bytes)
{
	enum { ROUGH_RSS_BYTES = 2 << 20 }; /* a reading's RSS is from counters that lag */
	int64_t bytes = 0, ended_bytes = total_pss_bytes;

	for (guint i = 0; i < processes->len; i++) {
		const struct process *process = processes->pdata[i];
		int64_t rss_bytes = figure_or_zero(process->now.rss_bytes);

		if (!figure_known(process->now.pss_bytes)) {
			bytes += rss_bytes;
			continue;
		}
		ended_bytes -= process->sharing.pss_bytes;
		if (rss_bytes && ABS(rss_bytes - process->sharing.rss_bytes) > ROUGH_RSS_BYTES)
			bytes += ABS(rss_bytes - process->sharing.rss_bytes);
	}
	return bytes + MAX(ended_bytes, 0);
}
