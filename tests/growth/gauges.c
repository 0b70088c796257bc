/*
 * gauges SHAPE leak|bounded: prints, for each minute, the heap's growth, the unreserved bytes and
 * their growth, as the collector would serve them. The shape takes an hour, which is as much as the
 * collector remembers, and then goes on as it ended for two more.
 */
#include <inttypes.h>
#include <stdio.h>

#include "growth/replay.h"

enum { LENGTH_S = 3600, INTERVAL_S = 5 };

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	struct replay replay = replay_begin(1);
	const struct process *process = replay.process;

	for (int time_s = 0; time_s <= 3 * LENGTH_S; time_s += INTERVAL_S) {
		replay_read(&replay, time_s,
			    shape_bytes(shape_named(argv[1]), !strcmp(argv[2], "leak"),
					(double)time_s / LENGTH_S, &replay.seed));
		if (time_s % 60 == 0)
			printf("%" PRId64 " %" PRId64 " %" PRId64 "\n",
			       figure_or_zero(process->now.growth_bytes_per_s),
			       process->now.unreserved_bytes,
			       figure_or_zero(process->unreserved_growth_bytes_per_s));
	}
	replay_end(&replay);
	return 0;
}
