#include "base/diag.h"
#include "collector/descendants.h"
#include "collector/shim_path.h"
#include "commands/cli.h"
#include "commands/watching.h"
#include "inject/injection.h"
#include "target/proc_stat.h"

/* More pids than this are shown as one group, as they would not fit one screen. */
enum { MAX_SEPARATE_PIDS = 3 };

struct pid_args {
	GArray *pids;
	bool tree;
	bool inject;
};

/* Also takes what pgrep and pidof print: several, between spaces, line ends or commas. */
static const char *parse_pids(const char *text, void *field)
{
	g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);
	GArray *pids = *(GArray **)field;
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
	{ "pid", "PID", "a process to watch, or a list as pidof prints it; repeatable", parse_pids,
	  offsetof(struct pid_args, pids), 'p' },
	{ "tree", NULL, "take it and all its descendants, later ones too, as one thing", cli_flag,
	  offsetof(struct pid_args, tree), 0 },
	{ 0 },
};

static const struct cli_option inject_options[] = {
	{ "inject", NULL,
	  "load the shim into it, for the call sites of what it allocates from now on. This writes "
	  "to the process: see accountd(1)",
	  cli_flag, offsetof(struct pid_args, inject), 0 },
	{ 0 },
};

/* The first of the pids that lies below no other. */
static pid_t first_root(const GArray *pids)
{
	guint i = 0;

	while (i + 1 < pids->len && descendants_include(pids, g_array_index(pids, pid_t, i)))
		i++;
	return g_array_index(pids, pid_t, i);
}

static void add_group(struct collector *collector, const struct pid_args *args)
{
	struct proc_stat stat = { 0 };
	pid_t root = first_root(args->pids);

	proc_stat_read(root, &stat);

	g_autofree char *name =
		g_strdup_printf("%s (pid %d%s)", stat.comm, root,
				args->pids->len > 1 ? " and the others listed" : "");

	collector_add_group(collector, group_new(GROUP_TREE, name),
			    args->tree ? descendants_follow(collector) : NULL);
}

/* Descendants that are forked later inherit the hooks. */
static bool inject_all(struct injection *injection, const struct pid_args *args)
{
	g_autoptr(GArray) descendants = args->tree ? descendants_list(args->pids) : NULL;

	for (guint i = 0; i < args->pids->len; i++) {
		if (!injection_add(injection, g_array_index(args->pids, pid_t, i)))
			return false;
	}
	if (descendants)
		injection_add_descendants(injection, descendants);
	return true;
}

static int watch_all(struct collector *collector, const struct pid_args *args,
		     struct injection *injection)
{
	const GArray *pids = args->pids;

	for (guint i = 0; i < pids->len; i++) {
		if (collector_watch(collector, g_array_index(pids, pid_t, i), ROLE_NAMED) != 0)
			return STATUS_UNMEASURED;
	}
	if (injection && !inject_all(injection, args))
		return STATUS_UNMEASURED;
	if (args->tree || pids->len > MAX_SEPARATE_PIDS)
		add_group(collector, args);
	if (!args->tree)
		collector_note_unwatched_children(collector);
	collector_run(collector);
	return STATUS_OK;
}

static int run(int argc, char **argv)
{
	struct settings settings = watching_settings();
	g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
	struct pid_args args = { .pids = pids };
	const struct cli_group groups[] = {
		{ "Measuring", pid_options, &args },
		{ "Measuring", cli_pace_options, &settings },
		{ "Measuring", cli_pool_options, &settings },
		{ "Measuring", cli_probe_options, &settings },
		{ "Measuring", cli_oom_options, &settings },
		{ "Injecting", inject_options, &args },
		{ "Injecting", cli_shim_options, &settings },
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
	if (!args.inject &&
	    (settings.mode || figure_known(settings.sample_bytes) ||
	     figure_known(settings.min_size_bytes) || figure_known(settings.giant_bytes)))
		return cli_misuse(&command_pid,
				  "--mode, --sample, --min-size and --giant need --inject");

	g_autofree char *shim_path = args.inject ? shim_path_find() : NULL;
	struct injection *injection = shim_path ? injection_open(shim_path, &settings) : NULL;

	if (args.inject && !injection)
		return STATUS_UNMEASURED;

	struct collector *collector = watching_open(&settings, false);
	int status = collector ? watch_all(collector, &args, injection) : STATUS_USAGE;

	if (collector && collector_close(collector) != 0)
		status = STATUS_UNMEASURED;
	injection_close(injection);
	return status;
}

const struct command command_pid = {
	.name = "--pid",
	.summary = "account for a running process, with or without the shim",
	.usage = "--pid PID [OPTIONS]",
	.examples = "  sudo accountd --pid 1234\n"
		    "  sudo accountd --pid 1234 --tree\n"
		    "  sudo accountd --pid 1234 --inject --duration 30s\n"
		    "  sudo accountd --pid 1234 --duration 1min --html report.html\n"
		    "  sudo accountd --pid \"$(pidof nginx)\" --interval 1s --jsonl - | jq "
		    ".rss_bytes\n",
	.run = run,
};
