#include <errno.h>

#include "base/diag.h"
#include "commands/cli.h"
#include "commands/watching.h"

/* As a shell reports a command that it cannot start. */
enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

static int launch_and_follow(struct collector *collector, char **argv)
{
	struct process *launched;
	int err = collector_launch(collector, argv, &launched);

	if (err)
		return err == -ENOENT	 ? STATUS_NOT_FOUND
		       : err == -ENOEXEC ? STATUS_CANNOT_RUN
					 : STATUS_UNMEASURED;
	collector_run(collector);
	err = collector_close_sinks(collector);

	int status = collector_wait(collector);

	return err && status == STATUS_OK ? STATUS_UNMEASURED : status;
}

static int run(int argc, char **argv)
{
	struct settings settings = watching_settings();
	const struct cli_group groups[] = {
		{ "Measuring", cli_pace_options, &settings },
		{ "Measuring", cli_pool_options, &settings },
		{ "Measuring", cli_shim_options, &settings },
		{ "Measuring", cli_probe_options, &settings },
		{ "Output", cli_report_options, &settings },
		{ "Output", cli_record_options, &settings },
		{ 0 },
	};
	int first = cli_parse(&command_run, groups, CLI_COMMAND, argc, argv);
	g_autoptr(GPtrArray) pools = settings.pools;

	if (first == argc)
		return cli_misuse(&command_run, "no command to run");

	struct collector *collector = watching_open(&settings, true);

	if (!collector)
		return STATUS_USAGE;

	int status = launch_and_follow(collector, argv + first);

	collector_close(collector);
	return status;
}

const struct command command_run = {
	.name = "run",
	.summary = "start a program under the shim, and follow its process tree",
	.usage = "run [OPTIONS] -- COMMAND...",
	.examples = "  accountd run -- sqlite3 big.db 'select count(*) from t'\n"
		    "  accountd run --html report.html --record run.db -- ./server\n"
		    "  accountd run --summary tree.json --quiet -- make -j8\n"
		    "  accountd run --pool used='redis-cli info memory | grep ^used_memory:' \\\n"
		    "      -- redis-server\n",
	.run = run,
};
