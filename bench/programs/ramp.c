/*
 * ramp heap|mappings SECONDS: makes ever more calls, so that probes come up to their budget and
 * then pass it. It runs the ramp twice, and pauses in between for probes to be attached. It prints
 * the extra processor time of the second, as a share of the costliest four seconds.
 */
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench.h"

enum { TICK_US = 5000, TICKS_PER_S = 200, SPAN_S = 4, MAX_SECONDS = 600, BLOCK_BYTES = 2000 };

static void use_heap(void)
{
	free(malloc(BLOCK_BYTES));
}

static void use_mapping(void)
{
	munmap(mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	       BLOCK_BYTES);
}

struct second {
	double busy_ns, elapsed_ns;
};

static void ramp(void (*use)(void), double most_per_tick, size_t count, struct second *seconds)
{
	double owed = 0;

	for (size_t tick = 0; tick < count * TICKS_PER_S; tick++) {
		double start_ns = now_ns(CLOCK_MONOTONIC),
		       start_cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
		size_t calls = (size_t)(owed += most_per_tick * (double)tick /
						(double)(count * TICKS_PER_S));

		owed -= (double)calls;
		while (calls-- > 0)
			use();
		seconds[tick / TICKS_PER_S].busy_ns +=
			now_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
		usleep(TICK_US);
		seconds[tick / TICKS_PER_S].elapsed_ns += now_ns(CLOCK_MONOTONIC) - start_ns;
	}
}

int main(int argc, char **argv)
{
	static struct second bare[MAX_SECONDS], probed[MAX_SECONDS];
	size_t count = argc == 3 ? parse_count(argv[2]) : 0;

	if (count < SPAN_S || count > MAX_SECONDS)
		errx(2, "usage: ramp heap|mappings SECONDS");

	bool on_heap = strcmp(argv[1], "heap") == 0;
	void (*use)(void) = on_heap ? use_heap : use_mapping;
	double most_per_tick = on_heap ? 400 : 10, worst = 0;

	ramp(use, most_per_tick, count, bare);
	pause_at("ready");
	ramp(use, most_per_tick, count, probed);
	for (size_t first = 0; first + SPAN_S <= count; first++) {
		double extra_ns = 0, elapsed_ns = 0;

		for (size_t i = first; i < first + SPAN_S; i++) {
			extra_ns += probed[i].busy_ns - bare[i].busy_ns;
			elapsed_ns += probed[i].elapsed_ns;
		}
		if (extra_ns / elapsed_ns > worst)
			worst = extra_ns / elapsed_ns;
	}
	printf("{\"percent\": %f}\n", 100 * worst);
	pause_at("done");
	return 0;
}
