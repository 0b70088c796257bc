/* clock: the collector's time line, in seconds since it started. Safe from any thread. */
#ifndef ACCOUNTD_CLOCK_H
#define ACCOUNTD_CLOCK_H

#include <stdint.h>

double clock_now_s(void);

/* Places a CLOCK_MONOTONIC time, such as a shim's, on the time line. */
double clock_from_monotonic_ns(uint64_t monotonic_ns);

/* The Unix time at which the time line is zero. */
double clock_start_unix_s(void);

/* The processor time that the calling thread has used. */
double clock_thread_cpu_s(void);

#endif
