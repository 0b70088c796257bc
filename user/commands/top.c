#include "outputs/top/top.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/diag.h"
#include "commands/host_options.h"
#include "commands/watching.h"
#include "outputs/files.h"

#define ONCE_INTERVAL_S 0.1
#define ONCE_PATIENCE_S 3.0 /* for a heap figure of a chosen process, which may never come */
#define ONCE_LIMIT_S 20.0

struct top_options {
	struct top_view view;
	bool once;
};

static int index_of(const char *const *names, const char *text)
{
	for (int i = 0; names[i]; i++) {
		if (g_ascii_strcasecmp(names[i], text) == 0)
			return i;
	}
	return -1;
}

static const char *parse_sort(const char *text, void *field)
{
	int column = index_of(top_column_names, text);

	if (column < 0)
		return "rss, pss, charged, limit, balance, gap, reserved, growth, verdict, source, "
		       "pid, name, "
		       "cgroup or title";
	*(enum top_column *)field = column;
	return NULL;
}

static const char *parse_group(const char *text, void *field)
{
	int grouping = index_of(top_grouping_names, text);

	if (grouping < 0)
		return "cgroup, container, tree or none";
	*(enum top_grouping *)field = grouping;
	return NULL;
}

#define FIELD(member) offsetof(struct top_options, member)

static const struct cli_option top_options[] = {
	{ "once", NULL, "print one table: now, or after --duration", cli_flag, FIELD(once), 0 },
	{ "sort", "COLUMN",
	  "rss (default), pss, charged, limit, balance, gap, reserved, growth, verdict, source, "
	  "pid, name, cgroup "
	  "or title",
	  parse_sort, FIELD(view.sort), 0 },
	{ "reverse", NULL, "sort the other way", cli_flag, FIELD(view.reverse), 0 },
	{ "group", "BY", "cgroup, container or tree", parse_group, FIELD(view.grouping), 0 },
	{ "filter", "TEXT",
	  "show those with it in their name, title, cgroup or verdict, or that pid", cli_string,
	  FIELD(view.filter), 0 },
	{ "measured", NULL, "leave out the processes with RSS alone", cli_flag,
	  FIELD(view.measured_only), 0 },
	{ "bytes", NULL, "show sizes as exact numbers of bytes", cli_flag, FIELD(view.exact), 0 },
	{ 0 },
};

/* Stops the collector once the processes that were there at the start have their figures. */
struct settler {
	struct sink sink;
	struct collector *collector;
	double first_tick_s;
	unsigned ticks;
};

static bool awaits_heap(const struct process *process)
{
	return process->plan.ledger == SOURCE_HEAP && !process->heaps->len;
}

static void settle(struct sink *sink, const GPtrArray *processes)
{
	struct settler *settler = (struct settler *)sink;

	if (!settler->ticks++)
		settler->first_tick_s = clock_now_s();

	double waited_s = clock_now_s() - settler->first_tick_s;
	/* Roles are given at the first reading. */
	bool pending = settler->ticks < 2 || !collector_has_read_sharing(settler->collector);

	for (guint i = 0; i < processes->len; i++) {
		const struct process *process = processes->pdata[i];

		if (process->first_seen_s <= settler->first_tick_s)
			pending |= process->searching ||
				   (awaits_heap(process) && waited_s < ONCE_PATIENCE_S);
	}
	if (pending && waited_s > ONCE_LIMIT_S)
		diag_warning("some processes were not searched for a shim in time");
	if (!pending || waited_s > ONCE_LIMIT_S)
		collector_stop(settler->collector);
}

static int settler_close(struct sink *sink)
{
	g_free(sink);
	return 0;
}

static void stop_when_settled(struct collector *collector)
{
	struct settler *settler = g_new(struct settler, 1);

	*settler = (struct settler){ .sink = { .tick = settle, .close = settler_close },
				     .collector = collector };
	collector_add_sink(collector, &settler->sink);
}

enum top_output { OUTPUT_SCREEN, OUTPUT_TABLE, OUTPUT_NONE };

static enum top_output choose_output(const struct settings *settings, bool once)
{
	if (settings->quiet || watching_writes_to_stdout(settings))
		return OUTPUT_NONE;
	return !once && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) ? OUTPUT_SCREEN
								      : OUTPUT_TABLE;
}

static int watch(struct collector *collector, const struct host_choice *choice,
		 const struct top_options *options, enum top_output output)
{
	struct host *host = host_open(collector, choice);

	if (!host)
		return STATUS_UNMEASURED;
	if (output != OUTPUT_NONE) {
		struct sink *sink = output == OUTPUT_SCREEN
					    ? top_screen_open(collector, host, &options->view)
					    : top_print_open(&options->view);

		if (!sink)
			return STATUS_UNMEASURED;
		collector_add_sink(collector, sink);
	}
	if (options->once)
		stop_when_settled(collector);
	collector_run(collector);
	if (output != OUTPUT_SCREEN && host_limitation(host))
		diag_warning("%s", host_limitation(host));
	return STATUS_OK;
}

static int run(int argc, char **argv)
{
	struct settings settings = SETTINGS_DEFAULT;
	struct host_choice choice = { 0 };
	struct top_options options = { .view.sort = TOP_RSS };
	const struct cli_group groups[] = {
		{ "Options", top_options, &options },
		{ "Options", cli_pace_options, &settings },
		{ HOST_OPTIONS_TITLE, host_options, &choice },
		{ "Probes", cli_probe_options, &settings },
		{ "Output", cli_report_options, &settings },
		{ "Output", cli_record_options, &settings },
		{ 0 },
	};

	settings.interval_s = 0;

	int operand = cli_parse(&command_top, groups, CLI_MIXED, argc, argv);

	if (operand < argc)
		return cli_misuse(&command_top, "unexpected argument '%s'", argv[operand]);

	enum top_output output = choose_output(&settings, options.once);
	bool keeps_history = settings.record_path || settings.html_path || settings.svg_path ||
			     settings.jsonl_path;

	/* With no screen to quit from and no history to keep, there is nothing to wait for. */
	options.once = settings.duration_s == 0 &&
		       (options.once || (output != OUTPUT_SCREEN && !keeps_history));
	if (settings.interval_s == 0)
		settings.interval_s = options.once ? ONCE_INTERVAL_S : HOST_INTERVAL_S;
	settings.quiet = true;
	options.view.whole_stacks = settings.whole_stacks;

	struct collector *collector = files_open_collector(&settings);
	int status = collector ? watch(collector, &choice, &options, output) : STATUS_UNMEASURED;

	if (collector && collector_close(collector))
		status = STATUS_UNMEASURED;
	host_options_clear(&choice);
	return status;
}

static const struct cli_rewording rewordings[] = {
	{ "interval", "time between readings (1s)" },
	{ "quiet", "show no screen and no table" },
	{ 0 },
};

const struct command command_top = {
	.name = "top",
	.summary = "show every process on the host, live",
	.usage = "top [OPTIONS]",
	.examples = "  accountd top --match '^redis'\n"
		    "  accountd top --once --duration 30s --sort growth --measured\n"
		    "  accountd top --record host.db --duration 1h --quiet\n",
	.rewordings = rewordings,
	.run = run,
};
