#include "gate/gate.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/outfile.h"
#include "gate/baseline.h"
#include "gate/compare.h"
#include "gate/html_report.h"
#include "gate/result_text.h"
#include "gate/scale.h"
#include "gate/suppressions.h"
#include "outputs/files.h"

enum { MAX_SUPPRESSIONS_MIB = 4, MAX_BASELINE_MIB = 64 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct gate_report {
	const char *option, *path;
	void (*write)(FILE *out, const struct gate_result *result);
	struct outfile *file; /* NULL if it was not asked for, and once it is written */
};

struct gate {
	struct gate_options *options;
	struct baseline *baseline; /* as read; or NULL */
	struct outfile *baseline_file;
	struct gate_report junit, markdown, html;
	struct gate_result *result;
	struct gate_run *run;	   /* the latest */
	struct gate_run *previous; /* under --scale, the one before */
};

/* Returns the text less any byte order mark, for g_free(); or NULL after reporting why. */
static char *read_text(const char *path, const char *what, int max_mib)
{
	size_t max_bytes = (size_t)max_mib << 20;
	g_autoptr(GString) buffer = g_string_sized_new(max_bytes + 1);
	char *text = buffer->str;
	FILE *file = fopen(path, "re");
	size_t length = file ? fread(text, 1, max_bytes + 1, file) : 0;
	int err = !file || ferror(file) ? errno : 0;

	if (file)
		fclose(file);
	if (err) {
		diag_error("cannot read the %s %s: %s", what, path, strerror(err));
		return NULL;
	}
	if (length > max_bytes) {
		diag_error("the %s %s is larger than the limit of %d MiB", what, path, max_mib);
		return NULL;
	}
	if (memchr(text, '\0', length)) {
		diag_error("the %s %s is not UTF-8 text", what, path);
		diag_hint("if it is UTF-16, save it again as UTF-8");
		return NULL;
	}
	text[length] = '\0';
	return g_strdup(text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? 3 : 0));
}

static bool read_suppressions(struct checks *checks)
{
	g_autofree char *text =
		read_text(checks->suppressions_path, "suppressions file", MAX_SUPPRESSIONS_MIB);

	return text && suppressions_parse(&checks->suppressions, text, checks->suppressions_path);
}

/* It is read before an update too, so that a mistyped name cannot overwrite some other file. */
static bool read_baseline(struct gate *gate)
{
	const struct checks *checks = &gate->options->checks;
	struct stat status;
	bool missing = stat(checks->baseline_path, &status) != 0 && errno == ENOENT;

	g_clear_pointer(&gate->baseline, baseline_free);
	if (checks->update_baseline && (missing || !S_ISREG(status.st_mode) || !status.st_size))
		return true;

	g_autofree char *text = read_text(checks->baseline_path, "baseline", MAX_BASELINE_MIB);

	if (missing)
		diag_hint("--update-baseline makes one");
	gate->baseline = text ? baseline_parse(text, checks->baseline_path) : NULL;
	return gate->baseline != NULL;
}

static bool open_output(const char *path, struct outfile **file)
{
	*file = path ? outfile_open(path) : NULL;
	return !path || *file;
}

static bool check_files_differ(const struct gate_options *options)
{
	const struct settings *settings = &options->settings;
	const struct {
		const char *option, *path;
	} files[] = {
		{ "--baseline", options->checks.baseline_path },
		{ "--suppressions", options->checks.suppressions_path },
		{ "--junit", options->junit_path },
		{ "--markdown", options->markdown_path },
		{ "--summary", settings->summary_path },
		{ "--jsonl", settings->jsonl_path },
		{ "--record", settings->record_path },
		{ "--html", settings->html_path },
		{ "--svg", settings->svg_path },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		for (size_t j = 0; j < i; j++) {
			if (!outfile_is_same(files[j].path, files[i].path))
				continue;
			diag_error("%s and %s both name %s", files[j].option, files[i].option,
				   files[i].path);
			return false;
		}
	}
	return true;
}

static bool open_files(struct gate *gate)
{
	struct gate_options *options = gate->options;
	struct checks *checks = &options->checks;

	return check_files_differ(options) &&
	       (!checks->suppressions_path || read_suppressions(checks)) &&
	       (!checks->baseline_path || read_baseline(gate)) &&
	       open_output(checks->update_baseline ? checks->baseline_path : NULL,
			   &gate->baseline_file) &&
	       open_output(options->junit_path, &gate->junit.file) &&
	       open_output(options->settings.html_path, &gate->html.file) &&
	       open_output(options->markdown_path, &gate->markdown.file);
}

static char *with_size(const char *text, const char *size)
{
	if (!text || !size)
		return g_strdup(text);

	GString *filled = g_string_new(text);

	g_string_replace(filled, SCALE_PLACEHOLDER, size, 0);
	return g_string_free(filled, FALSE);
}

/* The size is NULL without --scale. */
static bool run_command(const struct gate_options *options, struct collector *collector,
			const char *size, struct gate_run *run, struct gate_result *result)
{
	g_autoptr(GPtrArray) argv = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *ready = with_size(options->plan.ready, size);
	g_autofree char *load = with_size(options->plan.load, size);
	struct drive_plan plan = options->plan;

	plan.ready = ready;
	plan.load = load;
	for (char **word = options->command; *word; word++)
		g_ptr_array_add(argv, with_size(*word, size));
	g_ptr_array_add(argv, NULL);
	return gate_drive(collector, (char **)argv->pdata, &plan, run, result);
}

static bool run_once(struct gate *gate, struct collector *collector, const char *size)
{
	const struct gate_options *options = gate->options;

	gate_run_free(gate->previous);
	gate->previous = gate->run;
	gate->run = gate_run_new(&options->checks, gate->result);
	if (!run_command(options, collector, size, gate->run, gate->result))
		return false;
	if (!gate_run_has_processes(gate->run) && gate_result_status(gate->result) == STATUS_OK)
		gate_result_add(gate->result, "measurement", STATUS_UNMEASURED,
				"every process was ignored");
	return gate_run_has_processes(gate->run);
}

/* Only the last run is written to the collector's files. The report shows them all. */
static struct settings settings_without_files(struct settings settings)
{
	settings.summary_path = settings.jsonl_path = settings.record_path = NULL;
	settings.svg_path = NULL;
	return settings;
}

/* Tries the output files now, so that a bad path is reported before the earlier runs. */
static bool can_open_collector(const struct settings *settings)
{
	struct recording *none = NULL;
	struct collector *collector = files_open_collector_keeping(settings, &none);

	return collector && collector_close(collector) == 0;
}

/* The first finding of a further run that none of the user's runs had, or NULL. */
static const struct gate_finding *new_trouble(const struct gate *gate,
					      const struct gate_result *further)
{
	unsigned known = 0;

	for (unsigned i = 0; i < gate->result->findings->len; i++)
		known += g_str_equal(
			((struct gate_finding *)gate->result->findings->pdata[i])->check,
			"measurement");
	return further->findings->len > known ? further->findings->pdata[further->findings->len - 1]
					      : NULL;
}

/* A scale_runner. Only --scale is judged on such a run. */
static GTree *run_again(void *context, int64_t number)
{
	struct gate *gate = context;
	const struct gate_options *options = gate->options;
	const struct settings plain = settings_without_files(options->settings);
	g_autofree char *size = g_strdup_printf("%lld", (long long)number);

	if (!options->quiet)
		diag_print("accountd: ", "confirming a rise, with n = %s", size);

	g_autofree char *label = g_strdup_printf("n = %s, to confirm", size);
	struct recording *recording = NULL;
	struct collector *collector = files_open_collector_keeping(&plain, &recording);
	struct gate_result *further = gate_result_new(options->command);
	struct gate_run *run = gate_run_new(&options->checks, further);
	bool ran = collector && run_command(options, collector, size, run, further) &&
		   gate_run_has_processes(run);
	const struct gate_finding *trouble = new_trouble(gate, further);
	GTree *footprint = ran && !trouble ? g_tree_ref(gate_run_footprint(run)) : NULL;

	html_report_add_run(gate->result, recording, label);
	if (!footprint)
		gate_result_note(gate->result,
				 "A further run, with n = %s, could not be judged: %s", size,
				 trouble ? trouble->text : "it did not end as planned");
	gate_run_free(run);
	gate_result_free(further);
	return footprint;
}

static void evaluate(struct gate *gate)
{
	const struct checks *checks = &gate->options->checks;
	GTree *footprint = gate_run_footprint(gate->run);

	gate_run_evaluate(gate->run);
	if (checks->sizes)
		scale_check(gate->result, checks, gate_run_footprint(gate->previous), footprint,
			    run_again, gate);
	if (checks->baseline_path && !checks->update_baseline)
		compare_with_baseline(gate->result, checks, gate->baseline, footprint);
}

/* Returns false if a collector could not be opened. */
static bool run_all(struct gate *gate)
{
	const GArray *sizes = gate->options->checks.sizes;
	const struct settings plain = settings_without_files(gate->options->settings);
	unsigned runs = sizes ? sizes->len : 1;

	if (sizes && !can_open_collector(&gate->options->settings))
		return false;
	for (unsigned i = 0; i < runs; i++) {
		struct recording *recording = NULL;
		struct collector *collector = files_open_collector_keeping(
			i + 1 < runs ? &plain : &gate->options->settings, &recording);
		g_autofree char *size =
			sizes ? g_strdup_printf("%lld", (long long)g_array_index(sizes, int64_t, i))
			      : NULL;

		if (!collector)
			return false;

		bool ran = run_once(gate, collector, size);
		g_autofree char *label = size ? g_strdup_printf("n = %s", size) : NULL;

		html_report_add_run(gate->result, recording, label);
		if (ran)
			continue;
		if (size)
			gate_result_note(gate->result, "That was with n = %s.", size);
		return true;
	}
	evaluate(gate);
	return true;
}

/* Tests that share a baseline may update it at once, so it is read again under a lock. */
static bool rewrite_baseline(struct gate *gate)
{
	const struct checks *checks = &gate->options->checks;
	g_autofree char *folder = g_path_get_dirname(checks->baseline_path);
	int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool written = false;

	flock(lock, LOCK_EX);
	if (read_baseline(gate)) {
		baseline_write(outfile_stream(gate->baseline_file), gate->baseline, checks->name,
			       gate_run_footprint(gate->run));
		written = outfile_commit(g_steal_pointer(&gate->baseline_file)) == 0;
	}
	if (lock >= 0)
		close(lock);
	return written;
}

static void update_baseline(struct gate *gate)
{
	const struct checks *checks = &gate->options->checks;
	const char *path = checks->baseline_path;

	if (gate_result_status(gate->result) != STATUS_OK)
		gate_result_note(gate->result, "%s was left as it was.", path);
	else if (rewrite_baseline(gate))
		gate_result_add(gate->result, "--update-baseline", STATUS_OK, "wrote %s%s%s", path,
				checks->name ? ", for " : "", checks->name ?: "");
	else
		gate_result_add(gate->result, "--update-baseline", STATUS_UNMEASURED,
				"could not write %s", path);
}

/* A report that cannot be written becomes a finding, so that no other report says "passed". */
static bool write_report(struct gate *gate, struct gate_report *report)
{
	if (!report->file)
		return true;
	report->write(outfile_stream(report->file), gate->result);
	if (outfile_commit(g_steal_pointer(&report->file)) == 0)
		return true;
	gate_result_add(gate->result, report->option, STATUS_UNMEASURED, "could not write %s",
			report->path);
	return false;
}

static bool can_be_rewritten(const struct gate_report *report)
{
	return report->file && strcmp(report->path, "-") != 0 &&
	       (g_file_test(report->path, G_FILE_TEST_IS_REGULAR) ||
		!g_file_test(report->path, G_FILE_TEST_EXISTS));
}

/* If the second report fails, the first is written again to say so. A pipe cannot be, so it goes
 * second. */
static void write_reports(struct gate *gate)
{
	bool rewritable = can_be_rewritten(&gate->junit) || can_be_rewritten(&gate->markdown);
	struct gate_report *first = can_be_rewritten(&gate->junit) ? &gate->junit : &gate->markdown;
	bool first_written = write_report(gate, first);

	if (!write_report(gate, first == &gate->junit ? &gate->markdown : &gate->junit) &&
	    first_written && rewritable && open_output(first->path, &first->file))
		write_report(gate, first);
}

static int run_and_report(struct gate *gate)
{
	double start_s = clock_now_s();

	if (!open_files(gate))
		return STATUS_USAGE;
	gate->result = gate_result_new(gate->options->command);
	gate->result->whole_stacks = gate->options->settings.whole_stacks;
	if (!run_all(gate))
		return STATUS_USAGE;
	if (gate->baseline_file)
		update_baseline(gate);
	gate->result->elapsed_s = clock_now_s() - start_s;
	write_report(gate, &gate->html);
	write_reports(gate);

	int status = gate_result_status(gate->result);

	if (status != STATUS_OK || !gate->options->quiet || gate->result->overrides_quiet)
		gate_result_write_text(stderr, gate->result);
	return status;
}

int gate_execute(struct gate_options *options)
{
	struct gate gate = {
		.options = options,
		.junit = { "--junit", options->junit_path, gate_result_write_junit, NULL },
		.html = { "--html", options->settings.html_path, html_report_write, NULL },
		.markdown = { "--markdown", options->markdown_path, gate_result_write_markdown,
			      NULL },
	};
	int status = run_and_report(&gate);

	gate_run_free(gate.run);
	gate_run_free(gate.previous);
	g_clear_pointer(&gate.result, gate_result_free);
	g_clear_pointer(&gate.baseline, baseline_free);
	g_clear_pointer(&gate.baseline_file, outfile_discard);
	g_clear_pointer(&gate.html.file, outfile_discard);
	g_clear_pointer(&gate.junit.file, outfile_discard);
	g_clear_pointer(&gate.markdown.file, outfile_discard);
	return status;
}
