#include <errno.h>
#include <string.h>

#include "base/diag.h"
#include "collector/marks.h"
#include "commands/cli.h"

static int run(int argc, char **argv)
{
	int first = cli_parse(&command_mark, NULL, CLI_MIXED, argc, argv);
	pid_t pid;

	if (first == argc || argc - first > 2)
		return cli_misuse(&command_mark, "give a process id, and at most one label");
	if (cli_pid(argv[first], &pid))
		return cli_misuse(&command_mark, "'%s' is not a process id", argv[first]);

	const char *label = first + 1 < argc ? argv[first + 1] : "";

	if (strlen(label) > MARKS_LABEL_BYTES)
		return cli_misuse(&command_mark, "a label has at most %d bytes", MARKS_LABEL_BYTES);

	int err = marks_send(pid, label);

	if (err == -ESRCH) {
		diag_error("no collector watches process %d", pid);
		diag_hint("start one with run, gate or --pid, in this network namespace");
	} else if (err) {
		diag_error("the collector of process %d did not take the mark: %s", pid,
			   strerror(-err));
	}
	return err ? STATUS_UNMEASURED : STATUS_OK;
}

const struct command command_mark = {
	.name = "mark",
	.summary = "tell the collector of a process that one iteration ended",
	.usage = "mark PID [LABEL]",
	.examples = "  accountd mark 1234 'cache warmed'\n"
		    "  for i in $(seq 50); do ./one-request; accountd mark \"$server\"; done\n",
	.run = run,
};
