/* source_discovery: finds a process's allocators among its mapped files, again and again. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "allocators/coverage.h"
#include "base/periodic.h"
#include "model/source.h"

/* Libraries are mostly loaded early, so the rest between runs doubles up to the longest. */
static const double FIRST_REST_S = 0.25, LONGEST_REST_S = 8;

struct discovery_job {
	struct target *target;
	struct segment *segment;
	struct discovery *discovery;
};

struct discovery_source {
	struct process *process;
	struct periodic periodic;
	double rest_s;
	GArray *searched; /* struct wire_range: the code of the files that any run has read */
};

static void work(void *data, const struct job *job)
{
	struct discovery_job *run = data;

	(void)job;
	run->discovery = discovery_run(run->target, run->segment);
}

static void destroy(void *data)
{
	struct discovery_job *run = data;

	target_unref(run->target);
	segment_unref(run->segment);
	discovery_unref(run->discovery);
	g_free(run);
}

static void start_run(struct discovery_source *state, const struct process *process,
		      enum job_pace pace)
{
	static const struct periodic_kind kind = { QUEUE_DISCOVERY, sizeof(struct discovery_job),
						   work, destroy };
	struct discovery_job run = { .target = target_ref(process->target),
				     .segment = segment_ref(process->segment) };

	periodic_start(&state->periodic, &kind, pace, &run);
}

static bool was_searched(const struct discovery_source *state, const struct searched_file *file)
{
	for (guint i = 0; i < state->searched->len; i++) {
		const struct wire_range *code =
			&g_array_index(state->searched, struct wire_range, i);

		if (code->start < file->end && file->start < code->end)
			return true;
	}
	return false;
}

/* A file that was read before it was deleted hides nothing. */
static void warn_of_files(struct discovery_source *state, struct process *process,
			  const struct discovery *discovery)
{
	for (guint i = 0; i < discovery->files->len; i++) {
		const struct searched_file *file =
			&g_array_index(discovery->files, struct searched_file, i);

		if (was_searched(state, file))
			continue;
		if (!file->problem)
			g_array_append_vals(state->searched,
					    &(struct wire_range){ file->start, file->end }, 1);
		else
			process_warn(
				process, "discovery", WARNING_BALANCE_PARTIAL,
				"%s, so an allocator in it "
				"would go unnoticed. Keep the file in place, or %s can read it "
				"while the process runs.",
				file->problem,
				geteuid() ? "run as root, who"
					  : "give accountd CAP_CHECKPOINT_RESTORE, with which it");
	}
}

/* Returns whether no run is under way. */
static bool collect(void *opaque, struct process *process)
{
	struct discovery_source *state = opaque;
	const struct discovery_job *run = periodic_collect(&state->periodic);
	bool has_shim = process->plan.balance == SOURCE_SHIM;

	if (!run)
		return !state->periodic.running;

	int err = run->discovery->error;
	/* A later run that fails takes nothing from what the first one found. */
	bool is_first = !coverage_latest(process->coverage);

	if (!err && is_first)
		process_unwarn(process, "discovery");
	if (!err)
		warn_of_files(state, process, run->discovery);
	else if (is_first && (err != -ESRCH || has_shim))
		process_warn(process, "discovery",
			     has_shim ? WARNING_BALANCE_PARTIAL : WARNING_NOTE,
			     "Its files cannot be listed (%s), so its allocators are not known%s.",
			     strerror(-err), err == -EACCES ? ": run as its user, or as root" : "");
	process->has_second_libc |= run->discovery->has_second_libc;
	coverage_add_discovery(process->coverage, run->discovery);
	state->rest_s = CLAMP(2 * state->rest_s, FIRST_REST_S, LONGEST_REST_S);
	periodic_rest(&state->periodic, state->rest_s);
	return true;
}

static void *open_discovery(struct process *process, const struct settings *settings)
{
	(void)settings;
	if (process->plan.attention == ATTENTION_GLANCE)
		return NULL;

	struct discovery_source *state = g_new0(struct discovery_source, 1);

	state->process = process;
	state->searched = g_array_new(false, false, sizeof(struct wire_range));
	process->coverage = coverage_new();
	return state;
}

static void read_discovery(void *opaque, struct process *process)
{
	struct discovery_source *state = opaque;

	collect(state, process);
	if (periodic_is_due(&state->periodic) && !process->searching)
		start_run(state, process, state->periodic.starts ? JOB_PACED : JOB_NOW);
}

static bool finish_discovery(void *opaque, struct process *process)
{
	struct discovery_source *state = opaque;

	collect(state, process);
	if (periodic_needs_last_run(&state->periodic, true))
		start_run(state, process, JOB_NOW);
	return !state->periodic.running;
}

static void close_discovery(void *opaque)
{
	struct discovery_source *state = opaque;

	periodic_clear(&state->periodic);
	g_clear_pointer(&state->process->coverage, coverage_free);
	g_array_unref(state->searched);
	g_free(state);
}

const struct source source_discovery = {
	.open = open_discovery,
	.start = collect,
	.read = read_discovery,
	.finish = finish_discovery,
	.close = close_discovery,
};
