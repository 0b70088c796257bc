/* source_probes: finds a process's allocators, then audits its shim or stands in for one. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/job.h"
#include "model/source.h"
#include "sources/probes/auditor.h"
#include "sources/probes/tracer.h"

/* Libraries are mostly loaded early, so the wait between discoveries doubles up to the longest. */
static const double FIRST_REDISCOVERY_S = 0.25;
static const double LONGEST_REDISCOVERY_S = 8;

enum { POLL_MS = 5 };

/* How long the end of a process may wait for a window that was open. */
static const double LAST_WINDOW_S = 0.5;

struct discovery_job {
	struct target *target;
	struct segment *segment;
	struct discovery *discovery;
};

struct probes {
	struct process *process;
	const struct settings *settings;
	struct coverage *coverage;
	struct auditee *auditee;
	struct tracer *tracer;

	struct job *job;
	guint poll_id; /* of the timeout that waits for the first discovery, or 0 */
	bool discovered;
	GArray *searched; /* struct wire_range: the code of the files that any discovery has read */
	double rediscovery_at_s;
	double rediscovery_wait_s;
	double finish_by_s; /* 0 until the process has ended */
};

static void run_discovery(void *data, const struct job *job)
{
	struct discovery_job *work = data;

	(void)job;
	work->discovery = discovery_run(work->target, work->segment);
}

static void free_discovery_job(void *data)
{
	struct discovery_job *work = data;

	target_unref(work->target);
	segment_unref(work->segment);
	discovery_unref(work->discovery);
	g_free(work);
}

static void start_discovery(struct probes *probes, const struct process *process,
			    enum job_pace pace)
{
	struct discovery_job *work = g_new0(struct discovery_job, 1);

	work->target = target_ref(process->target);
	work->segment = process->segment ? segment_ref(process->segment) : NULL;
	job_close(probes->job);
	probes->job = job_start(QUEUE_DISCOVERY, pace, run_discovery, work, free_discovery_job);
}

static bool wants_tracer(const struct process *process)
{
	return !process->segment && (process->role == ROLE_NAMED || process->role == ROLE_CHOSEN);
}

static bool was_searched(const struct probes *probes, const struct searched_file *file)
{
	for (guint i = 0; i < probes->searched->len; i++) {
		const struct wire_range *code =
			&g_array_index(probes->searched, struct wire_range, i);

		if (code->start < file->end && file->start < code->end)
			return true;
	}
	return false;
}

/* A file that was read before it was deleted hides nothing. */
static void warn_of_files(struct probes *probes, struct process *process,
			  const struct discovery *discovery)
{
	for (guint i = 0; i < discovery->files->len; i++) {
		const struct searched_file *file =
			&g_array_index(discovery->files, struct searched_file, i);

		if (was_searched(probes, file))
			continue;
		if (!file->unread_path)
			g_array_append_vals(probes->searched,
					    &(struct wire_range){ file->start, file->end }, 1);
		else
			process_warn(process, "discovery", WARNING_BALANCE_PARTIAL,
				     "%s is deleted, replaced or unreadable, so an allocator in it "
				     "would "
				     "go unnoticed. Keep the file in place, or run as root, who "
				     "can read "
				     "it while the process runs.",
				     file->unread_path);
	}
}

static void warn_of_discovery(struct probes *probes, struct process *process,
			      const struct discovery *discovery)
{
	/* A later discovery that fails takes nothing from what the first one found. */
	if (!discovery->error)
		warn_of_files(probes, process, discovery);
	else if (!probes->discovered && (discovery->error != -ESRCH || process->segment))
		process_warn(process, "discovery",
			     process->segment ? WARNING_BALANCE_PARTIAL : WARNING_NOTE,
			     "Its files cannot be listed (%s), so its allocators are not known%s.",
			     strerror(-discovery->error),
			     discovery->error == -EACCES ? ": run as its user, or as root" : "");
}

static void use_discovery(struct probes *probes, struct process *process,
			  struct discovery *discovery)
{
	/* A program that has just started may not have loaded its libraries yet. */
	bool is_early = !probes->discovered && !discovery->instances->len;

	if (!probes->discovered && !discovery->error)
		process_unwarn(process, "discovery");
	warn_of_discovery(probes, process, discovery);
	probes->discovered = probes->discovered || !discovery->error;
	coverage_add_discovery(probes->coverage, discovery);
	if (discovery->error || process->state != PROCESS_RUNNING)
		return;
	if (probes->auditee)
		auditee_set_discovery(probes->auditee, discovery);
	if (probes->tracer || !wants_tracer(process) || is_early)
		return;
	probes->tracer = tracer_open(process->target, discovery, probes->settings);
	if (discovery->foreign_malloc_path && !discovery->shim_code.end)
		process_warn(process, "foreign-malloc", WARNING_BALANCE_PARTIAL,
			     "Its malloc is in %s, where no known allocator was found, so probes "
			     "see only the calls that it passes on: preload the shim ahead of it.",
			     discovery->foreign_malloc_path);
}

/* Returns whether no discovery is under way. */
static bool collect_discovery(struct probes *probes, struct process *process)
{
	const struct discovery_job *work = probes->job ? job_result(probes->job) : NULL;

	if (!work)
		return !probes->job;
	use_discovery(probes, process, work->discovery);
	g_clear_pointer(&probes->job, job_close);
	probes->rediscovery_at_s = clock_now_s() + probes->rediscovery_wait_s;
	probes->rediscovery_wait_s = MIN(2 * probes->rediscovery_wait_s, LONGEST_REDISCOVERY_S);
	return true;
}

/* Probes should not wait for the next reading, which may be minutes away. */
static gboolean poll_discovery(void *state)
{
	struct probes *probes = state;

	if (!collect_discovery(probes, probes->process))
		return G_SOURCE_CONTINUE;
	probes->poll_id = 0;
	return G_SOURCE_REMOVE;
}

static void publish(struct probes *probes, struct process *process)
{
	if (probes->auditee)
		auditee_read(probes->auditee, process, probes->coverage);

	/* A descendant with no segment may be just forked; the launcher judges it. */
	bool is_settled = probes->tracer ? tracer_read(probes->tracer, process, probes->coverage)
					 : process->segment || process->role == ROLE_LAUNCHED;

	coverage_publish(probes->coverage, process, is_settled);
}

static void *probes_open(struct process *process, const struct settings *settings)
{
	if (process->role == ROLE_HOST || process->role == ROLE_OPENED)
		return NULL;

	struct probes *probes = g_new0(struct probes, 1);

	probes->process = process;
	probes->settings = settings;
	probes->coverage = coverage_new();
	probes->searched = g_array_new(false, false, sizeof(struct wire_range));
	probes->rediscovery_wait_s = FIRST_REDISCOVERY_S;
	if (settings->audit != AUDIT_MODE_OFF && process->segment) {
		probes->auditee = auditee_open(process, settings);
	} else if (settings->audit != AUDIT_MODE_OFF) {
		process->audit.status = AUDIT_UNAVAILABLE;
		g_strlcpy(process->audit.detail, "there is no shim to audit",
			  sizeof(process->audit.detail));
	}
	return probes;
}

static void probes_read(void *state, struct process *process)
{
	struct probes *probes = state;

	if (collect_discovery(probes, process) && !process->searching &&
	    clock_now_s() >= probes->rediscovery_at_s) {
		bool is_first = probes->rediscovery_at_s == 0;

		start_discovery(probes, process, is_first ? JOB_NOW : JOB_PACED);
		if (is_first)
			probes->poll_id = g_timeout_add(POLL_MS, poll_discovery, probes);
	}
	publish(probes, process);
}

static bool probes_finish(void *state, struct process *process)
{
	struct probes *probes = state;
	bool window_is_over = !probes->auditee || auditee_stop(probes->auditee);

	if (probes->finish_by_s == 0) {
		probes->finish_by_s = clock_now_s() + LAST_WINDOW_S;
		collect_discovery(probes, process);
		start_discovery(probes, process, JOB_NOW);
	}
	if (!collect_discovery(probes, process) ||
	    (!window_is_over && clock_now_s() < probes->finish_by_s))
		return false;
	publish(probes, process);
	return true;
}

static void probes_close(void *state)
{
	struct probes *probes = state;

	g_clear_handle_id(&probes->poll_id, g_source_remove);
	job_close(probes->job);
	tracer_close(probes->tracer, probes->process);
	auditee_close(probes->auditee);
	coverage_free(probes->coverage);
	g_array_unref(probes->searched);
	g_free(probes);
}

const struct source source_probes = { probes_open, probes_read, probes_finish, probes_close };
