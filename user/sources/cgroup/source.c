/*
 * The source of a process's cgroup, of how near that is to its limit, and of whether the OOM killer
 * ended the process.
 *
 * A cgroup counts its kills, but does not say whom they ended. The kernel counts one and at once
 * sends SIGKILL. So a process that is seen with no SIGKILL pending is cleared of all the kills so
 * far, and one that dies is suspected only of those counted since it was last cleared.
 */
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "model/source.h"
#include "sources/cgroup/monitor.h"
#include "sources/cgroup/oom_tracer.h"
#include "target/target.h"

static const double FIRST_REFRESH_S = 0.5, REFRESH_S = 5, HOST_REFRESH_S = 30;
static const double EVENTS_AGE_S = 0.05, HOST_EVENTS_AGE_S = 0.5, CHARGE_AGE_S = 0.19;

/* Shares of the limit that cannot be reclaimed, from which a process is told of its cgroup. */
static const double NEAR_SHARE = 0.8, HIDDEN_SHARE = 0.5;

struct membership {
	struct process *process;
	struct cgroup_monitor *monitor; /* NULL before the first reading */
	double expires_s;		/* 0 before the first look */
	double cleared_s;		/* no kill that was seen until then was this process's */
	bool judged;
	GList link; /* in `memberships` */
};

struct victim {
	const struct cgroup_monitor *monitor; /* only to compare */
	pid_t pid;
	figure rss_bytes;
	bool chosen;
	double judged_s;
};

static GQueue memberships;
static struct victim main_victim; /* the largest of the latest kill */

static void *cgroup_open(struct process *process, const struct settings *settings)
{
	struct membership *membership = g_new0(struct membership, 1);

	(void)settings;
	process->oom_killed = OOM_SPARED;
	membership->process = process;
	membership->cleared_s = process->first_seen_s;
	membership->link.data = membership;
	g_queue_push_tail_link(&memberships, &membership->link);
	return membership;
}

static double lifetime_s(const struct membership *membership, const struct process *process)
{
	/* A launcher often moves its child just after the fork. */
	if (membership->expires_s == 0)
		return FIRST_REFRESH_S;
	/* The pid spreads the host's look-ups over many readings. */
	return process->plan.attention == ATTENTION_GLANCE ? HOST_REFRESH_S + process->pid % 16
							   : REFRESH_S;
}

static void look_up(struct membership *membership, struct process *process)
{
	g_autofree char *text = NULL, *path = NULL;
	enum cgroup_version version;

	/* Under v1, a process that is ending shows the root. */
	if (target_read_proc(process->target, "cgroup", &text) ||
	    !(path = cgroup_memory_path(text, &version)) ||
	    (process->cgroup && g_str_equal(path, "/")))
		return;

	struct cgroup_monitor *monitor = monitor_acquire(version, path);

	if (!monitor)
		monitor = monitor_acquire_host();
	monitor_release(membership->monitor);
	membership->monitor = monitor;
	g_free(process->cgroup);
	process->cgroup = text_clean(path, -1);
}

static bool is_being_killed(const struct process *process)
{
	g_autofree char *status = NULL;
	const char *pending = target_read_proc(process->target, "status", &status)
				      ? NULL
				      : strstr(status, "\nShdPnd:");

	return !pending || !strstr(status, "\nVmRSS:") ||
	       g_ascii_strtoull(pending + strlen("\nShdPnd:"), NULL, 16) >> (SIGKILL - 1) & 1;
}

/* Returns whether the process is cleared of every kill so far. */
static bool clear(struct membership *membership)
{
	double now_s = clock_now_s();

	if (monitor_count_kills(membership->monitor, membership->cleared_s) &&
	    is_being_killed(membership->process))
		return false;
	membership->cleared_s = now_s;
	return true;
}

static void tell_of_limit(struct process *process, const struct cgroup_monitor *monitor)
{
	bool foretold = figure_known(monitor->charge.time_to_limit_s);
	const struct cgroup_monitor *binding = foretold ? monitor->soonest : monitor->binding;
	const struct charge *charge = &binding->charge;
	double share = (double)charge->unreclaimable_bytes / (double)charge->limit_bytes;
	bool mostly_elsewhere = process->now.rss_bytes < charge->unreclaimable_bytes / 2;

	if (!foretold && share < (mostly_elsewhere ? HIDDEN_SHARE : NEAR_SHARE)) {
		process_unwarn(process, "cgroup");
		return;
	}

	g_autofree char *rows = charge_describe_rows(charge);
	g_autofree char *time = foretold ? charge_describe_time(&monitor->charge) : NULL;
	g_autofree char *forecast =
		foretold ? g_strdup_printf(
				   " That grows by %s/s, and at this rate reaches %s in %s.",
				   units_bytes(charge->unreclaimable_growth_bytes_per_s).text,
				   monitor_is_held_by_high(binding) ? "memory.high" : "the limit",
				   time)
			 : g_strdup("");

	process_warn(process, "cgroup", WARNING_NOTE,
		     "Its cgroup is charged %s of its limit of %s, with %s. %s cannot be "
		     "reclaimed.%s 'accountd --cgroup %s' shows what holds it.",
		     units_bytes(charge->charged_bytes).text, units_bytes(charge->limit_bytes).text,
		     rows, units_bytes(charge->unreclaimable_bytes).text, forecast, binding->name);
}

static void read_charge(struct membership *membership, struct process *process)
{
	struct cgroup_monitor *monitor = membership->monitor;

	monitor_read_charge(monitor, CHARGE_AGE_S);
	if (!monitor->binding || !clear(membership))
		return;
	process->now.cgroup_charged_bytes = monitor->binding->charge.charged_bytes;
	/* A group tells it once for all its members. */
	if (process->plan.attention >= ATTENTION_CHOSEN)
		tell_of_limit(process, monitor);
}

static void cgroup_read(void *state, struct process *process)
{
	struct membership *membership = state;
	bool glance = process->plan.attention == ATTENTION_GLANCE;

	if (process->now.time_s >= membership->expires_s) {
		membership->expires_s = process->now.time_s + lifetime_s(membership, process);
		look_up(membership, process);
	}
	if (!membership->monitor)
		membership->monitor = monitor_acquire_host();
	monitor_read_events(membership->monitor, glance ? HOST_EVENTS_AGE_S : EVENTS_AGE_S);
	monitor_read_limit(membership->monitor, REFRESH_S);
	process->now.cgroup_limit_bytes = membership->monitor->limit_bytes;
	if (clear(membership) && !glance && figure_known(process->now.cgroup_limit_bytes))
		read_charge(membership, process);
}

static bool may_be_victim(const struct process *process)
{
	return process->state == PROCESS_GONE ||
	       (process->state == PROCESS_KILLED && process->end_code == SIGKILL);
}

/* Whether another process that ended at the same time is the likelier victim: it was larger. */
static bool outranks(const struct membership *rival, const struct membership *membership)
{
	const struct process *other = rival->process;

	if (rival->judged || rival->monitor != membership->monitor ||
	    !monitor_count_kills(rival->monitor, rival->cleared_s))
		return false;
	return other->now.rss_bytes > membership->process->now.rss_bytes &&
	       (other->state == PROCESS_RUNNING ? is_being_killed(other) : may_be_victim(other));
}

static enum oom_answer judge_end(const struct membership *membership)
{
	const struct process *process = membership->process;
	struct cgroup_monitor *monitor = membership->monitor;
	bool traced = oom_tracer_saw(process->pid, process->first_seen_s);

	if (!monitor)
		return traced ? OOM_KILLED : oom_tracer_runs() ? OOM_SPARED : OOM_UNKNOWN;
	monitor_read_events(monitor, 0);

	int64_t kills = monitor_count_kills(monitor, membership->cleared_s);
	bool uncounted = monitor->gone && (monitor->version == CGROUP_V1 || !monitor->parent);

	/* The tracepoint also marks one that was dying anyway, which is not counted. */
	if (traced && (kills || monitor->gone))
		return OOM_KILLED;
	if (oom_tracer_runs())
		return OOM_SPARED;
	if (!kills)
		return uncounted ? OOM_UNKNOWN : OOM_SPARED;
	/* On a whole host, some process ends in every interval. */
	if (monitor_is_host(monitor) && process->state == PROCESS_GONE)
		return OOM_UNKNOWN;
	kills = monitor_count_unclaimed(monitor, membership->cleared_s);
	for (const GList *link = memberships.head; link; link = link->next)
		kills -= outranks(link->data, membership);
	return kills > 0 ? OOM_KILLED : OOM_UNKNOWN;
}

static struct victim as_victim(const struct membership *membership)
{
	const struct process *process = membership->process;

	return (struct victim){ membership->monitor, process->pid, process->now.rss_bytes,
				process->role == ROLE_CHOSEN, clock_now_s() };
}

/* With memory.oom.group, as Kubernetes sets it, one process's fault kills all in the cgroup. */
static void find_larger_victim(const struct membership *membership, struct oom_kill *kill)
{
	struct victim largest = as_victim(membership);

	if (monitor_count_kills(membership->monitor, membership->cleared_s) > 1) {
		if (main_victim.monitor == largest.monitor &&
		    main_victim.judged_s > membership->cleared_s &&
		    main_victim.rss_bytes > largest.rss_bytes)
			largest = main_victim;
		for (const GList *link = memberships.head; link; link = link->next) {
			const struct process *other = ((struct membership *)link->data)->process;

			if (other->now.rss_bytes > largest.rss_bytes &&
			    outranks(link->data, membership) &&
			    (!oom_tracer_runs() || oom_tracer_saw(other->pid, other->first_seen_s)))
				largest = as_victim(link->data);
		}
	}
	if (largest.pid == membership->process->pid) {
		main_victim = largest;
		return;
	}
	kill->larger_pid = largest.pid;
	kill->larger_is_chosen = largest.chosen;
}

static bool cgroup_finish(void *state, struct process *process)
{
	struct membership *membership = state;

	if (membership->judged || !may_be_victim(process))
		return true;

	/* It ended before its first reading, most likely in the cgroup in which it was launched. */
	bool unseen = !membership->monitor && !process->cgroup && process->plan.from_birth;

	if (unseen)
		membership->monitor = monitor_acquire_own();
	membership->judged = true;
	process->oom_killed = judge_end(membership);
	if (process->oom_killed != OOM_KILLED)
		return true;
	process->oom_kill = g_new0(struct oom_kill, 1);
	process->oom_kill->limit_bytes = FIGURE_ABSENT;
	charge_clear(&process->oom_kill->before);
	if (membership->monitor) {
		*process->oom_kill =
			monitor_describe_kill(membership->monitor, membership->cleared_s);
		find_larger_victim(membership, process->oom_kill);
		monitor_claim_kill(membership->monitor, membership->cleared_s);
	}
	process_unwarn(process, "cgroup");
	if (process->state == PROCESS_GONE && !oom_tracer_runs())
		process_warn(process, "cgroup", WARNING_NOTE,
			     "The kill is inferred: the cgroup counted one just as this process "
			     "ended. As root, --trace-oom has the kernel name the victim.");
	return true;
}

static void cgroup_close(void *state)
{
	struct membership *membership = state;

	g_queue_unlink(&memberships, &membership->link);
	monitor_release(membership->monitor);
	g_free(membership);
}

const struct source source_cgroup = {
	.open = cgroup_open,
	.read = cgroup_read,
	.finish = cgroup_finish,
	.close = cgroup_close,
};
