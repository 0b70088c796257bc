#include "base/diag.h"
#include "collector/cgroup_group.h"
#include "commands/cli.h"
#include "commands/watching.h"
#include "sources/cgroup/oom_tracer.h"

static const char *parse_cgroup(const char *text, void *field)
{
	char **wanted = field;

	if (*wanted)
		return "one cgroup; 'accountd top' and 'accountd serve' take several";
	*wanted = g_strstrip(g_strdup(text));
	return **wanted ? NULL : "a cgroup's path, a unit's name, a pod's uid or a container's id";
}

static const struct cli_option cgroup_options[] = {
	{ "cgroup", "PATH", "a cgroup's path, a unit's name, a pod's uid or a container's id",
	  parse_cgroup, 0, 0 },
	{ 0 },
};

static int watch(struct collector *collector, const char *wanted, const struct settings *settings)
{
	if (cgroup_group_add(collector, wanted, settings->duration_s > 0) != 0)
		return STATUS_UNMEASURED;

	const char *obstacle = oom_tracer_start();

	if (obstacle)
		diag_verbose("the OOM tracepoint is not used: %s", obstacle);
	collector_run(collector);
	return STATUS_OK;
}

static int run(int argc, char **argv)
{
	struct settings settings = watching_settings();
	g_autofree char *wanted = NULL;
	const struct cli_group groups[] = {
		{ "Measuring", cgroup_options, &wanted },
		{ "Measuring", cli_pace_options, &settings },
		{ "Output", cli_report_options, &settings },
		{ "Output", cli_record_options, &settings },
		{ 0 },
	};
	int first = cli_parse(&command_cgroup, groups, CLI_MIXED, argc, argv);

	if (first < argc)
		return cli_misuse(&command_cgroup, "unexpected '%s'", argv[first]);
	if (!wanted)
		return cli_misuse(&command_cgroup, "no cgroup to watch");

	struct collector *collector = watching_open(&settings, false);

	if (!collector)
		return STATUS_USAGE;

	int status = watch(collector, wanted, &settings);

	return collector_close(collector) != 0 ? STATUS_UNMEASURED : status;
}

const struct command command_cgroup = {
	.name = "--cgroup",
	.summary = "account for all that is charged to a service, a container or a pod",
	.usage = "--cgroup PATH [OPTIONS]",
	.examples = "  sudo accountd --cgroup postgresql@15-main.service\n"
		    "  sudo accountd --cgroup 3f4e8a1c92b7 --duration 1min --summary cgroup.json\n",
	.run = run,
};
