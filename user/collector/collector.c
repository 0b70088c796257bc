#include "collector/collector.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/signals.h"
#include "base/text.h"
#include "collector/marks.h"
#include "collector/process_table.h"
#include "collector/sharing_reader.h"
#include "collector/tree/tree.h"
#include "sources/cgroup/monitor.h"
#include "sources/cgroup/oom_tracer.h"
#include "target/proc_stat.h"
#include "target/refusal.h"
#include "target/target.h"

static const double POLL_S = 0.002;	   /* while waiting on a job */
static const double FIRST_SEARCH_S = 2;	   /* how long the first readings wait for pages */
static const double FIRST_READING_S = 0.1; /* of a command, whose start tells little */
static const double LAST_SHARING_S = 1;	   /* how long the end waits for a first PSS */
static const double HOLE_S = 1;		   /* a shorter delay of the readings is ordinary jitter */
static const double LAST_DESCENDANTS_S = 0.5; /* to end in, once a signal ended the command */

struct collector {
	const struct settings *settings;
	struct process_table *table; /* NULL once the sinks are closed */
	struct tree *tree;
	GPtrArray *groups; /* struct group_watch */
	struct periodic sharing_reader;
	GPtrArray *listeners; /* struct marks */
	int64_t marks;
	void (*scan)(void *context);
	void *scan_context;
	bool keeps_running;
	struct cgroup_monitor *own_cgroup; /* counts the kills of those that end before a reading */
	bool news;			   /* something may have ended, or joined the tree */
	bool finishing;			   /* a final reading is still to come */
	bool signalled;			   /* to end */
	double stop_s;
	int sinks_err;
};

static void on_news(void *context)
{
	((struct collector *)context)->news = true;
}

static void on_signal(void *context, int signal)
{
	struct collector *collector = context;
	bool ending =
		signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
	bool command_runs = collector->tree && tree_status(collector->tree) < 0;

	if (command_runs)
		collector->signalled |= ending;
	else if (ending || (signal == SIGPIPE && !collector->tree && !collector->scan))
		collector_stop(collector);
}

struct collector *collector_open(const struct settings *settings)
{
	struct collector *collector = g_new0(struct collector, 1);
	const char *obstacle = settings->trace_oom ? oom_tracer_start() : NULL;

	if (obstacle)
		diag_warning("--trace-oom is not in effect, as %s; kills are told by the cgroups' "
			     "counts",
			     obstacle);
	signals_raise_file_limit();
	collector->settings = settings;
	collector->table = process_table_new(settings, on_news, collector);
	collector->listeners = g_ptr_array_new_with_free_func((GDestroyNotify)marks_close);
	collector->groups = g_ptr_array_new_with_free_func((GDestroyNotify)group_watch_free);
	collector->stop_s = INFINITY;
	signals_catch(on_signal, collector);
	return collector;
}

void collector_add_sink(struct collector *collector, struct sink *sink)
{
	process_table_add_sink(collector->table, sink);
}

static bool on_mark(void *context, pid_t pid, const char *label)
{
	struct collector *collector = context;
	bool ours = collector->tree && pid == getpid();

	if (collector->tree)
		tree_gather(collector->tree);
	if (!ours && !collector_is_watching(collector, pid))
		return false;
	collector_mark(collector, label);
	return true;
}

static void listen_for_marks(struct collector *collector, pid_t pid)
{
	struct marks *marks = marks_listen(pid, on_mark, collector);

	if (marks)
		g_ptr_array_add(collector->listeners, marks);
	else
		diag_warning("'accountd mark' cannot reach this collector: no socket could be had");
}

/* Whether there is more to learn of it than any user can read. */
static int check_access(const struct target *target, struct proc_stat *stat)
{
	int fd = target_open_proc(target, "maps");

	if (fd < 0)
		return fd;
	close(fd);

	int err = proc_stat_read(target_pid(target), stat);

	return !err && stat->kernel_thread ? -ENODATA : err;
}

int collector_watch(struct collector *collector, pid_t pid, enum process_role role)
{
	struct target *target = NULL;
	struct proc_stat stat;

	if (collector_is_watching(collector, pid))
		return 0;
	if (role == ROLE_NAMED && !refusal_check_host())
		return -EXDEV;

	int err = target_open(pid, &target);

	if (!err && !target_alive(target))
		err = -ESRCH;
	if (!err && role == ROLE_NAMED)
		err = check_access(target, &stat);
	if (err) {
		target_unref(target);
		return role == ROLE_NAMED ? refusal_report(pid, err) : err;
	}

	struct process *process = process_table_add(collector->table, target, role)->process;

	if (role == ROLE_NAMED) {
		g_strlcpy(process->comm, stat.comm, sizeof(process->comm));
		listen_for_marks(collector, pid);
	}
	return 0;
}

bool collector_is_watching(const struct collector *collector, pid_t pid)
{
	return process_table_find(collector->table, pid) != NULL;
}

bool collector_has_read_sharing(const struct collector *collector)
{
	return collector->sharing_reader.result != NULL;
}

void collector_note_unwatched_children(struct collector *collector)
{
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);

	for (const char *name; proc && (name = g_dir_read_name(proc));) {
		pid_t pid = (pid_t)g_ascii_strtoll(name, NULL, 10);
		struct proc_stat stat;
		struct watch *parent;

		if (pid > 0 && pid != getpid() && !collector_is_watching(collector, pid) &&
		    proc_stat_read(pid, &stat) == 0 && !stat.zombie &&
		    (parent = process_table_find(collector->table, stat.ppid)))
			parent->unwatched_children++;
	}
}

void collector_set_role(struct collector *collector, pid_t pid, enum process_role role)
{
	struct watch *watch = process_table_find(collector->table, pid);

	if (watch)
		watch_set_role(watch, role);
}

void collector_keep_running(struct collector *collector)
{
	collector->keeps_running = true;
}

void collector_set_scan(struct collector *collector, void (*scan)(void *context), void *context)
{
	collector->scan = scan;
	collector->scan_context = context;
}

void collector_add_group(struct collector *collector, struct group *group,
			 struct group_source *source)
{
	g_ptr_array_add(collector->groups, group_watch_new(group, source));
}

int collector_launch(struct collector *collector, char *const argv[], struct process **launched)
{
	if (!refusal_check_host())
		return -EXDEV;
	listen_for_marks(collector, getpid());
	collector->own_cgroup = monitor_acquire_own();

	int err = tree_launch(collector->table, collector->settings, argv, on_news, collector,
			      &collector->tree);

	if (err)
		return err;
	*launched = tree_command(collector->tree);

	g_autofree char *name = g_path_get_basename(argv[0]);
	struct group *group = group_new(GROUP_TREE, name);

	group->implied = true;
	collector_add_group(collector, group, NULL);
	return 0;
}

void collector_signal(struct collector *collector, int signal, bool whole_tree)
{
	if (collector->tree && whole_tree)
		tree_scan(collector->tree, true);
	if (collector->tree)
		tree_signal(collector->tree, signal, whole_tree);
}

void collector_mark(struct collector *collector, const char *label)
{
	struct mark mark = { .time_s = clock_now_s(),
			     .iteration = ++collector->marks,
			     .external = true };

	text_copy(mark.label, sizeof(mark.label), label ? label : "", -1);
	process_table_read(collector->table, &mark);
}

void collector_stop(struct collector *collector)
{
	collector->stop_s = 0;
}

static gboolean on_deadline(void *timer)
{
	*(guint *)timer = 0;
	return G_SOURCE_REMOVE;
}

/* Runs the main context until something has happened, or until then. */
static void wait_until(double then_s)
{
	double wait_ms = ceil((then_s - clock_now_s()) * 1e3);
	guint timer = 0;

	timer = g_timeout_add((guint)CLAMP(wait_ms, 0, G_MAXINT), on_deadline, &timer);
	g_main_context_iteration(NULL, TRUE);
	g_clear_handle_id(&timer, g_source_remove);
}

/*
 * A process's last messages were sent before its end. So only those known to have ended before the
 * messages are gathered can be retired; the others take another round.
 */
static void take_news(struct collector *collector)
{
	struct process_table *table = collector->table;
	unsigned ended = process_table_count_ended(table);

	if (collector->tree)
		tree_gather(collector->tree);
	process_table_retire_ended(table, ended);
	/* A child that ends during the scan may have forked after /proc was listed. */
	for (bool again = collector->tree != NULL; again && !process_table_watches(table)->len;
	     again = signals_child_has_ended())
		tree_scan(collector->tree, true);
	if (collector->signalled && tree_status(collector->tree) >= 0)
		collector->stop_s = MIN(collector->stop_s, clock_now_s() + LAST_DESCENDANTS_S);
	collector->news = process_table_count_ended(table) > 0;
}

static void wait_for_segments(struct collector *collector)
{
	const GPtrArray *watches = process_table_watches(collector->table);
	double limit_s = clock_now_s() + FIRST_SEARCH_S;

	for (;;) {
		bool searching = false;

		for (guint i = 0; i < watches->len; i++)
			searching |= watch_is_searching(watches->pdata[i]);
		if (!searching || clock_now_s() > limit_s)
			return;
		g_usleep((gulong)(POLL_S * 1e6));
	}
}

static void tick(struct collector *collector, bool first)
{
	if (collector->scan)
		collector->scan(collector->scan_context);
	if (collector->tree) {
		tree_gather(collector->tree);
		tree_scan(collector->tree, false);
		collector->news = true;
	}
	for (guint i = 0; i < collector->groups->len; i++)
		group_watch_scan(collector->groups->pdata[i]);
	if (first)
		wait_for_segments(collector);
	sharing_reader_collect(&collector->sharing_reader, collector->table);
	process_table_read(collector->table, NULL);
	if (periodic_is_due(&collector->sharing_reader))
		sharing_reader_start(&collector->sharing_reader, collector->table,
				     collector->settings);
	for (guint i = 0; i < collector->groups->len; i++)
		group_watch_read(collector->groups->pdata[i], collector->table);
	process_table_tick(collector->table);
}

static bool has_work(const struct collector *collector)
{
	return clock_now_s() < collector->stop_s && (collector->scan || collector->keeps_running ||
						     process_table_watches(collector->table)->len);
}

/*
 * Readings that were missed are not made up for. Returns when the latest that is due was due. If
 * the loop was held up, by whatever cause, the processes count the readings that they lack.
 */
static double skip_missed(struct collector *collector, double tick_s, bool counts)
{
	const GPtrArray *watches = process_table_watches(collector->table);
	double interval_s = collector->settings->interval_s;
	double late_s = MIN(clock_now_s(), collector->stop_s) - tick_s;
	double missed = MAX(floor(late_s / interval_s), 0);

	for (guint i = 0; counts && late_s >= HOLE_S && i < watches->len; i++) {
		const struct watch *watch = watches->pdata[i];

		if (watch->announced)
			watch->process->lost_readings += (int64_t)missed;
	}
	return tick_s + missed * interval_s;
}

/* A watch may be shorter than one run of the sharing reader, and should still have a total. */
static void end_groups(struct collector *collector)
{
	struct periodic *reader = &collector->sharing_reader;
	double limit_s = clock_now_s() + LAST_SHARING_S;

	for (;;) {
		sharing_reader_collect(reader, collector->table);
		if (!reader->running || reader->result || clock_now_s() > limit_s ||
		    !process_table_watches(collector->table)->len)
			break;
		g_usleep((gulong)(POLL_S * 1e6));
	}
	periodic_clear(reader);
	for (guint i = 0; i < collector->groups->len; i++)
		group_watch_end(collector->groups->pdata[i], collector->table);
}

static void finish_readings(struct collector *collector)
{
	while (process_table_finish(collector->table))
		wait_until(clock_now_s() + POLL_S);
}

void collector_run(struct collector *collector)
{
	const struct settings *settings = collector->settings;
	double tick_s =
		clock_now_s() + (collector->tree ? MIN(settings->interval_s, FIRST_READING_S) : 0);
	bool first = true;

	diag_start_queueing();
	if (settings->duration_s > 0)
		collector->stop_s = MIN(collector->stop_s, clock_now_s() + settings->duration_s);
	while (has_work(collector) || (first && !collector->tree)) {
		double soon_s = collector->news	       ? 0
				: collector->finishing ? clock_now_s() + POLL_S
						       : INFINITY;

		wait_until(MIN(MIN(tick_s, collector->stop_s), soon_s));
		tick_s = skip_missed(collector, tick_s, !first);
		if (collector->news)
			take_news(collector);
		if (clock_now_s() >= tick_s && (has_work(collector) || first)) {
			tick(collector, first);
			tick_s = skip_missed(collector, tick_s, !first) + settings->interval_s;
			first = false;
		}
		collector->finishing = process_table_finish(collector->table);
	}

	g_ptr_array_set_size(collector->listeners, 0);
	take_news(collector);
	if (collector->tree)
		tree_detach(collector->tree);
	finish_readings(collector);
	end_groups(collector);
	process_table_retire_all(collector->table);
	finish_readings(collector);
}

int collector_close_sinks(struct collector *collector)
{
	g_ptr_array_set_size(collector->listeners, 0);
	if (collector->tree)
		tree_detach(collector->tree);
	if (collector->table)
		collector->sinks_err = process_table_close(g_steal_pointer(&collector->table));
	diag_stop_queueing();
	return collector->sinks_err;
}

int collector_wait(struct collector *collector)
{
	while (signals_reap() && tree_status(collector->tree) < 0)
		g_main_context_iteration(NULL, TRUE);
	return tree_status(collector->tree);
}

int collector_close(struct collector *collector)
{
	int err = collector_close_sinks(collector);

	signals_release();
	g_clear_pointer(&collector->tree, tree_close);
	g_ptr_array_unref(collector->listeners);
	g_ptr_array_unref(collector->groups);
	monitor_release(collector->own_cgroup);
	g_free(collector);
	return err;
}
