#include "analysis/cgroup.h"

#include <math.h>
#include <string.h>

#include "analysis/cgroup_holders.h"
#include "analysis/group_members.h"
#include "base/text.h"
#include "base/units.h"
#include "model/forecast.h"

enum { HISTORY_POINTS = 128, HISTORY_SPAN_S = 3600, LARGE_BYTES = 16 << 20, STALLED_PERCENT = 10 };

static const double LARGE_SHARE = 0.25, NEAR_LIMIT_SHARE = 0.9;

#define ROW(name) (1U << CHARGE_##name)

/* Rows that are judged together, as memory moves between them. */
struct cgroup_topic {
	unsigned rows;
	enum finding_cause cause;
	const char *title;
	const char *remedy;
};

enum { TOPIC_ANON, TOPIC_SHMEM, TOPIC_CACHE, TOPIC_SLAB_CACHES, TOPIC_V1_KERNEL };

static const struct cgroup_topic topics[] = {
	[TOPIC_ANON] = { ROW(ANON), FINDING_UNEXPLAINED, "anonymous memory",
			 "Watch for longer, or examine the largest process with 'accountd "
			 "--pid'." },
	[TOPIC_SHMEM] = { ROW(SHMEM), FINDING_OPEN_FILES, "tmpfs and shared memory",
			  "Close, unmap or delete what is no longer needed. It counts against the "
			  "limit, and a tmpfs file or System V segment (ipcs -m) outlives its "
			  "process." },
	[TOPIC_CACHE] = { ROW(CLEAN_CACHE) | ROW(DIRTY_CACHE), FINDING_PAGE_CACHE, "page cache",
			  "" },
	[TOPIC_SLAB_CACHES] = { ROW(RECLAIMABLE_SLAB), FINDING_KERNEL_MEMORY,
				"the kernel's caches of file names and inodes",
				"To keep the charge down, look for code that opens or looks up "
				"ever new paths, even ones that do not exist." },
	[TOPIC_V1_KERNEL] = { ROW(UNSPLIT_KERNEL), FINDING_KERNEL_MEMORY, "kernel memory",
			      "cgroup v1 does not itemise it. 'slabtop' shows the host's kernel "
			      "objects." },
	{ ROW(SOCKETS), FINDING_SOCKET_BUFFERS, "socket buffers",
	  "Find the sockets with long queues ('ss -tmp'), and read or close them." },
	{ ROW(PAGE_TABLES), FINDING_PAGE_TABLES, "page tables",
	  "Use fewer processes, denser mappings or huge pages." },
	{ ROW(KERNEL_STACKS) | ROW(UNRECLAIMABLE_SLAB) | ROW(OTHER_KERNEL) | ROW(UNATTRIBUTED),
	  FINDING_KERNEL_MEMORY, "kernel memory",
	  "Look for threads, descriptors, pipes or Unix sockets that pile up. 'slabtop' shows the "
	  "host's kernel objects." },
	{ ROW(LOCKED_FILES) | ROW(HUGETLB), FINDING_MAPPED_FILES, "locked files and hugetlb pages",
	  "Look for mlock(), and for files in a ramfs or hugetlbfs." },
};

struct cgroup_history {
	struct series topics[G_N_ELEMENTS(topics)];
};

struct cgroup_history *cgroup_history_new(void)
{
	struct cgroup_history *history = g_new(struct cgroup_history, 1);

	for (size_t i = 0; i < G_N_ELEMENTS(topics); i++)
		series_init(&history->topics[i], HISTORY_POINTS, HISTORY_SPAN_S);
	return history;
}

void cgroup_history_free(struct cgroup_history *history)
{
	for (size_t i = 0; i < G_N_ELEMENTS(topics); i++)
		series_clear(&history->topics[i]);
	g_free(history);
}

static struct finding *finding_at(const struct group *group, guint index)
{
	return &g_array_index(group->findings, struct finding, index);
}

static bool is_leak(const struct finding *finding)
{
	return finding->growth_bytes_per_s > 0 && finding->verdict != VERDICT_STEADY;
}

static int64_t bytes_of(const struct cgroup_topic *topic, const struct charge *charge)
{
	int64_t bytes = 0;

	for (int row = 0; row < CHARGE_ROWS; row++)
		bytes += topic->rows >> row & 1 ? figure_or_zero(charge->rows[row]) : 0;
	return bytes;
}

static void append_holder(GString *text, const struct group *group,
			  const struct cgroup_topic *topic)
{
	const struct charge_holder *largest = NULL;

	for (int row = 0; row < CHARGE_ROWS; row++) {
		const struct charge_holder *holder = holders_largest(group, row);

		if (topic->rows >> row & 1 && holder &&
		    (!largest || holder->bytes > largest->bytes))
			largest = holder;
	}
	if (!largest)
		return;
	g_string_append_printf(text, " At the last look the largest holder was %s", largest->name);
	if (largest->pid)
		g_string_append_printf(text, " (pid %d)", largest->pid);
	g_string_append_printf(text, ", with %s.", units_bytes(largest->bytes).text);
}

/* Whether a member's own finding says it already, and better. */
static bool is_told(const struct group *group, size_t index, const struct finding *finding)
{
	for (guint i = 0; i < group->findings->len; i++) {
		const struct finding *told = finding_at(group, i);
		bool is_shmem =
			told->cause == FINDING_OPEN_FILES || told->cause == FINDING_SHARED_MEMORY;
		bool same = index == TOPIC_SHMEM  ? is_shmem
			    : index == TOPIC_ANON ? !is_shmem && is_leak(told)
						  : told->cause == finding->cause &&
							    told->cause != FINDING_KERNEL_MEMORY;

		if (same &&
		    (is_leak(finding) ? told->growth_bytes_per_s > finding->growth_bytes_per_s / 3
				      : told->bytes > finding->bytes / 2))
			return true;
	}
	return false;
}

static void judge_topic(struct group *group, size_t index, struct growth growth,
			struct cgroup_context context)
{
	const struct cgroup_topic *topic = &topics[index];
	const struct charge *charge = &group->now.charge;
	int64_t bytes = bytes_of(topic, charge);
	bool grows = growth.state == GROWTH_ONGOING;
	bool is_large =
		(double)bytes >= MAX(LARGE_BYTES, LARGE_SHARE * (double)charge->charged_bytes);
	bool is_cache = index == TOPIC_CACHE || index == TOPIC_SLAB_CACHES ||
			(index == TOPIC_V1_KERNEL && context.kernel_grows_as_cache);
	struct finding finding = {
		.cause = topic->cause,
		.verdict = !grows || is_cache	 ? VERDICT_STEADY
			   : index == TOPIC_ANON ? VERDICT_UNKNOWN
						 : VERDICT_NON_HEAP_GROWTH,
		.bytes = bytes,
		.growth_bytes_per_s = growth.state == GROWTH_UNKNOWN ? FIGURE_ABSENT
								     : llround(growth.bytes_per_s),
		.bound = is_cache ? BOUND_EXISTS : BOUND_UNKNOWN,
	};

	if ((!grows && (!is_large || index == TOPIC_ANON)) || is_told(group, index, &finding))
		return;

	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "%s of the %s charged is %s", units_bytes(bytes).text,
			units_bytes(charge->charged_bytes).text, topic->title);
	if (grows)
		g_string_append_printf(text, ", growing by %s/s",
				       units_bytes(finding.growth_bytes_per_s).text);
	if (index == TOPIC_V1_KERNEL && is_cache)
		g_string_append(text,
				". The host's caches of file names and inodes grew with it, so it "
				"is most likely those, which the kernel reclaims at the limit.");
	else if (index == TOPIC_V1_KERNEL)
		g_string_append(text, grows ? ". The host's reclaimable caches do not grow with it."
					    : ". Some of it may be reclaimable.");
	else
		g_string_append(text,
				is_cache ? ". That is no leak: the kernel reclaims it at the limit."
					 : ", which cannot be reclaimed.");
	append_holder(text, group, topic);
	findings_add(group->findings, finding,
		     index == TOPIC_V1_KERNEL && is_cache ? topics[TOPIC_SLAB_CACHES].remedy
							  : topic->remedy,
		     "%s", text->str);
}

/* A process that maps more and more of a file only fills the page cache. */
static void drop_cache_of_members(struct group *group)
{
	for (guint i = group->findings->len; i-- > 0;) {
		if (finding_at(group, i)->cause == FINDING_MAPPED_FILES)
			g_array_remove_index(group->findings, i);
	}
}

/* Growth that is known to stop by itself has no time to the limit. */
static void withdraw_bounded_forecast(struct group *group)
{
	struct charge *charge = &group->now.charge;
	int64_t bounded_per_s = 0;

	for (guint i = 0; i < group->findings->len; i++) {
		const struct finding *finding = finding_at(group, i);

		if (is_leak(finding) && finding->bound == BOUND_EXISTS)
			bounded_per_s += finding->growth_bytes_per_s;
	}
	if (bounded_per_s && bounded_per_s > charge->unreclaimable_growth_bytes_per_s / 3 * 2)
		charge->time_to_limit_s = charge->time_to_limit_error_s = FIGURE_ABSENT;
}

/* What an on-call engineer must hear first, as sentences that each end in a space. */
static char *describe_danger(const struct charge *charge, struct cgroup_context context)
{
	GString *text = g_string_new(NULL);
	bool throttled = figure_known(charge->high_bytes) &&
			 charge->unreclaimable_bytes >= charge->high_bytes;

	if (figure_known(charge->time_to_limit_s) && !throttled) {
		g_autofree char *time = charge_describe_time(charge);

		g_string_printf(text, "At this rate the cgroup %s %s in %s. ",
				context.swap_room_bytes > 0 ? "uses up its swap and" : "reaches",
				context.ceiling, time);
	} else if (figure_known(charge->limit_bytes) &&
		   (double)charge->unreclaimable_bytes >
			   NEAR_LIMIT_SHARE * (double)charge->limit_bytes) {
		g_string_printf(text,
				"The cgroup is near its limit of %s: %s cannot be reclaimed. ",
				units_bytes(charge->limit_bytes).text,
				units_bytes(charge->unreclaimable_bytes).text);
	}
	if (throttled)
		g_string_append_printf(text, "It is throttled, being past its memory.high of %s. ",
				       units_bytes(charge->high_bytes).text);
	else if (charge->pressure_full_percent >= STALLED_PERCENT)
		g_string_append_printf(text, "It waited for memory %d%% of the last 10 s. ",
				       (int)charge->pressure_full_percent);
	return g_string_free(text, FALSE);
}

static void prepend(char *sentence, const char *before)
{
	g_autofree char *both = g_strconcat(before, sentence, NULL);

	text_copy(sentence, FINDING_TEXT_BYTES, both, -1);
}

/* Finding only what is harmless does not make it steady. Returns why not, or NULL. */
static const char *doubt_of(const struct group *group)
{
	const struct charge *charge = &group->now.charge;
	int64_t unjudged_bytes = 0;

	if (!figure_known(charge->unreclaimable_growth_bytes_per_s))
		return "It is too early to tell whether that grows.";
	if (charge->unreclaimable_growth_bytes_per_s)
		return "What cannot be reclaimed grows, though no one row does yet.";
	for (guint i = 0; i < group->members->len; i++) {
		const struct group_member *member =
			&g_array_index(group->members, struct group_member, i);

		if (member->verdict == VERDICT_UNKNOWN)
			unjudged_bytes += figure_or_zero(member->rss_bytes);
	}
	if ((double)MIN(unjudged_bytes, charge->rows[CHARGE_ANON]) >
	    MAX(LARGE_BYTES, LARGE_SHARE * (double)charge->charged_bytes))
		return "It does not grow, but much of it is in processes that have no verdict.";
	return NULL;
}

static void judge_quiet(struct group *group, const GPtrArray *processes, const char *danger)
{
	const struct charge *charge = &group->now.charge;
	const char *doubt = doubt_of(group);
	g_autofree char *rows = charge_describe_rows(charge);
	g_autofree char *outlier = members_describe_outlier(processes);
	g_autofree char *text =
		g_strdup_printf("%sThe cgroup%s is charged %s, with %s. %s%s", danger,
				processes->len ? "" : " has no process, and",
				units_bytes(charge->charged_bytes).text, rows,
				doubt ? doubt : "Nothing keeps growing.", outlier);

	group->verdict = (struct verdict){ .kind = doubt ? VERDICT_UNKNOWN : VERDICT_STEADY };
	text_copy(group->verdict.finding, sizeof(group->verdict.finding), text, -1);
}

void cgroup_analyse(struct cgroup_history *history, struct group *group, const GPtrArray *processes,
		    struct cgroup_context context)
{
	drop_cache_of_members(group);
	for (size_t i = 0; i < G_N_ELEMENTS(topics); i++) {
		series_add(&history->topics[i], group->now.time_s,
			   bytes_of(&topics[i], &group->now.charge));
		judge_topic(group, i, growth_ongoing(&history->topics[i], CHARGE_GROWTH), context);
	}
	withdraw_bounded_forecast(group);
	findings_sort(group->findings);

	g_autofree char *danger = describe_danger(&group->now.charge, context);

	if (!group->findings->len) {
		judge_quiet(group, processes, danger);
		return;
	}
	if (finding_at(group, 0)->verdict == VERDICT_STEADY && doubt_of(group))
		finding_at(group, 0)->verdict = VERDICT_UNKNOWN;
	prepend(finding_at(group, 0)->message, danger);
	group->verdict = finding_to_verdict(finding_at(group, 0));
}
