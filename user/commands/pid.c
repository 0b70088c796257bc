#include "base/diag.h"
#include "commands/cli.h"
#include "commands/watching.h"

/* Also takes what pgrep and pidof print: several, between spaces, line ends or commas. */
static const char *parse_pids(const char *text, void *field)
{
	g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);
	GArray *pids = field;
	guint before = pids->len;

	for (char **word = words; *word; word++) {
		pid_t pid;

		if (!**word)
			continue;
		if (cli_pid(*word, &pid))
			return "a process id";
		g_array_append_val(pids, pid);
	}
	return pids->len > before ? NULL : "a process id";
}

static const struct cli_option pid_options[] = {
	{ "pid", "PID", "a process to watch; repeatable", parse_pids, 0, 'p' },
	{ 0 },
};

static int watch_all(struct collector *collector, const GArray *pids)
{
	for (guint i = 0; i < pids->len; i++) {
		if (collector_watch(collector, g_array_index(pids, pid_t, i), ROLE_NAMED) != 0)
			return STATUS_UNMEASURED;
	}
	collector_run(collector);
	return STATUS_OK;
}

static int run(int argc, char **argv)
{
	struct settings settings = watching_settings();
	g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
	const struct cli_group groups[] = {
		{ "Measuring", pid_options, pids },
		{ "Measuring", cli_pace_options, &settings },
		{ "Measuring", cli_pool_options, &settings },
		{ "Measuring", cli_probe_options, &settings },
		{ "Output", cli_report_options, &settings },
		{ "Output", cli_record_options, &settings },
		{ 0 },
	};
	int first = cli_parse(&command_pid, groups, CLI_MIXED, argc, argv);
	g_autoptr(GPtrArray) pools = settings.pools;

	if (first < argc)
		return cli_misuse(&command_pid, "unexpected '%s'; give each process its own --pid",
				  argv[first]);
	if (!pids->len)
		return cli_misuse(&command_pid, "no process to watch");

	struct collector *collector = watching_open(&settings, false);

	if (!collector)
		return STATUS_USAGE;

	int status = watch_all(collector, pids);

	return collector_close(collector) != 0 ? STATUS_UNMEASURED : status;
}

const struct command command_pid = {
	.name = "--pid",
	.summary = "account for a running process, with or without the shim",
	.usage = "--pid PID [OPTIONS]",
	.examples = "  sudo accountd --pid 1234\n"
		    "  sudo accountd --pid 1234 --duration 1min --html report.html\n"
		    "  sudo accountd --pid \"$(pidof nginx)\" --interval 1s --jsonl - | jq "
		    ".rss_bytes\n",
	.run = run,
};
