/* source_descriptors: surveys the memory behind a process's descriptors, as a periodic job. */
#include "model/source.h"

#include <errno.h>

#include "base/periodic.h"
#include "sources/descriptors/survey.h"

#define WARNING_KEY "descriptors"

/* The least time between surveys. The queue's pace stretches it for many descriptors. */
static const double PERIOD_S = 0.25, PERIOD_AFTER_ERROR_S = 5;
/* A descendant is left alone until it is this old, so that short ones cost nothing. */
static const double FIRST_AGE_S = 0.25;
/* The collector waits at its end for a fresh survey if the last one cost less than this. */
static const double CHEAP_S = 0.2;

struct survey_job {
	struct target *target;
	bool maps_shared_memory;
	int error;
	struct descriptor_survey survey;
};

static void work(void *data, const struct job *job)
{
	struct survey_job *run = data;

	run->error = descriptors_survey(run->target, job, run->maps_shared_memory, &run->survey);
}

static void destroy(void *data)
{
	struct survey_job *run = data;

	target_unref(run->target);
	g_array_unref(run->survey.groups);
	g_free(run);
}

static void start_survey(struct periodic *periodic, const struct process *process,
			 enum job_pace pace)
{
	static const struct periodic_kind kind = { QUEUE_DESCRIPTORS, sizeof(struct survey_job),
						   work, destroy };
	struct survey_job run = {
		.target = target_ref(process->target),
		.maps_shared_memory = process->now.rss_shmem_bytes != 0,
		.survey = { FIGURE_ABSENT, FIGURE_ABSENT, 0, FIGURE_ABSENT, "",
			    g_array_new(FALSE, FALSE, sizeof(struct descriptor_group)) },
	};

	periodic_start(periodic, &kind, pace, &run);
}

static const char *socket_failure_text(int error)
{
	if (error == -EPERM)
		return "it is in another network namespace, and entering that needs CAP_SYS_ADMIN";
	if (error == -ENOENT)
		return "the kernel lacks one of the modules unix_diag, tcp_diag and udp_diag";
	return g_strerror(-error);
}

static void warn_of_failure(struct process *process, const struct survey_job *run)
{
	if (run->error)
		process_warn(process, WARNING_KEY, WARNING_NOTE,
			     "Memory in its open files and sockets is not measured: %s.",
			     run->error == -EACCES ? "only root may list another user's descriptors"
						   : g_strerror(-run->error));
	else if (run->survey.socket_error)
		process_warn(process, WARNING_KEY, WARNING_NOTE,
			     "Memory in its sockets is not measured: %s.",
			     socket_failure_text(run->survey.socket_error));
	else
		process_unwarn(process, WARNING_KEY);
}

static void collect(struct periodic *periodic, struct process *process)
{
	const struct survey_job *run = periodic_collect(periodic);

	/* If the process ended, the figures from before stand. */
	if (!run || run->error == -ESRCH)
		return;
	periodic_rest(periodic, run->error ? PERIOD_AFTER_ERROR_S : PERIOD_S);
	process->now.open_file_bytes = run->survey.open_file_bytes;
	process->now.socket_bytes = run->survey.socket_bytes;
	g_array_set_size(process->descriptors, 0);
	g_array_append_vals(process->descriptors, run->survey.groups->data,
			    run->survey.groups->len);
	warn_of_failure(process, run);
	/* Surveys can be far apart, and a figure repeated in between would read as a staircase. */
	series_add(&process->open_file_history, process->now.time_s, run->survey.open_file_bytes);
	series_add(&process->socket_history, process->now.time_s, run->survey.socket_bytes);
	series_add(&process->side_effects.objects, process->now.time_s, run->survey.objects);
	g_strlcpy(process->side_effects.object_kind, run->survey.object_kind,
		  sizeof(process->side_effects.object_kind));
}

static void *descriptors_open(struct process *process, const struct settings *settings)
{
	(void)settings;
	if (process->plan.attention == ATTENTION_GLANCE)
		return NULL;

	struct periodic *periodic = g_new0(struct periodic, 1);

	if (process->plan.attention == ATTENTION_BACKGROUND)
		periodic_rest(periodic, FIRST_AGE_S);
	return periodic;
}

static void descriptors_read(void *state, struct process *process)
{
	struct periodic *periodic = state;
	bool is_urgent = !periodic->starts && process->plan.attention >= ATTENTION_CHOSEN;

	collect(periodic, process);
	if (periodic_is_due(periodic))
		start_survey(periodic, process, is_urgent ? JOB_NOW : JOB_PACED);
}

static bool descriptors_finish(void *state, struct process *process)
{
	struct periodic *periodic = state;
	bool is_wanted = !process_is_dead(process) && periodic->cpu_s < CHEAP_S &&
			 process->plan.attention == ATTENTION_PRINCIPAL;

	collect(periodic, process);
	if (periodic_needs_last_run(periodic, is_wanted))
		start_survey(periodic, process, JOB_NOW);
	return !periodic->running;
}

static void descriptors_close(void *state)
{
	periodic_clear(state);
	g_free(state);
}

const struct source source_descriptors = {
	.open = descriptors_open,
	.read = descriptors_read,
	.finish = descriptors_finish,
	.close = descriptors_close,
};
