#include <errno.h>
#include <stdio.h>

#include "base/diag.h"
#include "base/text.h"
#include "commands/cli.h"
#include "outputs/pictures.h"
#include "outputs/report/overview.h"
#include "outputs/summary.h"
#include "outputs/terminal/closing.h"
#include "recording/claim.h"
#include "recording/recording.h"

struct report_args {
	const char *html_path;
	const char *svg_path;
	const char *summary_path;
	pid_t pid;
	struct snapshot_choice at;
	int64_t whole_stacks;
};

static const struct cli_option options[] = {
	{ "html", "FILE", "write an HTML report, with charts, that works offline", cli_string,
	  offsetof(struct report_args, html_path), 0 },
	{ "svg", "FILE", "write a static chart of one process", cli_string,
	  offsetof(struct report_args, svg_path), 0 },
	{ "summary", "FILE", "write the JSON that the live run's --summary gives", cli_string,
	  offsetof(struct report_args, summary_path), 0 },
	{ "pid", "PID", "lead with this process, in the terminal and the charts", cli_pid,
	  offsetof(struct report_args, pid), 0 },
	{ "at", "WHEN", "which call sites: first, end (default), peak, or a time such as 90s",
	  cli_snapshot, offsetof(struct report_args, at), 0 },
	{ "stacks", "N", "print the whole stacks of the first N call sites", cli_count,
	  offsetof(struct report_args, whole_stacks), 0 },
	{ 0 },
};

static int write_summary(struct recording *recording, struct snapshot_choice at,
			 struct outfile *file)
{
	for (guint i = 0; i < recording->processes->len; i++) {
		struct process *process = recording->processes->pdata[i];
		int err = recording_fill_sites(recording, process, at);

		if (err) {
			outfile_discard(file);
			return err;
		}
		summary_write_entry(outfile_stream(file), process, i == 0);
		g_clear_pointer(&process->sites, sites_unref);
		g_clear_pointer(&process->peak_sites, sites_unref);
	}
	summary_write_end(outfile_stream(file), recording->groups, recording->header.complete);
	return outfile_commit(file);
}

static void append_headroom(GString *text, const struct process *process, int columns)
{
	g_autofree char *headroom = overview_headroom(process);
	g_autofree char *prefix = g_strdup_printf("pid %d: ", process->pid);

	if (headroom)
		text_wrap(text, prefix, headroom, columns);
}

/* In full, those that the user asked for, then or now; failing that, the first by interest. */
static int print_summary(struct recording *recording, const struct report_args *request)
{
	pid_t pid = request->pid;
	g_autoptr(GPtrArray) ranked = overview_rank(recording, pid);
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GString) headrooms = g_string_new(NULL);
	struct closing *closing = closing_new(
		(struct sites_style){ .whole_stacks = request->whole_stacks,
				      .chosen_moment = request->at.kind != SNAPSHOT_AT_END });
	int columns = outfile_columns(stdout), err = ranked ? 0 : -ESRCH;

	if (ranked && (pid || !process_is_principal(recording->processes->pdata[0])))
		((struct process *)ranked->pdata[0])->role = ROLE_NAMED;
	for (guint i = 0; !err && i < recording->processes->len; i++) {
		struct process *process = recording->processes->pdata[i];

		if (pid && process != ranked->pdata[0])
			continue;
		err = recording_fill_sites(recording, process, request->at);
		closing_add(closing, process);
		if (process_is_principal(process) || process == ranked->pdata[0])
			append_headroom(headrooms, process, columns);
	}
	for (guint i = 0; !pid && i < recording->groups->len; i++)
		closing_set_group(closing, recording->groups->pdata[i]);
	closing_append(text, closing, "", columns);
	closing_free(closing);
	if (err)
		return err;

	struct outfile *file = outfile_open("-");

	fprintf(outfile_stream(file), "%s%s%s", text->str, headrooms->len ? "\n" : "",
		headrooms->str);
	return outfile_commit(file);
}

static int report(struct recording *recording, const struct report_args *request,
		  struct pictures *pictures, struct outfile *summary)
{
	g_autofree char *caveat = recording_caveat(recording);
	bool draws = pictures->html || pictures->svg;

	if (caveat)
		diag_warning("%s", caveat);
	if (!summary && !draws)
		return print_summary(recording, request);

	int err = summary ? write_summary(recording, request->at, summary) : 0;

	return err || !draws ? err : pictures_write(pictures, recording, request->pid);
}

static int run(int argc, char **argv)
{
	struct report_args request = { .at = SNAPSHOT_LAST };
	const struct cli_group groups[] = { { "Options", options, &request }, { 0 } };
	int first = cli_parse(&command_report, groups, CLI_MIXED, argc, argv);
	const char *const outputs[] = { request.html_path, request.svg_path, request.summary_path };
	struct pictures pictures;

	if (argc - first != 1)
		return cli_misuse(&command_report, "give one recording or trace");
	if (request.at.kind != SNAPSHOT_AT_END && (request.html_path || request.svg_path))
		return cli_misuse(
			&command_report,
			"--at applies to the terminal and --summary, not to --html or --svg");
	if (!outfile_all_differ(outputs, G_N_ELEMENTS(outputs)) ||
	    claim_collides(argv[first], request.summary_path) ||
	    !pictures_open(&pictures, argv[first], request.html_path, request.svg_path))
		return STATUS_USAGE;

	struct outfile *summary = request.summary_path ? outfile_open(request.summary_path) : NULL;
	struct recording *recording =
		summary || !request.summary_path ? recording_open(argv[first]) : NULL;
	int status = STATUS_USAGE;

	if (recording) {
		int err = report(recording, &request, &pictures, summary);

		status = !err ? STATUS_OK : err == -ESRCH ? STATUS_USAGE : STATUS_UNMEASURED;
	} else if (summary) {
		outfile_discard(summary);
	}
	pictures_discard(&pictures);
	recording_close(recording);
	return status;
}

const struct command command_report = {
	.name = "report",
	.summary = "read a recording or a Comet trace",
	.usage = "report FILE [OPTIONS]",
	.examples = "  accountd report run.db\n"
		    "  accountd report run.db --html run.html --svg run.svg\n"
		    "  zcat comet-event-trace.json.gz | accountd report - --html comet.html\n",
	.run = run,
};
