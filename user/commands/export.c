#include "outputs/export/export.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/outfile.h"
#include "commands/cli.h"
#include "outputs/report/overview.h"
#include "outputs/sites/formats.h"
#include "recording/claim.h"
#include "recording/recording.h"

enum format { FORMAT_NONE, FORMAT_TRACE, FORMAT_CSV, FORMAT_PPROF, FORMAT_FOLDED };

struct export_args {
	enum format format;
	const char *path;
	pid_t pid;
	struct snapshot_choice snapshot;
	const struct csv_list *list;
};

static const char *parse_format(const char *text, void *field)
{
	static const char *const names[] = { [FORMAT_TRACE] = "trace",
					     [FORMAT_CSV] = "csv",
					     [FORMAT_PPROF] = "pprof",
					     [FORMAT_FOLDED] = "folded" };

	for (enum format format = FORMAT_TRACE; format <= FORMAT_FOLDED; format++) {
		if (g_ascii_strcasecmp(text, names[format]) == 0) {
			*(enum format *)field = format;
			return NULL;
		}
	}
	return "trace, csv, pprof or folded";
}

static const char *parse_list(const char *text, void *field)
{
	const struct csv_list **list = field;

	*list = csv_list_named(text);
	return *list ? NULL : "findings, descriptors, regions, files, sites or peak_sites";
}

static const struct cli_option options[] = {
	{ "format", "NAME", "readings as trace or csv; call sites as pprof or folded", parse_format,
	  offsetof(struct export_args, format), 'f' },
	{ "list", "NAME", "with csv: findings, descriptors, regions, files, sites or peak_sites",
	  parse_list, offsetof(struct export_args, list), 0 },
	{ "output", "FILE", "where to write (default: stdout)", cli_string,
	  offsetof(struct export_args, path), 'o' },
	{ "pid", "PID", "this process alone", cli_pid, offsetof(struct export_args, pid), 0 },
	{ "at", "WHEN", "which call sites: first, end (default), peak, or a time such as 90s",
	  cli_snapshot, offsetof(struct export_args, snapshot), 0 },
	{ 0 },
};

/* A profile describes one process: the chosen one, or the first by interest that has sites. */
static int export_sites(FILE *out, struct recording *recording, const GPtrArray *ranked,
			const struct export_args *request)
{
	const struct process *process = NULL;
	struct sites *sites = NULL;
	int err = 0;

	for (guint i = 0; !err && !sites && i < (request->pid ? 1 : ranked->len); i++) {
		process = ranked->pdata[i];
		err = recording_load_sites(recording, process, request->snapshot, &sites);
	}
	if (!err && !sites) {
		diag_error("%s holds no call sites%s", recording->name,
			   request->pid ? " of that process" : "");
		diag_hint("they need probes or the shim, and a --sample above 0");
		err = -ENODATA;
	}
	if (err)
		return err;
	if (!request->pid && ranked->len > 1)
		diag_warning(
			"these are the sites of %s (pid %d) alone; --pid picks another process",
			process->comm, process->pid);
	if (sites->since_attach)
		diag_warning("the sites have only the blocks allocated since attach");
	else if (sites->mappings_since_attach && sites_have_mappings(sites))
		diag_warning("%s", SITES_MAPPINGS_SINCE_ATTACH);
	if (!sites->sample_bytes && sites_have_mappings(sites))
		diag_warning("%s", SITES_NO_HEAP);
	if (sites->lost_samples)
		diag_warning("the sites lack %lld samples", (long long)sites->lost_samples);
	if (request->format == FORMAT_FOLDED)
		sites_write_folded(out, sites);
	else
		err = sites_write_pprof(out, sites, recording->header.start_unix_s);
	if (err)
		diag_error("cannot compress the profile: %s", strerror(-err));
	sites_unref(sites);
	return err;
}

static int export(FILE *out, const char *path, const struct export_args *request)
{
	struct recording *recording = recording_open(path);
	g_autoptr(GPtrArray) ranked = recording ? overview_rank(recording, request->pid) : NULL;

	if (!ranked) {
		recording_close(recording);
		return STATUS_USAGE;
	}

	g_autofree char *caveat = recording_caveat(recording);
	const struct process *only = request->pid ? ranked->pdata[0] : NULL;
	int err;

	if (caveat)
		diag_warning("%s", caveat);
	if (request->format == FORMAT_TRACE)
		err = export_trace(out, recording, only);
	else if (request->list)
		err = export_csv_list(out, recording, only, request->list, request->snapshot);
	else if (request->format == FORMAT_CSV)
		err = export_csv(out, recording, only);
	else
		err = export_sites(out, recording, ranked, request);
	recording_close(recording);
	return err ? STATUS_UNMEASURED : STATUS_OK;
}

static int run(int argc, char **argv)
{
	struct export_args request = { .path = "-", .snapshot = SNAPSHOT_LAST };
	const struct cli_group groups[] = { { "Options", options, &request }, { 0 } };
	int first = cli_parse(&command_export, groups, CLI_MIXED, argc, argv);

	if (argc - first != 1)
		return cli_misuse(&command_export, "give one recording or trace");
	if (request.format == FORMAT_NONE)
		return cli_misuse(&command_export, "give --format trace, csv, pprof or folded");
	if (request.list && request.format != FORMAT_CSV)
		return cli_misuse(&command_export, "--list needs --format csv");
	if (request.format == FORMAT_PPROF && strcmp(request.path, "-") == 0 &&
	    isatty(STDOUT_FILENO))
		return cli_misuse(&command_export, "a pprof profile is binary: give -o FILE");

	struct outfile *file =
		claim_collides(argv[first], request.path) ? NULL : outfile_open(request.path);

	if (!file)
		return STATUS_USAGE;

	int status = export(outfile_stream(file), argv[first], &request);

	if (status == STATUS_OK)
		return outfile_commit(file) ? STATUS_UNMEASURED : STATUS_OK;
	outfile_discard(file);
	return status;
}

const struct command command_export = {
	.name = "export",
	.summary = "hand a recording to other tools",
	.usage = "export FILE --format trace|csv|pprof|folded [OPTIONS]",
	.examples = "  accountd export run.db --format trace -o run.json\n"
		    "  accountd export run.db --format pprof --at peak -o heap.pb.gz\n",
	.run = run,
};
