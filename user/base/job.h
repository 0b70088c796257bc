/*
 * job: slow work, done off the loop's thread so that it never delays a reading.
 *
 * Each queue has one thread, which runs its jobs in order. A job's work may use only its own data
 * and things documented as safe from any thread (a target, a segment), never a struct process.
 */
#ifndef ACCOUNTD_JOB_H
#define ACCOUNTD_JOB_H

#include <stdbool.h>

enum worker_queue {
	QUEUE_SCAN,	   /* walks of a target's memory: the census and the heap reader */
	QUEUE_SYMBOLS,	   /* call sites */
	QUEUE_DISCOVERY,   /* allocators in mapped files */
	QUEUE_SEGMENTS,	   /* the search for a shim's segment */
	QUEUE_DESCRIPTORS, /* open files and sockets */
	QUEUE_SHARING,	   /* PSS and titles, which can wait long for a target's mmap lock */
	QUEUE_TITLES,	   /* the first titles of processes, which may not live for long */
	QUEUE_COUNT,
};

enum job_pace {
	JOB_NOW,   /* as soon as the queue is free, ahead of paced jobs */
	JOB_PACED, /* after the queue has rested enough to stay under 2% of a core */
};

struct job;

struct job *job_start(enum worker_queue queue, enum job_pace pace,
		      void (*work)(void *data, const struct job *job), void *data,
		      void (*destroy)(void *data));

/* The job's data once its work has returned, else NULL. It lives until job_close(). */
void *job_result(const struct job *job);

/* The processor time that its work took, once there is a result. */
double job_cpu_s(const struct job *job);

/* How long it was queued, likewise. */
double job_waited_s(const struct job *job);

/* Long work polls this and gives up. */
bool job_cancelled(const struct job *job);

/* Cancels without waiting. The data is destroyed once the work has stopped. NULL is fine. */
void job_close(struct job *job);

#endif
