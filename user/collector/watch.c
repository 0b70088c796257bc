#include "collector/watch.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "collector/planner.h"
#include "collector/title.h"
#include "model/source.h"
#include "shim/handoff.h"
#include "shm/segment.h"
#include "target/refusal.h"

/* How long a new program may take to load before it counts as having no shim. */
static const double EXEC_GRACE_S = 0.5;

static const struct source *const sources[WATCH_SOURCES] = {
	&source_shim,	&source_pool_commands, &source_cgroup,	  &source_descriptors,
	&source_tmpfs,	&source_discovery,     &source_probes,	  &source_heap,
	&source_census, &source_sites,	       &analysis_verdict,
};

enum { SHIM_SOURCE = 0, FIRST_ANALYSIS = WATCH_SOURCES - 1, START_POLL_MS = 5 };

struct watch *watch_new(struct target *target, enum process_role role,
			const struct settings *settings)
{
	struct watch *watch = g_new0(struct watch, 1);

	watch->process = process_new(target_pid(target), role);
	watch->process->target = target;
	watch->settings = settings;
	watch->wait_status = -1;
	return watch;
}

static bool is_in_tree(const struct watch *watch)
{
	return watch->process->role == ROLE_LAUNCHED || watch->process->role == ROLE_DESCENDANT;
}

static void close_sources(struct watch *watch)
{
	g_clear_handle_id(&watch->start_timer, g_source_remove);
	for (size_t i = 0; i < WATCH_SOURCES; i++) {
		if (watch->states[i])
			sources[i]->close(g_steal_pointer(&watch->states[i]));
	}
	watch->sources_open = watch->sources_stale = false;
}

static void open_source(struct watch *watch, size_t index)
{
	if (!watch->states[index])
		watch->states[index] = sources[index]->open(watch->process, watch->settings);
}

static gboolean start_sources(void *context)
{
	struct watch *watch = context;

	for (size_t i = 0; i < WATCH_SOURCES && watch->process->state == PROCESS_RUNNING; i++) {
		if (watch->states[i] && sources[i]->start &&
		    !sources[i]->start(watch->states[i], watch->process))
			return G_SOURCE_CONTINUE;
	}
	watch->start_timer = 0;
	return G_SOURCE_REMOVE;
}

static void open_sources(struct watch *watch)
{
	if (watch->sources_open)
		return;
	planner_update(watch->process, watch->settings);
	for (size_t i = 0; i < WATCH_SOURCES; i++)
		open_source(watch, i);
	if (watch->process->plan.attention != ATTENTION_GLANCE)
		watch->start_timer = g_timeout_add(START_POLL_MS, start_sources, watch);
	watch->sources_open = true;
}

/* Drops what was learned of the image, when it is replaced or its segment turns up. */
static void start_over(struct watch *watch, bool new_image)
{
	close_sources(watch);
	proc_close(&watch->proc);
	segment_search_reset(&watch->search);
	g_clear_pointer(&watch->process->segment, segment_unref);
	g_clear_pointer(&watch->segment_before_exec, segment_unref);
	target_follow_exec(watch->process->target);
	watch->derive = (struct derive){ 0 };
	watch->exec_deadline_s = 0;
	watch->segment_error = 0;
	watch->dormant = false;
	if (new_image)
		process_begin_image(watch->process);
	else
		process_forget(watch->process);
}

void watch_free(struct watch *watch)
{
	close_sources(watch);
	proc_close(&watch->proc);
	segment_search_reset(&watch->search);
	periodic_clear(&watch->title_reader);
	g_clear_pointer(&watch->segment_before_exec, segment_unref);
	g_clear_pointer(&watch->process->segment, segment_unref);
	g_clear_pointer(&watch->process->target, target_unref);
	process_unref(watch->process);
	g_free(watch);
}

void watch_set_role(struct watch *watch, enum process_role role)
{
	watch->sources_stale |= role != watch->process->role;
	watch->process->role = role;
}

/* A segment can arrive after its image has called exec, and /proc then shows the next image. */
static void read_first(struct watch *watch)
{
	struct process *process = watch->process;
	const struct reading before = process->now;
	g_autofree char *comm = g_strdup(process->comm);

	if (proc_read(&watch->proc, process) != PROC_READ || !is_in_tree(watch))
		return;

	int err = segment_check_image(process->segment, process->target);

	if (err == -ESTALE)
		watch->proc.outdated = true;
	if (err == -ESTALE || err == -ESRCH) {
		g_strlcpy(process->comm, comm, sizeof(process->comm));
		process->now = before;
	}
}

void watch_take_segment(struct watch *watch, struct segment *segment)
{
	struct process *process = watch->process;

	if (process->segment && segment_info(process->segment)->id == segment_info(segment)->id) {
		/* The search was quicker than the message, whose segment outlives the process. */
		close_sources(watch);
		segment_unref(process->segment);
	} else {
		start_over(watch, process->segment != NULL);
	}
	process->segment = segment;

	uint64_t opened_ns = segment_info(segment)->opened_ns;

	watch->image_known_s = clock_now_s();
	if (opened_ns && opened_ns < INT64_MAX)
		watch->image_known_s =
			MIN(watch->image_known_s, clock_from_monotonic_ns(opened_ns));
	watch->program = (struct new_program){ 0 };
	if (!watch->settings->no_cmdline && process->target)
		title_ask(&watch->title_reader, process);
	read_first(watch);
}

void watch_lack_segment(struct watch *watch, int err)
{
	start_over(watch, watch->process->segment != NULL);
	watch->segment_error = err;
	watch->image_known_s = clock_now_s();
}

void watch_expect_exec(struct watch *watch, const struct new_program *program)
{
	watch->program = *program;
	watch->exec_deadline_s = clock_now_s() + EXEC_GRACE_S;
}

bool watch_exec_is_news(const struct watch *watch, double time_s)
{
	return time_s > watch->image_known_s && !(watch->exec_deadline_s && watch->program.comm[0]);
}

static bool skipped_exit(const struct process *process)
{
	struct segment_totals totals;

	return process->segment && segment_read_totals(process->segment, &totals) == 0 &&
	       !figure_known(totals.exit_peak_rss_bytes);
}

void watch_examine_zombie(struct watch *watch, const struct proc_stat *stat)
{
	struct process *process = watch->process;

	if (!process->segment || watch->exec_deadline_s)
		return;
	if (strcmp(stat->comm, process->comm) != 0 && skipped_exit(process))
		process_warn(
			process, "raw-exec", WARNING_BALANCE_PARTIAL,
			"It ended under the name '%s' without calling exit(), so it may have "
			"become another program by a raw system call. The figures are those of "
			"'%s'.",
			stat->comm, process->comm);
	if (stat->reaped_children && !watch->has_children)
		process_warn(process, "raw-spawn", WARNING_BALANCE_PARTIAL,
			     "It waited for a child that accountd never saw, so that child is not "
			     "measured.");
}

void watch_cancel_exec(struct watch *watch)
{
	watch->exec_deadline_s = 0;
	if (watch->segment_before_exec)
		watch_take_segment(watch, g_steal_pointer(&watch->segment_before_exec));
}

/* No segment followed the exec, so the new image has no shim. */
static void settle_exec(struct watch *watch)
{
	struct segment *segment = g_steal_pointer(&watch->process->segment);

	start_over(watch, segment || watch->announced);
	watch->segment_before_exec = segment;
	if (watch->program.comm[0])
		g_strlcpy(watch->process->comm, watch->program.comm, sizeof(watch->process->comm));
	new_program_examine(&watch->program, watch->process->target);
}

static void warn_of_no_segment(struct watch *watch)
{
	struct process *process = watch->process;
	enum warning_effect effect = is_in_tree(watch) ? WARNING_BALANCE_PARTIAL : WARNING_NOTE;
	int err = watch->segment_error ? watch->segment_error : watch->search.error;

	if (err == -EPROTONOSUPPORT)
		process_warn(process, "no-page", effect,
			     "Its shim is newer than this accountd, so there is no balance. "
			     "Upgrade accountd.");
	else if (err == -EPROTO)
		process_warn(process, "no-page", effect,
			     "The shim's segment is corrupt, so there is no balance.");
	else if (watch->segment_error == -HANDOFF_INTERCEPTED)
		process_warn(
			process, "no-page", effect,
			"A tool such as valgrind takes its calls of malloc before they reach the "
			"shim, so there is no balance. Run it without that tool.");
	else if (watch->segment_error == -HANDOFF_SANITIZED)
		process_warn(
			process, "no-page", effect,
			"It is built with a sanitizer, whose allocator the shim leaves alone, so "
			"there is no balance. Build it without -fsanitize.");
	else if (watch->segment_error)
		process_warn(process, "no-page", effect,
			     "Its shim could not hand over a segment (%s), so there is no balance. "
			     "Check "
			     "its limits on descriptors, file size and address space.",
			     strerror(-err));
	else if (is_in_tree(watch))
		process_warn(process, "no-page", effect,
			     "It ran without the shim, so there is no balance: %s.",
			     new_program_explain(&watch->program));
	else if (process->role == ROLE_NAMED && process->searching)
		process_warn(process, "no-page", effect,
			     "Its mappings could not be read in time, so it may have a shim that "
			     "was not found.");
	else if (process->role == ROLE_NAMED && (err == -EPERM || err == -EACCES))
		process_warn(process, "no-page", effect,
			     "Its memory may not be read, so there is only RSS, even if it has a "
			     "shim. %s.",
			     refusal_explain_memory());
	else
		process_unwarn(process, "no-page");
}

static void search_for_segment(struct watch *watch)
{
	struct process *process = watch->process;
	struct segment *segment =
		process->segment ? NULL : segment_search_poll(&watch->search, process);

	if (segment)
		watch_take_segment(watch, segment);
	process->searching = !process->segment && !watch->search.periodic.result;
}

bool watch_is_searching(struct watch *watch)
{
	if (is_in_tree(watch) || watch->ended)
		return false;
	search_for_segment(watch);
	return watch->process->searching;
}

static bool read_proc(struct watch *watch)
{
	enum proc_outcome outcome = proc_read(&watch->proc, watch->process);

	if (outcome != PROC_EXECED)
		return outcome == PROC_READ;
	if (is_in_tree(watch)) {
		/* An exec that the shim did not announce, by a raw system call. */
		watch_expect_exec(watch, &(struct new_program){ 0 });
		return false;
	}
	start_over(watch, true);
	return proc_read(&watch->proc, watch->process) == PROC_READ;
}

bool watch_read(struct watch *watch)
{
	struct process *process = watch->process;
	double now_s = clock_now_s();

	if (watch->ended || now_s < watch->exec_deadline_s)
		return false;
	if (watch->exec_deadline_s)
		settle_exec(watch);
	if (watch->sources_stale) {
		/* A source that its new role leaves out must not leave its last figures standing.
		 */
		close_sources(watch);
		process_forget_findings(process);
		watch->derive.growth_due_s = 0;
	}
	if (process->segment && segment_is_abandoned(process->segment))
		start_over(watch, false);
	if (!read_proc(watch))
		return false;
	title_collect(&watch->title_reader, process);
	search_for_segment(watch);
	if (watch->dormant)
		return false;
	if (!process->segment)
		warn_of_no_segment(watch);

	if (watch->unwatched_children && !watch->sources_open)
		process_warn(process, "children", WARNING_NOTE,
			     "These figures leave out its %u child process%s. Add --tree to take "
			     "them as one thing.",
			     watch->unwatched_children, watch->unwatched_children == 1 ? "" : "es");

	process->now.time_s = now_s;
	open_sources(watch);
	for (size_t i = 0; i < WATCH_SOURCES; i++) {
		if (i == FIRST_ANALYSIS) {
			planner_update(process, watch->settings);
			derive_reading(&watch->derive, process);
		}
		if (watch->states[i])
			sources[i]->read(watch->states[i], process);
	}
	return true;
}

bool watch_read_before_exec(struct watch *watch)
{
	struct process *process = watch->process;
	struct segment_totals totals;

	if (!process->segment || segment_read_totals(process->segment, &totals) != 0 ||
	    totals.peak_balance_bytes <= MAX(process->now.peak_balance_bytes,
					     segment_info(process->segment)->inherited_bytes))
		return false;
	process->now.time_s = clock_now_s();
	planner_update(process, watch->settings);
	open_source(watch, SHIM_SOURCE);
	source_shim.read(watch->states[SHIM_SOURCE], process);
	derive_reading(&watch->derive, process);
	return true;
}

static void end_unfollowed(struct watch *watch)
{
	struct process *process = watch->process;

	if (watch->exec_deadline_s)
		settle_exec(watch);
	watch->dormant = false;
	process->state = PROCESS_LEFT;
	process->now.time_s = clock_now_s();
	process_warn(process, "no-page", WARNING_BALANCE_PARTIAL,
		     "It was not followed, as accountd was short of descriptors. Raise the hard "
		     "limit (ulimit -Hn) to eight for each process that runs at one time.");
}

void watch_end(struct watch *watch)
{
	struct process *process = watch->process;
	int status = watch->wait_status;

	if (watch->unfollowed) {
		end_unfollowed(watch);
		return;
	}
	if (watch->exec_deadline_s)
		settle_exec(watch);
	if (!watch->ended)
		proc_read(&watch->proc, process);
	else if (status < 0)
		status = proc_wait_status(process->target);

	if (!watch->ended) {
		process->state = PROCESS_LEFT;
	} else if (status < 0) {
		process->state = PROCESS_GONE;
	} else {
		process->state = WIFSIGNALED(status) ? PROCESS_KILLED : PROCESS_EXITED;
		process->end_code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
	}
	process->now.time_s = clock_now_s();
	if (!process->segment)
		warn_of_no_segment(watch);
	else if (watch->execs_unseen && watch->ended && skipped_exit(process))
		process_warn(process, "execs-unseen", WARNING_NOTE,
			     "A brief program that was started by a raw system call, as Go starts "
			     "them, may be missing: accountd could not follow every exec with "
			     "perf_event_open.");
	process->searching = false;
	if (!watch->dormant)
		open_sources(watch);
}

bool watch_finish(struct watch *watch)
{
	bool all = true;

	title_collect(&watch->title_reader, watch->process);
	for (size_t i = 0; i < WATCH_SOURCES; i++) {
		if (i == FIRST_ANALYSIS && planner_update(watch->process, watch->settings)) {
			/* The ledger's new supplier may have one to give. */
			memset(watch->finished, 0, sizeof(watch->finished));
			return false;
		}
		if (i == FIRST_ANALYSIS && !all)
			return false;
		if (i == FIRST_ANALYSIS)
			derive_reading(&watch->derive, watch->process);
		if (watch->states[i] && sources[i]->finish && !watch->finished[i]) {
			watch->finished[i] = sources[i]->finish(watch->states[i], watch->process);
			all &= watch->finished[i];
		}
	}
	return all;
}
