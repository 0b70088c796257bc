/*
 * trapped SECONDS BATCHES: a tight loop of free and malloc that finds out for itself when it is
 * probed.
 *
 * It reads the clock after every few calls. A probe makes every batch slow, whereas an interrupt or
 * another task makes one slow, so many in a row are a probed stretch. It stops after SECONDS, or
 * after BATCHES probed ones if that is not 0.
 */
#include <math.h>

#include "bench.h"

enum {
	LIVE = 64, /* few, so that the caches are soon warm again after another task ran */
	BATCH_CALLS = 16,
	SLOW_BATCH_NS = 4000, /* several times an ordinary batch, and less than a probed one */
	PROBED_RUN = 16,
	MAX_KEPT = 1 << 20,
};

static void *blocks[LIVE];

static struct {
	float batch_ns[MAX_KEPT]; /* the probed batches, then those of the run in progress */
	size_t probed;
	size_t run;
	double run_ns;
	double run_start_cpu_ns;
	double probed_ns;
	double longest_ns;
	double longest_cpu_ns;
	long stretches;
} slow;

static void extend_run(double batch_ns)
{
	if (!slow.run)
		slow.run_start_cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
	slow.batch_ns[slow.probed + slow.run++] = (float)batch_ns;
	slow.run_ns += batch_ns;
}

static void end_run(void)
{
	if (slow.run >= PROBED_RUN) {
		double cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) - slow.run_start_cpu_ns;

		slow.probed += slow.run;
		slow.probed_ns += slow.run_ns;
		slow.longest_ns = fmax(slow.longest_ns, slow.run_ns);
		slow.longest_cpu_ns = fmax(slow.longest_cpu_ns, cpu_ns);
		slow.stretches++;
	}
	slow.run = 0;
	slow.run_ns = 0;
}

static int by_value(const void *left, const void *right)
{
	float a = *(const float *)left;
	float b = *(const float *)right;

	return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
	uint64_t seed = 1;
	size_t wanted;
	double limit_ns;
	double start_ns;
	double last_ns;

	if (argc != 3)
		errx(2, "usage: trapped SECONDS BATCHES");
	limit_ns = (double)parse_count(argv[1]) * 1e9;
	wanted = parse_count(argv[2]);
	if (!wanted || wanted > MAX_KEPT)
		wanted = MAX_KEPT;
	for (size_t i = 0; i < LIVE; i++)
		blocks[i] = malloc(small_size(next_random(&seed)));
	pause_at("ready");

	start_ns = last_ns = now_ns(CLOCK_MONOTONIC);
	while (last_ns - start_ns < limit_ns && slow.probed + slow.run < wanted) {
		double batch_ns;

		for (int i = 0; i < BATCH_CALLS / 2; i++) {
			uint64_t random = next_random(&seed);
			void **block = &blocks[pick(random, LIVE)];

			free(*block);
			*block = malloc(small_size(random));
		}
		batch_ns = now_ns(CLOCK_MONOTONIC) - last_ns;
		last_ns += batch_ns;
		if (batch_ns < SLOW_BATCH_NS)
			end_run();
		else
			extend_run(batch_ns);
	}
	end_run();

	qsort(slow.batch_ns, slow.probed, sizeof(*slow.batch_ns), by_value);
	printf("{\"call_ns\": %f, \"probed_calls\": %zu, \"probed_percent\": %f, "
	       "\"longest_ms\": %f, \"longest_cpu_ms\": %f, \"stretches\": %ld}\n",
	       slow.probed ? slow.batch_ns[slow.probed / 2] / BATCH_CALLS : 0,
	       slow.probed * BATCH_CALLS, slow.probed_ns / (last_ns - start_ns) * 100,
	       slow.longest_ns / 1e6, slow.longest_cpu_ns / 1e6, slow.stretches);
	pause_at("done");
	return 0;
}
