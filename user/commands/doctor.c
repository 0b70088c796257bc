#include "commands/doctor.h"

#include <stdio.h>

#include "base/diag.h"
#include "base/outfile.h"
#include "base/text.h"
#include "commands/cli.h"

static void print_wrapped(const char *verdict, const char *topic, const char *raw)
{
	g_autofree char *prefix = g_strdup_printf("  %-7s  %-10s  ", verdict, topic);
	g_autofree char *text = text_clean(raw, -1);
	g_autoptr(GString) lines = g_string_new(NULL);

	text_wrap(lines, prefix, text, outfile_columns(stdout));
	fputs(lines->str, stdout);
}

void doctor_say(enum doctor_verdict verdict, const char *topic, const char *format, ...)
{
	static const char *const words[] = { "ok", "limited", "no" };
	va_list args;

	va_start(args, format);

	g_autofree char *text = g_strdup_vprintf(format, args);

	va_end(args);
	print_wrapped(words[verdict], topic, text);
}

void doctor_advise(const char *remedy)
{
	g_autofree char *text = g_strconcat("remedy: ", remedy, NULL);

	print_wrapped("", "", text);
}

static const struct cli_option doctor_options[] = {
	{ "pid", "PID", "also examine this process, and its allocators", cli_pid, 0, 'p' },
	{ 0 },
};

static int run(int argc, char **argv)
{
	pid_t pid = 0;
	const struct cli_group groups[] = { { "Options", doctor_options, &pid }, { 0 } };
	int first = cli_parse(&command_doctor, groups, CLI_MIXED, argc, argv);

	if (first < argc)
		return cli_misuse(&command_doctor, "unexpected '%s'; name a process with --pid",
				  argv[first]);
	doctor_examine_host();
	return pid && doctor_examine_process(pid) ? STATUS_UNMEASURED : STATUS_OK;
}

const struct command command_doctor = {
	.name = "doctor",
	.summary = "say what works on this host or process, what does not, and the remedy",
	.usage = "doctor [--pid PID]",
	.examples = "  accountd doctor\n"
		    "  sudo accountd doctor --pid 1234\n",
	.run = run,
};
