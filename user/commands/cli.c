#include "commands/cli.h"

#include <getopt.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/diag.h"
#include "base/units.h"

enum { HELP_COLUMN = 28, HELP_WIDTH = 80, FIRST_LONG_CODE = 256 };

struct common {
	bool help;
	bool verbose;
};

static const struct cli_option common_options[] = {
	{ "verbose", NULL, "say more about what is tried", cli_flag,
	  offsetof(struct common, verbose), 0 },
	{ "help", NULL, "show this help", cli_flag, offsetof(struct common, help), 'h' },
	{ 0 },
};

/* An option together with the struct that it fills. */
struct bound {
	const char *title;
	const struct cli_option *option;
	void *fields;
};

const char *cli_flag(const char *text, void *field)
{
	(void)text;
	*(bool *)field = true;
	return NULL;
}

const char *cli_string(const char *text, void *field)
{
	*(const char **)field = text;
	return *text ? NULL : "a value that is not empty";
}

const char *cli_strings(const char *text, void *field)
{
	GPtrArray **list = field;

	if (!*list)
		*list = g_ptr_array_new();
	g_ptr_array_add(*list, (void *)text);
	return *text ? NULL : "a value that is not empty";
}

const char *cli_size(const char *text, void *field)
{
	return units_parse_size(text, field) ? "a size such as 4096, 64K or 1.5GB, below 4 EiB"
					     : NULL;
}

const char *cli_duration(const char *text, void *field)
{
	double *seconds = field;

	if (units_parse_duration(text, seconds) || *seconds <= 0 || *seconds > 3650 * 86400.0)
		return "a duration such as 100ms, 10s or 5min, above zero and within ten years";
	return NULL;
}

static bool parse_positive(const char *text, int64_t most, int64_t *value)
{
	g_autofree char *digits = g_strstrip(g_strdup(text));

	return g_ascii_string_to_signed(digits, 10, 1, most, value, NULL);
}

const char *cli_count(const char *text, void *field)
{
	return parse_positive(text, INT64_MAX, field) ? NULL : "a whole number above zero";
}

const char *cli_pid(const char *text, void *field)
{
	int64_t pid;

	if (!parse_positive(text, G_MAXINT, &pid))
		return "one process id";
	*(pid_t *)field = (pid_t)pid;
	return NULL;
}

static const char *help_of(const struct command *command, const struct cli_option *option)
{
	for (const struct cli_rewording *own = command->rewordings; own && own->name; own++) {
		if (strcmp(own->name, option->name) == 0)
			return own->help;
	}
	return option->help;
}

static void print_option(const struct command *command, const struct cli_option *option)
{
	g_auto(GStrv) words = g_strsplit(help_of(command, option), " ", -1);
	int column = option->letter ? printf("  -%c, ", option->letter) : printf("  ");

	column += printf("--%s%s%s", option->name, option->value ? " " : "",
			 option->value ? option->value : "");
	if (column >= HELP_COLUMN - 1)
		column = HELP_WIDTH;
	for (char **word = words; *word; word++) {
		if (column + 1 + (int)strlen(*word) > HELP_WIDTH) {
			putchar('\n');
			column = 0;
		}
		column += printf("%*s%s", MAX(HELP_COLUMN - column, 1), "", *word);
	}
	putchar('\n');
}

static void print_help(const struct command *command, const GArray *bounds)
{
	const struct bound *all = (const struct bound *)bounds->data;
	g_autoptr(GHashTable) printed = g_hash_table_new(g_str_hash, g_str_equal);

	printf("Usage: accountd %s\n\n%c%s.\n", command->usage,
	       g_ascii_toupper(command->summary[0]), command->summary + 1);
	for (guint i = 0; i < bounds->len; i++) {
		if (!g_hash_table_add(printed, (void *)all[i].title))
			continue;
		printf("\n%s:\n", all[i].title);
		for (guint j = i; j < bounds->len; j++) {
			if (strcmp(all[j].title, all[i].title) == 0)
				print_option(command, all[j].option);
		}
	}
	printf("\nExamples:\n%s", command->examples);
}

int cli_misuse(const struct command *command, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *message = g_strdup_vprintf(format, args);
	va_end(args);
	diag_error("%s", message);
	diag_hint("usage: accountd %s; 'accountd %s --help' says more", command->usage,
		  command->name);
	return STATUS_USAGE;
}

static void bind_group(GArray *bounds, const struct cli_group *group)
{
	for (const struct cli_option *option = group->options; option->name; option++) {
		struct bound bound = { group->title, option, group->fields };

		g_array_append_val(bounds, bound);
	}
}

static const struct bound *find_bound(const GArray *bounds, int code)
{
	for (guint i = 0; i < bounds->len; i++) {
		const struct bound *bound = &g_array_index(bounds, struct bound, i);

		if (code == FIRST_LONG_CODE + (int)i || code == bound->option->letter)
			return bound;
	}
	return NULL;
}

int cli_parse(const struct command *command, const struct cli_group *groups,
	      enum cli_operands operands, int argc, char **argv)
{
	struct common common = { 0 };
	g_autoptr(GArray) bounds = g_array_new(FALSE, FALSE, sizeof(struct bound));
	g_autoptr(GArray) longs = g_array_new(TRUE, FALSE, sizeof(struct option));
	g_autoptr(GString) letters = g_string_new(operands == CLI_COMMAND ? "+:" : ":");

	for (; groups && groups->title; groups++)
		bind_group(bounds, groups);
	bind_group(bounds, &(struct cli_group){ "General", common_options, &common });
	for (guint i = 0; i < bounds->len; i++) {
		const struct cli_option *option = g_array_index(bounds, struct bound, i).option;
		struct option entry = { option->name,
					option->value ? required_argument : no_argument, NULL,
					FIRST_LONG_CODE + (int)i };

		g_array_append_val(longs, entry);
		if (option->letter)
			g_string_append_printf(letters, "%c%s", option->letter,
					       option->value ? ":" : "");
	}

	optind = 0;
	for (int code;
	     (code = getopt_long(argc, argv, letters->str, (void *)longs->data, NULL)) != -1;) {
		const struct bound *bound = find_bound(bounds, code);

		if (code == ':')
			exit(cli_misuse(command, "%s needs a value", argv[optind - 1]));
		if (!bound && optopt > 0 && optopt < FIRST_LONG_CODE)
			exit(cli_misuse(command, "'-%c' is not an option of this command", optopt));
		if (!bound)
			exit(cli_misuse(command, "'%s' is not an option of this command",
					argv[optind - 1]));

		const struct cli_option *option = bound->option;
		const char *expected =
			option->parse(optarg, (char *)bound->fields + option->offset);

		if (expected) {
			diag_error("--%s takes %s, not '%s'", option->name, expected, optarg);
			exit(STATUS_USAGE);
		}
		if (common.help) {
			print_help(command, bounds);
			exit(STATUS_OK);
		}
	}
	diag_set_verbose(common.verbose);
	return optind;
}
