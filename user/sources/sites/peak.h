/*
 * peak: reconstructs the profile of a peak that came and went between two profiles. For a job.
 *
 * The shim keeps the process's highest balance, and for each stack its own highest and when that
 * was. The peak is taken to be when the stack that has fallen furthest was at its highest. Blocks
 * that are older than that and still live were certainly part of it. The rest of the peak goes to
 * the stacks whose own peaks were nearest in time, each up to its own.
 *
 * Say the peak was 320 MiB, and cache() now holds 20 MiB and load() none, after highs of 20 and
 * 300. Then load() gets 300 with no error, since the other stacks cannot have held more than 20.
 * Had parse() once held 50, load() would still get 300, but with an error of 50.
 */
#ifndef ACCOUNTD_SOURCES_SITES_PEAK_H
#define ACCOUNTD_SOURCES_SITES_PEAK_H

#include "shm/profile.h"

/* When the peak was, which is known to be later than after_s; NAN if no stack has fallen. */
double peak_find_time(const struct segment *segment, double after_s);

/* Turns a profile whose recent_bytes are since time_s into that of the peak at that time. */
void peak_reconstruct(struct profile *profile, double time_s, int64_t peak_bytes);

#endif
