#include "collector/segment_search.h"

#include "base/clock.h"
#include "base/job.h"
#include "shm/segment.h"

static const double FIRST_PAUSE_S = 0.05;
static const double MAX_PAUSE_S = 300;
static const double PAUSE_GROWTH = 4;

struct attempt {
	struct target *target;
	struct segment *segment;
	int error;
};

static void attempt_run(void *data, const struct job *job)
{
	struct attempt *attempt = data;

	(void)job;
	attempt->error = segment_find(attempt->target, &attempt->segment);
}

static void attempt_free(void *data)
{
	struct attempt *attempt = data;

	segment_unref(attempt->segment);
	target_unref(attempt->target);
	g_free(attempt);
}

static bool is_due(const struct segment_search *search, const struct process *process)
{
	double waited_s = clock_now_s() - search->started_s;
	bool changed = process->now.rss_shmem_bytes != search->shmem_bytes;

	return !search->completed || waited_s >= search->pause_s ||
	       (changed && waited_s >= search->pause_s / (PAUSE_GROWTH * PAUSE_GROWTH));
}

struct segment *segment_search_poll(struct segment_search *search, const struct process *process)
{
	struct attempt *attempt = search->job ? job_result(search->job) : NULL;

	if (attempt) {
		struct segment *segment =
			attempt->error ? NULL : g_steal_pointer(&attempt->segment);

		search->error = attempt->error;
		search->completed = true;
		g_clear_pointer(&search->job, job_close);
		if (segment)
			return segment;
	}
	if (search->job || !is_due(search, process))
		return NULL;

	attempt = g_new0(struct attempt, 1);
	attempt->target = target_ref(process->target);
	search->job = job_start(QUEUE_SEGMENTS, JOB_NOW, attempt_run, attempt, attempt_free);
	search->started_s = clock_now_s();
	search->shmem_bytes = process->now.rss_shmem_bytes;
	search->pause_s = CLAMP(search->pause_s * PAUSE_GROWTH, FIRST_PAUSE_S, MAX_PAUSE_S);
	return NULL;
}

void segment_search_reset(struct segment_search *search)
{
	job_close(search->job);
	*search = (struct segment_search){ 0 };
}
