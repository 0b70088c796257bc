#include "collector/segment_search.h"

#include "base/clock.h"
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

static const struct periodic_kind attempt_job = { QUEUE_SEGMENTS, sizeof(struct attempt),
						  attempt_run, attempt_free };

static bool is_due(const struct segment_search *search, const struct process *process)
{
	bool changed = process->now.rss_shmem_bytes != search->shmem_bytes;
	double early_s = changed ? search->pause_s * (1 - 1 / (PAUSE_GROWTH * PAUSE_GROWTH)) : 0;

	return !search->periodic.running && clock_now_s() >= search->periodic.due_s - early_s;
}

struct segment *segment_search_poll(struct segment_search *search, const struct process *process)
{
	struct attempt *attempt = periodic_collect(&search->periodic);

	if (attempt && !(search->error = attempt->error))
		return g_steal_pointer(&attempt->segment);
	if (!is_due(search, process))
		return NULL;

	periodic_start(&search->periodic, &attempt_job, JOB_NOW,
		       &(struct attempt){ .target = target_ref(process->target) });
	search->shmem_bytes = process->now.rss_shmem_bytes;
	search->pause_s = CLAMP(search->pause_s * PAUSE_GROWTH, FIRST_PAUSE_S, MAX_PAUSE_S);
	periodic_rest(&search->periodic, search->pause_s);
	return NULL;
}

void segment_search_reset(struct segment_search *search)
{
	periodic_clear(&search->periodic);
	*search = (struct segment_search){ 0 };
}
