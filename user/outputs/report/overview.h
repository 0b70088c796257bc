/* overview: what a report says of a recorded process. Free each string with g_free(). */
#ifndef ACCOUNTD_OUTPUTS_REPORT_OVERVIEW_H
#define ACCOUNTD_OUTPUTS_REPORT_OVERVIEW_H

#include "recording/recording.h"

/*
 * The recording's processes as a reader should meet them: those with a memory problem, then the
 * largest. A pid other than 0 puts that process first; if it is not there, this reports so and
 * returns NULL. Free the array with g_ptr_array_unref().
 */
GPtrArray *overview_rank(const struct recording *recording, pid_t pid);

/* The verdict's sentence; where there is no verdict, what the figures themselves say. */
char *overview_headline(const struct process *process);

/* Where the verdict names no problem, the last one that did, with its time; else NULL. */
char *overview_earlier(struct recording *recording, const struct process *process);

/* The peak of balance minus reserved, its trend and the headroom; NULL with no pool. */
char *overview_headroom(const struct process *process);

#endif
