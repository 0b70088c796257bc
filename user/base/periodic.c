#include "base/periodic.h"

#include <glib.h>

#include "base/clock.h"

static const double YIELD_FACTOR = 8, MAX_YIELD_S = 60;

void periodic_start(struct periodic *periodic, const struct periodic_kind *kind, enum job_pace pace,
		    const void *data)
{
	job_close(periodic->running);
	periodic->running = job_start(kind->queue, pace, kind->work,
				      g_memdup2(data, kind->data_bytes), kind->destroy);
	periodic->pace = pace;
	periodic->starts++;
}

void *periodic_collect(struct periodic *periodic)
{
	void *result = periodic->running ? job_result(periodic->running) : NULL;

	if (!result)
		return NULL;
	job_close(periodic->collected);
	periodic->collected = g_steal_pointer(&periodic->running);
	periodic->cpu_s = job_cpu_s(periodic->collected);
	periodic->waited_s = job_waited_s(periodic->collected);
	return periodic->result = result;
}

void periodic_rest(struct periodic *periodic, double seconds)
{
	periodic->due_s = clock_now_s() + seconds;
}

bool periodic_is_due(const struct periodic *periodic)
{
	return !periodic->running && clock_now_s() >= periodic->due_s;
}

bool periodic_is_due_in_turn(const struct periodic *periodic, bool changed)
{
	double yield_s = changed ? 0 : MIN(YIELD_FACTOR * periodic->waited_s, MAX_YIELD_S);

	return !periodic->running && clock_now_s() >= periodic->due_s + yield_s;
}

bool periodic_is_hurrying(const struct periodic *periodic)
{
	return periodic->running && periodic->pace == JOB_NOW;
}

bool periodic_needs_last_run(struct periodic *periodic, bool wanted)
{
	if (periodic->finishing)
		return false;
	periodic->finishing = true;
	if (!wanted)
		g_clear_pointer(&periodic->running, job_close);
	return wanted;
}

void periodic_clear(struct periodic *periodic)
{
	job_close(periodic->running);
	job_close(periodic->collected);
	*periodic = (struct periodic){ 0 };
}
