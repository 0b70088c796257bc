#include "commands/cli.h"
#include "commands/gate_options.h"

static int run(int argc, char **argv)
{
	struct gate_options options = { 0 };
	int status = gate_options_parse(&options, argc, argv);

	if (status == STATUS_OK)
		status = gate_execute(&options);
	gate_options_clear(&options);
	return status;
}

static const struct cli_rewording rewordings[] = {
	{ "interval", "time between readings (20ms)" },
	{ "duration", "stop the command after this long" },
	{ "sample", "mean bytes between stacks: 1 is every allocation, 0 none (1; 16K with only "
		    "--max-rss or --fail-on)" },
	{ "audit", "check the shim's counts with uprobes: auto, off (default), or always for "
		   "windows back to back" },
	{ "quiet", "show no report if every check passes" },
	{ 0 },
};

const struct command command_gate = {
	.name = "gate",
	.summary = "run a program, and fail if it leaks or holds too much",
	.usage = "gate CHECKS [OPTIONS] -- COMMAND...",
	.examples = "  accountd gate --scale 1000,2000 -- ./parser --repeat {n}\n"
		    "  accountd gate --max-growth 1K/s --warmup 2s --duration 30s -- ./worker\n"
		    "  accountd gate --baseline memory.json --junit gate.xml -- ./unit-tests\n"
		    "  accountd gate --max-growth 4K/iter --ready 'redis-cli ping' \\\n"
		    "      --load 'redis-benchmark -q -t set -n 10000' -- redis-server\n",
	.rewordings = rewordings,
	.run = run,
};
