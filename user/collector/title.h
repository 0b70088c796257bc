/*
 * title: a process's command line. Reading it waits for the target's mmap lock, so it takes a job.
 *
 * The sharing reader keeps every title current, but a compiler in a build ends before its next run.
 * So a watch also asks for the title once, as soon as a shim starts in its process.
 */
#ifndef ACCOUNTD_COLLECTOR_TITLE_H
#define ACCOUNTD_COLLECTOR_TITLE_H

#include "base/periodic.h"
#include "model/process.h"

/* For a job's thread. NULL if there is none; free it with g_free(). */
char *title_read(const struct target *target);

/* For the loop's thread. A title that has arrived is given to a process that has none yet. */
void title_ask(struct periodic *reader, const struct process *process);
void title_collect(struct periodic *reader, struct process *process);

#endif
