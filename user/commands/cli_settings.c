/* The options that fill a struct settings, which several commands share. */
#include <math.h>
#include <string.h>

#include "base/units.h"
#include "commands/cli.h"
#include "model/settings.h"
#include "recording/recording.h"

#define AT(member) offsetof(struct settings, member)

static const char *parse_interval(const char *text, void *field)
{
	if (cli_duration(text, field) || *(double *)field < 0.001)
		return "a duration such as 100ms or 10s, of at least 1ms";
	return NULL;
}

static const char *parse_audit(const char *text, void *field)
{
	static const char *const names[] = { "auto", "off", "always" };

	for (size_t mode = 0; mode < G_N_ELEMENTS(names); mode++) {
		if (strcmp(text, names[mode]) == 0) {
			*(enum audit_mode *)field = mode;
			return NULL;
		}
	}
	return "auto, off or always";
}

static const char *parse_mode(const char *text, void *field)
{
	if (strcmp(text, "exact") != 0 && strcmp(text, "light") != 0)
		return "exact or light";
	*(const char **)field = g_intern_string(text);
	return NULL;
}

static const char *parse_overhead(const char *text, void *field)
{
	double *fraction = field;

	if (strcmp(text, "none") == 0)
		*fraction = INFINITY;
	else if (units_parse_percent(text, fraction) || *fraction <= 0 || *fraction > 1)
		return "a percentage such as 5%, above 0 and up to 100, or none";
	return NULL;
}

static const char *parse_pool(const char *text, void *field)
{
	const GPtrArray *pools = *(GPtrArray **)field;
	size_t name_length = strcspn(text, "=");

	if (!name_length || name_length > 63 || !text[name_length] || !text[name_length + 1])
		return "NAME=COMMAND, with a name of at most 63 bytes";
	for (guint i = 0; pools && i < pools->len; i++) {
		if (strncmp(pools->pdata[i], text, name_length + 1) == 0)
			return "each name once";
	}
	return cli_strings(text, field);
}

const struct cli_option cli_pace_options[] = {
	{ "interval", "TIME", "time between readings (100ms)", parse_interval, AT(interval_s), 0 },
	{ "duration", "TIME", "stop watching after this long", cli_duration, AT(duration_s), 0 },
	{ 0 },
};

const struct cli_option cli_probe_options[] = {
	{ "audit", "MODE",
	  "check the shim's counts with uprobes: auto (default), off, or always for windows back "
	  "to back. Before Linux 6.10, a process that turns busy during a window can be slowed for "
	  "0.1 s or more",
	  parse_audit, AT(audit), 0 },
	{ "max-overhead", "PERCENT",
	  "how much probes may slow the target, or none (1% for the audit, 5% with no shim)",
	  parse_overhead, AT(max_overhead), 0 },
	{ 0 },
};

const struct cli_option cli_oom_options[] = {
	{ "trace-oom", NULL, "have the kernel name each victim of the OOM killer; needs root",
	  cli_flag, AT(trace_oom), 0 },
	{ 0 },
};

const struct cli_option cli_pool_options[] = {
	{ "pool", "NAME=COMMAND",
	  "take a reservation from a shell command that prints one size; repeatable", parse_pool,
	  AT(pools), 0 },
	{ 0 },
};

const struct cli_option cli_record_options[] = {
	{ "record", "FILE", "record everything in an SQLite file", cli_string, AT(record_path), 0 },
	{ "overwrite", NULL, "let --record replace a file", cli_flag, AT(overwrite), 0 },
	{ "html", "FILE", "write a self-contained HTML report", cli_string, AT(html_path), 0 },
	{ "svg", "FILE", "write a static chart", cli_string, AT(svg_path), 0 },
	{ 0 },
};

const char *cli_snapshot(const char *text, void *field)
{
	struct snapshot_choice *choice = field;

	if (strcmp(text, "first") == 0)
		*choice = SNAPSHOT_FIRST;
	else if (strcmp(text, "last") == 0 || strcmp(text, "end") == 0)
		*choice = SNAPSHOT_LAST;
	else if (strcmp(text, "peak") == 0)
		*choice = SNAPSHOT_LARGEST;
	else if (units_parse_duration(text, &choice->time_s) == 0)
		choice->kind = SNAPSHOT_AT_TIME;
	else
		return "first, last, end, peak, or a time such as 90s";
	return NULL;
}

const struct cli_option cli_report_options[] = {
	{ "summary", "FILE", "write the final figures as JSON; a FILE of - is stdout", cli_string,
	  AT(summary_path), 0 },
	{ "jsonl", "FILE", "write each reading as a line of JSON", cli_string, AT(jsonl_path), 0 },
	{ "stacks", "N", "print the whole stacks of the first N call sites", cli_count,
	  AT(whole_stacks), 0 },
	{ "no-cmdline", NULL, "leave out command lines, which can hold secrets", cli_flag,
	  AT(no_cmdline), 0 },
	{ "quiet", NULL, "show no readings and no closing summary", cli_flag, AT(quiet), 'q' },
	{ 0 },
};

const struct cli_option cli_shim_options[] = {
	{ "mode", "MODE",
	  "exact, or light, which costs far less and estimates the balance (exact; light for "
	  "--inject)",
	  parse_mode, AT(mode), 0 },
	{ "sample", "BYTES", "mean bytes between stacks: 1 is every allocation, 0 none (512K)",
	  cli_size, AT(sample_bytes), 0 },
	{ "min-size", "BYTES", "take no stacks of smaller blocks, which still count in the balance",
	  cli_size, AT(min_size_bytes), 0 },
	{ "giant", "BYTES", "always record the stack of a block this large (1G)", cli_size,
	  AT(giant_bytes), 0 },
	{ 0 },
};
