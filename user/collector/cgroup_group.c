#include "collector/cgroup_group.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "analysis/cgroup.h"
#include "analysis/cgroup_holders.h"
#include "analysis/oom_kill.h"
#include "base/clock.h"
#include "base/diag.h"
#include "base/periodic.h"
#include "base/units.h"
#include "sources/cgroup/monitor.h"
#include "target/cgroup_names.h"
#include "target/held_files.h"
#include "target/refusal.h"

enum { LISTED_MATCHES = 5, SEARCHED_ROW_BYTES = 2 << 20 };

static const double SCAN_PERIOD_S = 0.25, CHARGE_AGE_S = 0.1, FILES_PERIOD_S = 2;
static const double BELOW_AGE_S = 0.5; /* a node's slice can have hundreds of cgroups under it */
static const double EMPTY_S = 2;       /* a service that is restarted is empty for a moment */
static const double VICTIM_S = 1;      /* for a kill's victim to end and be recognised */

struct cgroup_group {
	struct group_source source;
	struct collector *collector;
	struct cgroup_monitor *monitor;
	struct cgroup_history *history;
	struct periodic files;
	GHashTable *pids;
	GPtrArray *below; /* the monitors of the cgroups under it, which know whose limit was hit */
	struct oom_kill *kill; /* the latest, or NULL */
	double kill_s;
	double due_s;
	double populated_s; /* when it last had a process; INFINITY until it has */
	bool outlasts_processes;
	bool warned;
};

struct files_job {
	GPtrArray *targets;
	bool in_cache, in_tmpfs;
	GArray *holders;
};

static void search_files(void *data, const struct job *job)
{
	struct files_job *run = data;

	if (run->in_cache)
		held_files_in_cache(run->targets, job, run->holders);
	if (run->in_tmpfs)
		held_files_in_tmpfs(run->targets->len ? target_pid(run->targets->pdata[0])
						      : getpid(),
				    job, run->holders);
}

static void destroy_files(void *data)
{
	struct files_job *run = data;

	g_ptr_array_unref(run->targets);
	g_array_unref(run->holders);
	g_free(run);
}

/* Returns the files of the latest search, or NULL. */
static const GArray *find_files(struct cgroup_group *self, const GPtrArray *processes)
{
	static const struct periodic_kind kind = { QUEUE_DISCOVERY, sizeof(struct files_job),
						   search_files, destroy_files };
	const figure *rows = self->monitor->charge.rows;
	struct files_job run = {
		.in_cache = MAX(rows[CHARGE_CLEAN_CACHE], rows[CHARGE_DIRTY_CACHE]) >
			    SEARCHED_ROW_BYTES,
		.in_tmpfs = rows[CHARGE_SHMEM] > SEARCHED_ROW_BYTES,
	};

	if (periodic_collect(&self->files))
		periodic_rest(&self->files, FILES_PERIOD_S);
	if (periodic_is_due(&self->files) && (run.in_cache || run.in_tmpfs)) {
		run.targets = g_ptr_array_new_with_free_func((GDestroyNotify)target_unref);
		run.holders = g_array_new(FALSE, FALSE, sizeof(struct charge_holder));
		for (guint i = 0; i < processes->len; i++)
			g_ptr_array_add(
				run.targets,
				target_ref(((struct process *)processes->pdata[i])->target));
		periodic_start(&self->files, &kind, self->files.starts ? JOB_PACED : JOB_NOW, &run);
	}
	return self->files.result ? ((struct files_job *)self->files.result)->holders : NULL;
}

static void watch_member(struct cgroup_group *self, pid_t pid)
{
	int err = pid ? collector_watch(self->collector, pid, ROLE_MEMBER) : -EXDEV;

	if (!err || err == -ESRCH || self->warned)
		return;
	self->warned = true;
	diag_warning("the cgroup's charge is whole, but some of its processes are not listed: %s",
		     pid ? strerror(-err) : "they are in another pid namespace");
}

static void hold_cgroups_below(struct cgroup_group *self)
{
	g_autoptr(GPtrArray) before = self->below;

	self->below = monitor_acquire_below(self->monitor);
	for (guint i = 0; i < self->below->len; i++) {
		monitor_read_events(self->below->pdata[i], CHARGE_AGE_S);
		monitor_read_limit(self->below->pdata[i], BELOW_AGE_S);
	}
}

static void scan(struct group_source *source)
{
	struct cgroup_group *self = (struct cgroup_group *)source;
	double now_s = clock_now_s();
	GHashTableIter each;
	void *pid;

	if (now_s < self->due_s)
		return;
	self->due_s = now_s + SCAN_PERIOD_S;
	hold_cgroups_below(self);
	g_hash_table_unref(self->pids);
	self->pids = cgroup_list_pids(self->monitor->folder);
	g_hash_table_remove(self->pids, GINT_TO_POINTER(getpid()));
	for (g_hash_table_iter_init(&each, self->pids); g_hash_table_iter_next(&each, &pid, NULL);)
		watch_member(self, GPOINTER_TO_INT(pid));
	if (g_hash_table_size(self->pids))
		self->populated_s = now_s;
	if (self->monitor->gone ||
	    (!self->outlasts_processes && now_s > self->populated_s + EMPTY_S))
		collector_stop(self->collector);
}

static bool holds(struct group_source *source, const struct process *process)
{
	return g_hash_table_contains(((struct cgroup_group *)source)->pids,
				     GINT_TO_POINTER(process->pid));
}

/* A container is killed at its own limit, however much room its pod has. */
static const struct cgroup_monitor *find_soonest(const struct cgroup_group *self)
{
	const struct cgroup_monitor *soonest = self->monitor->soonest;

	for (guint i = 0; i < self->below->len; i++) {
		struct cgroup_monitor *below = self->below->pdata[i];

		if (!figure_known(below->own_limit_bytes))
			continue;
		monitor_read_charge(below, BELOW_AGE_S);
		if (below->soonest == below && figure_known(below->charge.time_to_limit_s) &&
		    (!figure_known(soonest->charge.time_to_limit_s) ||
		     below->charge.time_to_limit_s < soonest->charge.time_to_limit_s))
			soonest = below;
	}
	return soonest;
}

static char *describe_ceiling(const struct cgroup_monitor *monitor,
			      const struct cgroup_monitor *owner)
{
	bool high = monitor_is_held_by_high(owner);
	g_autofree char *ceiling = g_strdup_printf(
		"%s of %s", high ? "memory.high" : "limit",
		units_bytes(high ? owner->charge.high_bytes : owner->own_limit_bytes).text);

	if (owner == monitor)
		return g_strconcat("its ", ceiling, NULL);
	return g_strdup_printf("the %s that %s has %s it", ceiling, owner->name,
			       strlen(owner->name) < strlen(monitor->name) ? "above" : "under");
}

static void read_group(struct group_source *source, struct group *group, const GPtrArray *processes)
{
	struct cgroup_group *self = (struct cgroup_group *)source;
	struct cgroup_monitor *monitor = self->monitor;

	monitor_read_charge(monitor, CHARGE_AGE_S);

	const struct cgroup_monitor *soonest = find_soonest(self);
	g_autofree char *ceiling = describe_ceiling(monitor, soonest);

	group->now.charge = monitor->charge;
	group->now.charge.time_to_limit_s = soonest->charge.time_to_limit_s;
	group->now.charge.time_to_limit_error_s = soonest->charge.time_to_limit_error_s;
	holders_list(group, processes, find_files(self, processes));
	cgroup_analyse(self->history, group, processes,
		       (struct cgroup_context){
			       .ceiling = ceiling,
			       .swap_room_bytes = soonest->swap_room_bytes,
			       .kernel_grows_as_cache = monitor->forecast.kernel_grows_as_cache,
		       });
}

/* A kill is described at once, while the cgroup in which it happened is still held. */
static void note_kill(struct cgroup_group *self)
{
	const struct cgroup_monitor *deepest = self->monitor;
	double latest_s = monitor_latest_kill_s(deepest);

	if (latest_s <= self->kill_s)
		return;
	for (guint i = 0; i < self->below->len; i++) {
		monitor_read_events(self->below->pdata[i], 0);
		if (monitor_count_kills(self->below->pdata[i], self->kill_s))
			deepest = self->below->pdata[i];
	}
	self->kill = g_renew(struct oom_kill, self->kill, 1);
	*self->kill = monitor_describe_kill(deepest, latest_s);
	self->kill_s = latest_s;
}

static void count_kills(struct group_source *source, struct group *group)
{
	struct cgroup_group *self = (struct cgroup_group *)source;
	const struct cgroup_monitor *monitor = self->monitor;
	figure kills = monitor->events.kills;

	/* v1 counts a kill only in the victim's own cgroup. */
	for (guint i = 0; monitor->version == CGROUP_V1 && i < self->below->len; i++)
		kills += figure_or_zero(
			((struct cgroup_monitor *)self->below->pdata[i])->events.kills);
	kills = MAX(kills, monitor->charge.oom_kills);
	group->now.charge.oom_kills = MAX(group->now.charge.oom_kills, kills);
	note_kill(self);
	if (self->kill && !findings_find(group->findings, FINDING_OOM_KILL) &&
	    (group->ended || clock_now_s() > self->kill_s + VICTIM_S))
		oom_kill_of_stranger(group->findings, self->kill);
}

static void close_group(struct group_source *source)
{
	struct cgroup_group *self = (struct cgroup_group *)source;

	periodic_clear(&self->files);
	cgroup_history_free(self->history);
	g_hash_table_unref(self->pids);
	g_ptr_array_unref(self->below);
	g_free(self->kill);
	monitor_release(self->monitor);
	g_free(self);
}

static void explain_matches(const char *wanted, const GPtrArray *paths)
{
	if (!paths->len) {
		diag_error("no cgroup that can be seen from here goes by '%s'", wanted);
		diag_hint("give a path as in /proc/PID/cgroup, a running unit, a pod's uid or a "
			  "container's id; 'accountd top --group cgroup' lists the paths");
		return;
	}
	diag_error("'%s' fits %u cgroups; give one of their paths", wanted, paths->len);
	for (guint i = 0; i < MIN(paths->len, LISTED_MATCHES); i++)
		diag_print("  ", "%s", (const char *)paths->pdata[i]);
}

/* Returns NULL after reporting why. */
static struct cgroup_monitor *resolve(const char *wanted)
{
	g_autofree char *membership = cgroup_read_text("/proc/self", "cgroup");
	g_autofree char *mountinfo = cgroup_read_text("/proc/self", "mountinfo");
	enum cgroup_version version;
	g_autofree char *own = membership ? cgroup_memory_path(membership, &version) : NULL;

	if (!own || !mountinfo) {
		diag_error("this system has no memory cgroups");
		return NULL;
	}

	g_autoptr(GPtrArray) paths = cgroup_find(mountinfo, version, cgroup_less_mount(wanted));

	if (paths->len != 1) {
		explain_matches(wanted, paths);
		return NULL;
	}

	const char *path = paths->pdata[0];
	g_autofree char *folder = cgroup_locate(mountinfo, version, path);

	if (folder && cgroup_is_charged(folder, version))
		return monitor_acquire(version, path);
	diag_error("the kernel keeps no memory account for the cgroup %s", path);
	diag_hint(g_str_equal(path, "/") ? "for the whole host, use 'accountd top'"
					 : "name a cgroup above it, or turn accounting on "
					   "(systemd: MemoryAccounting=yes)");
	return NULL;
}

int cgroup_group_add(struct collector *collector, const char *wanted, bool outlasts_processes)
{
	struct cgroup_monitor *monitor = refusal_check_host() ? resolve(wanted) : NULL;

	if (!monitor)
		return -ENOENT;
	monitor_read_charge(monitor, 0);
	if (!figure_known(monitor->charge.charged_bytes)) {
		diag_error("cannot read the memory files in %s", monitor->folder);
		monitor_release(monitor);
		return -EACCES;
	}

	struct cgroup_group *self = g_new(struct cgroup_group, 1);
	struct group *group = group_new(GROUP_CGROUP, monitor->name);

	*self = (struct cgroup_group){
		.source = { .scan = scan,
			    .holds = holds,
			    .read = read_group,
			    .count_kills = count_kills,
			    .close = close_group },
		.collector = collector,
		.monitor = monitor,
		.history = cgroup_history_new(),
		.pids = g_hash_table_new(NULL, NULL),
		.below = g_ptr_array_new(),
		.populated_s = INFINITY,
		.outlasts_processes = outlasts_processes,
	};
	group->labels = cgroup_labels_of(monitor->name);
	collector_add_group(collector, group, &self->source);
	collector_keep_running(collector);
	return 0;
}
