#include "base/job.h"

#include <glib.h>
#include <stdatomic.h>

#include "base/clock.h"

/*
 * The share of a core that a queue's paced jobs may take. Scans and surveys of descriptors never
 * end, and together leave room under 2% for the loop itself.
 */
static const double PACED_DUTY = 0.012, DESCRIPTORS_DUTY = 0.002;

struct job {
	enum worker_queue worker;
	double cpu_s;
	int64_t queued_us;
	int64_t waited_us;
	void (*work)(void *data, const struct job *job);
	void *data;
	void (*destroy)(void *data);
	GQueue *queue; /* where it waits, or NULL; under the worker's lock */
	GList link;
	/* Sequentially consistent: `done` publishes the data, and neither is on a hot path. */
	atomic_bool done;
	atomic_bool cancelled;
};

static struct worker {
	GMutex lock;
	GCond wake;
	GThread *thread;
	GQueue queues[2]; /* by enum job_pace */
	int64_t rested_us;
} workers[QUEUE_COUNT];

static void job_clear(void *box)
{
	struct job *job = box;

	if (job->destroy)
		job->destroy(job->data);
}

static struct job *worker_take(struct worker *worker)
{
	GList *link;

	g_mutex_lock(&worker->lock);
	while (!(link = g_queue_pop_head_link(&worker->queues[JOB_NOW]))) {
		if (g_queue_is_empty(&worker->queues[JOB_PACED]))
			g_cond_wait(&worker->wake, &worker->lock);
		else if (g_get_monotonic_time() < worker->rested_us)
			g_cond_wait_until(&worker->wake, &worker->lock, worker->rested_us);
		else if ((link = g_queue_pop_head_link(&worker->queues[JOB_PACED])))
			break;
	}

	struct job *job = g_atomic_rc_box_acquire(link->data);

	job->queue = NULL;
	g_mutex_unlock(&worker->lock);
	return job;
}

static void *worker_run(void *context)
{
	struct worker *worker = context;

	for (;;) {
		struct job *job = worker_take(worker);
		int64_t start_us = g_get_monotonic_time();
		double start_cpu_s = clock_thread_cpu_s();
		double duty = job->worker == QUEUE_DESCRIPTORS ? DESCRIPTORS_DUTY : PACED_DUTY;

		job->waited_us = start_us - job->queued_us;
		job->work(job->data, job);
		job->cpu_s = clock_thread_cpu_s() - start_cpu_s;
		worker->rested_us =
			MAX(worker->rested_us, start_us) + (int64_t)(job->cpu_s / duty * 1e6);
		atomic_store(&job->done, true);
		/* The loop may be waiting for this job alone, so that it can end. */
		g_main_context_wakeup(NULL);
		g_atomic_rc_box_release_full(job, job_clear);
	}
	return NULL;
}

struct job *job_start(enum worker_queue queue, enum job_pace pace,
		      void (*work)(void *data, const struct job *job), void *data,
		      void (*destroy)(void *data))
{
	struct worker *worker = &workers[queue];
	struct job *job = g_atomic_rc_box_new0(struct job);

	job->worker = queue;
	job->queued_us = g_get_monotonic_time();
	job->work = work;
	job->data = data;
	job->destroy = destroy;
	job->queue = &worker->queues[pace];
	job->link.data = job;

	g_mutex_lock(&worker->lock);
	if (!worker->thread)
		worker->thread = g_thread_new("accountd-job", worker_run, worker);
	g_queue_push_tail_link(job->queue, &job->link);
	g_cond_signal(&worker->wake);
	g_mutex_unlock(&worker->lock);
	return job;
}

void *job_result(const struct job *job)
{
	return atomic_load(&job->done) ? job->data : NULL;
}

double job_cpu_s(const struct job *job)
{
	return job->cpu_s;
}

double job_waited_s(const struct job *job)
{
	return (double)job->waited_us / 1e6;
}

bool job_cancelled(const struct job *job)
{
	return atomic_load(&job->cancelled);
}

void job_close(struct job *job)
{
	if (!job)
		return;

	struct worker *worker = &workers[job->worker];

	atomic_store(&job->cancelled, true);
	g_mutex_lock(&worker->lock);
	if (job->queue)
		g_queue_unlink(job->queue, &job->link);
	g_mutex_unlock(&worker->lock);
	g_atomic_rc_box_release_full(job, job_clear);
}
