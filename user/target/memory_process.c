/* A view of a running process. */
#include "target/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/residency.h"

/* Several times what an honest heap takes, so that only a forged or endless one is cut short. */
#define BASE_BUDGET_S 2.0
#define BUDGET_S_PER_GIB 8.0

struct live_memory {
	const struct target *target;
	const struct job *job;
	struct residency *residency;
	double deadline_cpu_s;
};

static ssize_t live_read(void *context, uint64_t address, void *buffer, size_t bytes)
{
	const struct live_memory *live = context;

	return target_read(live->target, address, buffer, bytes);
}

static int live_scan(void *context, uint64_t start, uint64_t end, bool swapped, view_visitor *visit,
		     void *visit_context)
{
	const struct live_memory *live = context;

	return swapped ? residency_scan_swapped(live->residency, start, end, visit, visit_context)
		       : residency_scan(live->residency, start, end, visit, visit_context);
}

static int live_check(void *context)
{
	const struct live_memory *live = context;

	if (live->job && job_cancelled(live->job))
		return -ECANCELED;
	if (clock_thread_cpu_s() > live->deadline_cpu_s)
		return -ETIME;
	return residency_check(live->residency);
}

static void live_close(void *context)
{
	struct live_memory *live = context;

	residency_close(live->residency);
	g_free(live);
}

static int read_budget(const struct target *target, double *budget_s)
{
	g_autofree char *statm = NULL;
	int err = target_read_proc(target, "statm", &statm);
	double resident_pages;
	char *rest;

	if (err)
		return err;
	strtod(statm, &rest);
	resident_pages = strtod(rest, NULL);
	*budget_s = BASE_BUDGET_S + BUDGET_S_PER_GIB * resident_pages * getpagesize() / (1 << 30);
	return 0;
}

int view_open(const struct target *target, const GArray *maps, const struct job *job,
	      struct view **view)
{
	static const struct memory memory = { live_read, live_scan, live_check, live_close };
	struct live_memory live = { .target = target, .job = job };
	double budget_s = 0;
	int err = read_budget(target, &budget_s);

	if (!err)
		err = residency_open(target, &live.residency);
	if (err)
		return err;
	live.deadline_cpu_s = clock_thread_cpu_s() + budget_s;
	*view = view_new(&memory, g_memdup2(&live, sizeof(live)), maps);
	return 0;
}
