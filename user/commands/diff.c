#include <stdio.h>

#include "base/diag.h"
#include "base/outfile.h"
#include "commands/cli.h"
#include "outputs/sites/change.h"
#include "recording/recording.h"

struct diff_options {
	const char *name;
	int64_t rows, whole_stacks;
	bool at_peak;
	bool json;
};

static const struct cli_option diff_options[] = {
	{ "comm", "NAME", "compare only the processes with this name", cli_string,
	  offsetof(struct diff_options, name), 0 },
	{ "peak", NULL, "compare each process at its peak, not at its end", cli_flag,
	  offsetof(struct diff_options, at_peak), 0 },
	{ "rows", "N", "how many sites to show in each direction (10)", cli_count,
	  offsetof(struct diff_options, rows), 0 },
	{ "stacks", "N", "print the whole stacks of the first N in each direction", cli_count,
	  offsetof(struct diff_options, whole_stacks), 0 },
	{ "json", NULL, "write every change as JSON", cli_flag, offsetof(struct diff_options, json),
	  0 },
	{ 0 },
};

static int add_processes(struct changes *changes, enum side side, struct recording *recording,
			 const struct diff_options *options, const char *path)
{
	const GPtrArray *processes = recording->processes;
	g_autofree char *caveat = recording_caveat(recording);
	unsigned found = 0, lacking = 0;

	if (caveat)
		diag_warning("%s: %s", path, caveat);

	for (unsigned i = 0; i < processes->len; i++) {
		const struct process *process = processes->pdata[i];
		struct sites *sites = NULL;

		if (options->name && g_strcmp0(options->name, process->comm) != 0)
			continue;
		if (recording_load_sites(recording, process,
					 options->at_peak ? SNAPSHOT_LARGEST : SNAPSHOT_LAST,
					 &sites))
			return STATUS_USAGE;
		if (sites && (sites->sample_bytes || sites_have_mappings(sites))) {
			changes_add(changes, side, sites);
			found++;
		} else {
			lacking++;
		}
		if (sites && sites->since_attach)
			diag_warning(
				"%s: the sites of %s have only the blocks allocated since attach",
				path, process->comm);
		else if (sites && sites->mappings_since_attach && sites_have_mappings(sites))
			diag_warning("%s: the sites of %s have only the mappings made since attach",
				     path, process->comm);
		if (sites && !sites->sample_bytes && sites_have_mappings(sites))
			diag_warning(
				"%s: the sites of %s are of mappings only, and not of its heap",
				path, process->comm);
		if (sites && sites->lost_samples)
			diag_warning("%s: some samples of %s were lost", path, process->comm);
		sites_unref(sites);
	}
	if (found && lacking)
		diag_warning("%s: %u of its processes have no call sites", path, lacking);
	if (found)
		return STATUS_OK;
	if (options->name && !lacking) {
		diag_error("%s has no process named '%s'", path, options->name);
		return STATUS_USAGE;
	}
	diag_error("%s holds no call sites", path);
	diag_hint("record a process that runs under the shim with a --sample other than 0, or with "
		  "--pid as root");
	return STATUS_UNMEASURED;
}

static int add_recording(struct changes *changes, enum side side,
			 const struct diff_options *options, const char *path)
{
	struct recording *recording = recording_open(path);
	int status =
		recording ? add_processes(changes, side, recording, options, path) : STATUS_USAGE;

	recording_close(recording);
	return status;
}

static int write_changes(struct changes *changes, const struct diff_options *options)
{
	struct outfile *out = outfile_open("-");

	if (!out)
		return STATUS_UNMEASURED;
	if (options->json)
		changes_write_json(outfile_stream(out), changes);
	else
		changes_write_text(outfile_stream(out), changes,
				   MIN(MAX(options->rows, options->whole_stacks), G_MAXINT));
	return outfile_commit(out) ? STATUS_UNMEASURED : STATUS_OK;
}

static int run(int argc, char **argv)
{
	struct diff_options options = { .rows = 10 };
	const struct cli_group groups[] = { { "Options", diff_options, &options }, { 0 } };
	int first = cli_parse(&command_diff, groups, CLI_MIXED, argc, argv);

	if (argc - first != 2)
		return cli_misuse(&command_diff, "it takes two recordings, the earlier one first");

	struct changes changes;

	changes_init(&changes);
	changes.whole_stacks = options.whole_stacks;

	int status = add_recording(&changes, SIDE_BEFORE, &options, argv[first]);

	if (status == STATUS_OK)
		status = add_recording(&changes, SIDE_AFTER, &options, argv[first + 1]);
	if (status == STATUS_OK)
		status = write_changes(&changes, &options);
	changes_clear(&changes);
	return status;
}

const struct command command_diff = {
	.name = "diff",
	.summary = "show what grew from one recording to another, by call site",
	.usage = "diff [OPTIONS] BEFORE AFTER",
	.examples = "  accountd diff monday.db friday.db\n"
		    "  accountd diff --peak --comm cc1 old.db new.db\n",
	.run = run,
};
