#include "commands/gate_options.h"

#include <signal.h>
#include <string.h>

#include "base/units.h"
#include "commands/cli.h"
#include "gate/identity.h"
#include "gate/suppressions.h"

#define DEFAULT_INTERVAL_S 0.02

enum {
	DEFAULT_ROUNDS = 10,
	MAX_SIZES = 32,
	/* A stack for every block would add to the very RSS that is being judged. */
	RSS_SAMPLE_BYTES = 16 * 1024,
};

static const char *parse_growth(const char *text, void *field)
{
	static const struct growth_limit units[] = {
		{ AXIS_TIME, 0, 1, "s" },
		{ AXIS_TIME, 0, 60, "min" },
		{ AXIS_TIME, 0, 3600, "h" },
		{ AXIS_ITERATIONS, 0, 1, "iter" },
	};
	g_auto(GStrv) parts = g_strsplit(text, "/", 2);
	struct growth_limit *limit = field;

	for (size_t i = 0; g_strv_length(parts) == 2 && i < G_N_ELEMENTS(units); i++) {
		*limit = units[i];
		if (g_ascii_strcasecmp(g_strstrip(parts[1]), limit->unit) == 0 &&
		    units_parse_size(parts[0], &limit->bytes) == 0)
			return NULL;
	}
	return "a rate such as 64K/s, 1M/min or 16/iter";
}

static const char *parse_pattern(const char *text, void *field)
{
	return suppressions_add(field, text) ? "part of the name of a function, file or library"
					     : NULL;
}

static bool parse_whole(const char *text, int64_t *number)
{
	g_autofree char *bare = g_strstrip(g_strdup(text));

	return g_ascii_string_to_signed(bare, 10, 0, INT64_C(1) << 53, number, NULL);
}

static const char *parse_warmup(const char *text, void *field)
{
	g_autofree char *bare = g_strstrip(g_ascii_strdown(text, -1));
	struct warmup *warmup = field;
	int64_t iterations;

	if (g_str_has_suffix(bare, "iter")) {
		bare[strlen(bare) - strlen("iter")] = '\0';
		if (parse_whole(bare, &iterations)) {
			*warmup = (struct warmup){ AXIS_ITERATIONS, (double)iterations };
			return NULL;
		}
	} else if (units_parse_duration(bare, &warmup->length) == 0 &&
		   (!warmup->length || g_ascii_isalpha(bare[strlen(bare) - 1]))) {
		/* A bare number could be meant either way. */
		warmup->axis = AXIS_TIME;
		return NULL;
	}
	return "a duration such as 2s, or a count such as 100iter";
}

static int by_size(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

static const char *parse_scale(const char *text, void *field)
{
	static const char expected[] = "2 to 32 different whole numbers, such as 1000,2000,4000";
	g_autoptr(GArray) sizes = g_array_new(FALSE, FALSE, sizeof(int64_t));
	g_auto(GStrv) words = g_strsplit(text, ",", -1);
	int64_t size;

	for (char **word = words; *word; word++) {
		/* A leading zero is the sign of a thousands separator. */
		if (!parse_whole(*word, &size) || ((*word)[0] == '0' && (*word)[1]) ||
		    sizes->len == MAX_SIZES || g_array_binary_search(sizes, &size, by_size, NULL))
			return expected;
		g_array_append_val(sizes, size);
		g_array_sort(sizes, by_size);
	}
	if (sizes->len < 2)
		return expected;
	g_clear_pointer((GArray **)field, g_array_unref);
	*(GArray **)field = g_steal_pointer(&sizes);
	return NULL;
}

static const char *parse_tolerance(const char *text, void *field)
{
	struct tolerance *tolerance = field;

	*tolerance = (struct tolerance){ .given = true };
	if (units_parse_size(text, &tolerance->bytes) &&
	    units_parse_percent(text, &tolerance->fraction))
		return "a size such as 4K, or a percentage such as 5%";
	return NULL;
}

static const char *parse_verdicts(const char *text, void *field)
{
	g_auto(GStrv) words = g_strsplit(*text ? text : " ", ",", -1);

	for (char **word = words; *word; word++) {
		if (!fail_on_add(field, g_strstrip(*word)))
			return "heap-growth, non-heap-growth, retention, fragmentation, or a cause "
			       "that --help lists";
	}
	return NULL;
}

static const char *parse_signal(const char *text, void *field)
{
	const char *name = text + (g_ascii_strncasecmp(text, "SIG", 3) == 0 ? 3 : 0);
	int64_t number = 0;

	parse_whole(text, &number);
	for (int signal = 1; signal < NSIG; signal++) {
		const char *known = sigabbrev_np(signal);

		if (known && (signal == number || g_ascii_strcasecmp(name, known) == 0)) {
			*(int *)field = signal;
			return NULL;
		}
	}
	return "a signal such as TERM, SIGINT or 15";
}

#define AT(member) offsetof(struct gate_options, member)

static const struct cli_option check_options[] = {
	{ "max-live", "SIZE", "fail if a process has more than this live at its exit", cli_size,
	  AT(checks.max_live_bytes), 0 },
	{ "max-peak", "SIZE", "fail if its balance ever passes this", cli_size,
	  AT(checks.max_peak_bytes), 0 },
	{ "max-rss", "SIZE", "fail if its RSS ever passes this", cli_size, AT(checks.max_rss_bytes),
	  0 },
	{ "max-unreserved", "SIZE", "fail if its balance passes its pools by more than this",
	  cli_size, AT(checks.max_unreserved_bytes), 0 },
	{ "pool-covers", "PATTERN", "do not blame that on the stacks that match; repeatable",
	  parse_pattern, AT(checks.pool_covers), 0 },
	{ "max-growth", "RATE",
	  "fail if the floor of its balance rises faster: SIZE/s, /min, /h or /iter", parse_growth,
	  AT(checks.growth), 0 },
	{ "warmup", "LENGTH", "judge growth only after this: 2s or 100iter (the first quarter)",
	  parse_warmup, AT(checks.warmup), 0 },
	{ "scale", "N1,N2,...",
	  "run once for each size, with {n} replaced, and fail if the last "
	  "step held more",
	  parse_scale, AT(checks.sizes), 0 },
	{ "no-confirm", NULL, "fail at once, without up to 8 times the size or the rounds",
	  cli_flag, AT(checks.no_confirm), 0 },
	{ "baseline", "FILE", "fail if it holds more than this file records", cli_string,
	  AT(checks.baseline_path), 0 },
	{ "update-baseline", NULL, "write that file instead", cli_flag, AT(checks.update_baseline),
	  0 },
	{ "name", "NAME", "keep this command apart from the others that share that file",
	  cli_string, AT(checks.name), 0 },
	{ "tolerance", "SIZE|PERCENT", "how much more --baseline (1K) and --scale allow",
	  parse_tolerance, AT(checks.tolerance), 0 },
	{ "fail-on", "WORD",
	  "fail on heap-growth, non-heap-growth, retention or fragmentation, or on a cause: "
	  "thread-caches, runtime-heap, mmap-growth, thread-stacks, mapped-files, shared-memory, "
	  "open-files, socket-buffers, page-tables, swap, copy-on-write, huge-pages, lazy-free, "
	  "spike, oom-kill or unexplained; repeatable",
	  parse_verdicts, AT(checks.fail_on), 0 },
	{ "suppressions", "FILE", "leave out the stacks that its leak:PATTERN lines match",
	  cli_string, AT(checks.suppressions_path), 0 },
	{ "ignore-stack", "PATTERN", "the same, for one pattern; repeatable", parse_pattern,
	  AT(checks.suppressions), 0 },
	{ "ignore", "NAME", "do not judge the processes with this name; repeatable", cli_strings,
	  AT(checks.ignored), 0 },
	{ "allow-uncovered", NULL,
	  "judge what the balance covers, and say which allocators it misses", cli_flag,
	  AT(checks.allow_uncovered), 0 },
	{ 0 },
};

static const struct cli_option server_options[] = {
	{ "ready", "COMMAND", "repeat this shell command until it succeeds, before any load",
	  cli_string, AT(plan.ready), 0 },
	{ "load", "COMMAND", "run this shell command for each round, then stop the server",
	  cli_string, AT(plan.load), 0 },
	{ "rounds", "N", "how many rounds, each an iteration (10)", cli_count, AT(plan.rounds), 0 },
	{ "stop-signal", "SIGNAL", "what stops it after the load or --duration (TERM)",
	  parse_signal, AT(plan.stop_signal), 0 },
	{ "timeout", "TIME", "kill a run that takes longer", cli_duration, AT(plan.timeout_s), 0 },
	{ 0 },
};

static const struct cli_option output_options[] = {
	{ "junit", "FILE", "write the findings as JUnit XML", cli_string, AT(junit_path), 0 },
	{ "markdown", "FILE", "write them as Markdown, for a job summary", cli_string,
	  AT(markdown_path), 0 },
	{ 0 },
};

static bool names_size(const char *text)
{
	return text && strstr(text, SCALE_PLACEHOLDER);
}

static bool any_names_size(const struct gate_options *options)
{
	bool found = names_size(options->plan.load) || names_size(options->plan.ready);

	for (char **word = options->command; *word; word++)
		found |= names_size(*word);
	return found;
}

/* Whether a check is given that suppressions apply to. */
static bool looks_for_leaks(const struct checks *checks)
{
	return figure_known(checks->max_live_bytes) || checks->growth.axis != AXIS_NONE ||
	       checks->sizes || checks->baseline_path;
}

static bool judges_heap(const struct checks *checks)
{
	return looks_for_leaks(checks) || figure_known(checks->max_peak_bytes) ||
	       figure_known(checks->max_unreserved_bytes);
}

static bool suppresses(const struct checks *checks)
{
	return checks->suppressions_path || checks->suppressions;
}

/* Returns what is wrong, or NULL. */
static const char *find_conflict(const struct gate_options *options)
{
	const struct checks *checks = &options->checks;
	const struct settings *settings = &options->settings;

	if (checks->update_baseline && !checks->baseline_path)
		return "--update-baseline needs --baseline FILE";
	if (checks->name && !checks->baseline_path)
		return "--name needs --baseline FILE";
	if (checks->name && (!*checks->name || !g_utf8_validate(checks->name, -1, NULL)))
		return "--name needs some text, in UTF-8";
	if (checks->pool_covers && !figure_known(checks->max_unreserved_bytes))
		return "--pool-covers needs --max-unreserved";
	if (checks->no_confirm && !checks->sizes && !options->plan.load)
		return "--no-confirm needs --scale or --load";
	if (!judges_heap(checks) && !figure_known(checks->max_rss_bytes) &&
	    !fail_on_is_set(checks->fail_on))
		return "no check was given; for example: accountd gate --max-growth 1K/s -- "
		       "./server";
	if (!options->command[0])
		return "no command to run";
	if (checks->tolerance.given && !checks->baseline_path && !checks->sizes)
		return "--tolerance needs --baseline or --scale";
	if (checks->warmup.axis != AXIS_NONE && checks->growth.axis == AXIS_NONE)
		return "--warmup needs --max-growth";
	if (options->plan.rounds && !options->plan.load)
		return "--rounds needs --load COMMAND";
	if (checks->sizes && !any_names_size(options))
		return "--scale needs " SCALE_PLACEHOLDER " in the command or in --load";
	if (suppresses(checks) &&
	    ((figure_known(settings->sample_bytes) && settings->sample_bytes != 1) ||
	     settings->min_size_bytes > 1))
		return "--suppressions and --ignore-stack need the stack of every block: drop "
		       "--sample and --min-size";
	return NULL;
}

static void apply_defaults(struct gate_options *options)
{
	struct settings *settings = &options->settings;

	options->checks.judges_balance = judges_heap(&options->checks);
	/* Python would keep small objects in mappings of its own, and their leaks would pass. */
	if (options->checks.judges_balance)
		g_setenv("PYTHONMALLOC", "malloc", FALSE);
	/* Light mode with a stack for every block would not be light. */
	if (!figure_known(settings->sample_bytes) &&
	    (g_strcmp0(settings->mode, "light") != 0 || suppresses(&options->checks)))
		settings->sample_bytes =
			options->checks.judges_balance || suppresses(&options->checks)
				? 1
				: RSS_SAMPLE_BYTES;
	/* A test runner has the gate's options in a file, where they are not to be edited each
	 * time. */
	if (options->checks.baseline_path && !g_strcmp0(g_getenv("ACCOUNTD_UPDATE_BASELINE"), "1"))
		options->checks.update_baseline = true;
	if (!options->checks.name) {
		g_autofree char *name = identity_of_cargo_test(options->command[0]);

		options->checks.name = g_intern_string(name);
	}
	if (!options->plan.rounds)
		options->plan.rounds = DEFAULT_ROUNDS;
	options->checks.has_rounds = options->plan.load != NULL;
	/* The gate stops the command itself, and has a report of its own. */
	options->plan.duration_s = settings->duration_s;
	settings->duration_s = 0;
	options->checks.needs_audit = settings->audit == AUDIT_MODE_ALWAYS;
	options->quiet = settings->quiet;
	settings->quiet = true;
}

int gate_options_parse(struct gate_options *options, int argc, char **argv)
{
	struct settings *settings = &options->settings;
	const struct cli_group groups[] = {
		{ "Checks", check_options, options },
		{ "For a server", server_options, options },
		{ "Measuring", cli_pace_options, settings },
		{ "Measuring", cli_pool_options, settings },
		{ "Measuring", cli_shim_options, settings },
		{ "Measuring", cli_probe_options, settings },
		{ "Output", output_options, options },
		{ "Output", cli_report_options, settings },
		{ "Output", cli_record_options, settings },
		{ 0 },
	};

	*options = (struct gate_options){
		.settings = SETTINGS_DEFAULT,
		.checks = { .max_live_bytes = FIGURE_ABSENT,
			    .max_peak_bytes = FIGURE_ABSENT,
			    .max_rss_bytes = FIGURE_ABSENT,
			    .max_unreserved_bytes = FIGURE_ABSENT },
		.plan.stop_signal = SIGTERM,
	};
	settings->interval_s = DEFAULT_INTERVAL_S;
	settings->audit = AUDIT_MODE_OFF; /* so that root and any other user get the same result */
	options->command = argv + cli_parse(&command_gate, groups, CLI_COMMAND, argc, argv);

	const char *conflict = find_conflict(options);

	if (conflict)
		return cli_misuse(&command_gate, "%s", conflict);
	apply_defaults(options);
	return STATUS_OK;
}

void gate_options_clear(struct gate_options *options)
{
	g_clear_pointer(&options->settings.pools, g_ptr_array_unref);
	g_clear_pointer(&options->checks.sizes, g_array_unref);
	g_clear_pointer(&options->checks.ignored, g_ptr_array_unref);
	g_clear_pointer(&options->checks.pool_covers, g_array_unref);
	g_clear_pointer(&options->checks.suppressions, g_array_unref);
}
