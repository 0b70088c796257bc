#include "base/clock.h"

#include <time.h>

static double start_monotonic_s, start_unix_s;

static double read_s(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

__attribute__((constructor)) static void clock_start(void)
{
	start_monotonic_s = read_s(CLOCK_MONOTONIC);
	start_unix_s = read_s(CLOCK_REALTIME);
}

double clock_now_s(void)
{
	return read_s(CLOCK_MONOTONIC) - start_monotonic_s;
}

double clock_from_monotonic_ns(uint64_t monotonic_ns)
{
	return (double)monotonic_ns / 1e9 - start_monotonic_s;
}

double clock_start_unix_s(void)
{
	return start_unix_s;
}

double clock_thread_cpu_s(void)
{
	return read_s(CLOCK_THREAD_CPUTIME_ID);
}
