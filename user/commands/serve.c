#include "base/diag.h"
#include "commands/host_options.h"
#include "outputs/files.h"
#include "outputs/metrics/listener.h"
#include "outputs/metrics/server.h"
#include "outputs/post_mortem.h"

#define DEFAULT_LISTEN "127.0.0.1:9476"
#define DEFAULT_MAX_PROCESSES 2000

struct serve_options {
	union listener_address address;
	int64_t max_processes;
	const char *post_mortem_folder;
	bool sites;
};

static const char *parse_listen(const char *text, void *field)
{
	return listener_parse(text, field) ? NULL
					   : "an IP address and port such as " DEFAULT_LISTEN;
}

static const struct cli_option serve_options[] = {
	{ "listen", "ADDR:PORT", "where to answer (default " DEFAULT_LISTEN ")", parse_listen,
	  offsetof(struct serve_options, address), 0 },
	{ "max-processes", "N",
	  "give series to at most N (default " G_STRINGIFY(DEFAULT_MAX_PROCESSES) ")", cli_count,
	  offsetof(struct serve_options, max_processes), 0 },
	{ "sites", NULL, "give series to the largest call sites of chosen processes", cli_flag,
	  offsetof(struct serve_options, sites), 0 },
	{ "post-mortem", "DIR",
	  "where to record the last minutes of a chosen process that is OOM-killed "
	  "($STATE_DIRECTORY, or ~/.local/state/accountd)",
	  cli_string, offsetof(struct serve_options, post_mortem_folder), 0 },
	{ 0 },
};

/* systemd names a service's own folder. */
static char *post_mortem_folder(const struct serve_options *options)
{
	const char *named = options->post_mortem_folder ? options->post_mortem_folder
							: g_getenv("STATE_DIRECTORY");

	return named ? g_strdup(named) : g_build_filename(g_get_user_state_dir(), "accountd", NULL);
}

static int serve(struct collector *collector, const struct host_choice *choice,
		 struct serve_options *options, double interval_s)
{
	struct host *host = host_open(collector, choice);
	int listener = host ? listener_open(&options->address) : -1;

	if (listener < 0)
		return STATUS_UNMEASURED;

	g_autofree char *name = listener_name(&options->address);
	g_autofree char *folder = post_mortem_folder(options);

	diag_start_queueing();
	diag_print("accountd: ", "serving http://%s/metrics", name);
	if (host_limitation(host))
		diag_warning("%s", host_limitation(host));
	collector_add_sink(collector,
			   server_sink_open(listener, collector, host, options->max_processes));
	collector_add_sink(collector, post_mortem_sink_open(folder, interval_s));
	collector_run(collector);
	return STATUS_OK;
}

static int run(int argc, char **argv)
{
	struct settings settings = SETTINGS_DEFAULT;
	struct host_choice choice = { 0 };
	struct serve_options options = { .max_processes = DEFAULT_MAX_PROCESSES };
	const struct cli_group groups[] = {
		{ "Options", serve_options, &options },
		{ "Options", cli_pace_options, &settings },
		{ HOST_OPTIONS_TITLE, host_options, &choice },
		{ "Probes", cli_probe_options, &settings },
		{ "Probes", cli_oom_options, &settings },
		{ 0 },
	};

	settings.interval_s = HOST_INTERVAL_S;
	settings.quiet = true;
	settings.no_cmdline = true; /* one can hold a secret, so no metric has it */
	listener_parse(DEFAULT_LISTEN, &options.address);

	int operand = cli_parse(&command_serve, groups, CLI_MIXED, argc, argv);

	if (operand < argc)
		return cli_misuse(&command_serve, "unexpected argument '%s'", argv[operand]);
	if (!options.sites)
		settings.sites_at_kill = true; /* naming call sites costs time and memory */

	struct collector *collector = files_open_collector(&settings);
	int status = collector ? serve(collector, &choice, &options, settings.interval_s)
			       : STATUS_UNMEASURED;

	if (collector && collector_close(collector))
		status = STATUS_UNMEASURED;
	host_options_clear(&choice);
	return status;
}

static const struct cli_rewording rewordings[] = {
	{ "interval", "time between readings (1s)" },
	{ "duration", "stop serving after this long" },
	{ 0 },
};

const struct command command_serve = {
	.name = "serve",
	.summary = "serve Prometheus metrics for every process on the host",
	.usage = "serve [OPTIONS]",
	.examples = "  accountd serve\n"
		    "  accountd serve --listen 10.0.0.5:9476 --cgroup redis-server.service\n",
	.rewordings = rewordings,
	.run = run,
};
