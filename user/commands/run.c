#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/diag.h"
#include "commands/cli.h"
#include "commands/watching.h"

/* As a shell reports a command that it cannot start. */
enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

/*
 * Lets go of the descriptors that the command inherited, or whoever is at the other end of a pipe
 * would not see the command close it. All of our own close at an exec, which tells them apart.
 */
static void release_inherited(bool keep_stdout)
{
	g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0)
		return;
	for (const char *name; folder && (name = g_dir_read_name(folder));) {
		int fd = (int)strtol(name, NULL, 10);

		if (fd != STDERR_FILENO && !(fd == STDOUT_FILENO && keep_stdout) &&
		    fcntl(fd, F_GETFD) == 0)
			dup3(null, fd, O_CLOEXEC);
	}
	close(null);
}

static int launch_and_follow(struct collector *collector, const struct settings *settings,
			     char **argv)
{
	struct process *launched;
	int err = collector_launch(collector, argv, &launched);

	if (err)
		return err == -ENOENT	 ? STATUS_NOT_FOUND
		       : err == -ENOEXEC ? STATUS_CANNOT_RUN
					 : STATUS_UNMEASURED;
	release_inherited(watching_writes_to_stdout(settings));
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
		{ "Measuring", cli_oom_options, &settings },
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

	int status = launch_and_follow(collector, &settings, argv + first);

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
