/* cli: commands and their options. Parsing and --help read the same tables. */
#ifndef ACCOUNTD_CLI_H
#define ACCOUNTD_CLI_H

#include <stddef.h>

/* The help of a shared option, for a command in which its meaning or its default differs. */
struct cli_rewording {
	const char *name;
	const char *help;
};

struct command {
	const char *name;
	const char *summary;
	const char *usage;			/* what follows "accountd " */
	const char *examples;			/* whole lines, indented by two spaces */
	const struct cli_rewording *rewordings; /* ends with a NULL name; or NULL */
	int (*run)(int argc, char **argv);	/* argv[0] is the name; returns the exit status */
};

extern const struct command command_run, command_pid, command_cgroup, command_top, command_serve,
	command_gate, command_mark, command_report, command_diff, command_export, command_doctor;

/* A table of them ends with a NULL name. */
struct cli_option {
	const char *name;  /* without the dashes */
	const char *value; /* its name in --help; NULL for a flag */
	const char *help;
	/* Returns NULL, or what it expected: "a size such as 64K". */
	const char *(*parse)(const char *text, void *field);
	size_t offset; /* of the field in the group's struct */
	char letter;   /* a short form, or 0 */
};

/* A list of them ends with a NULL title. Groups with one title are listed together. */
struct cli_group {
	const char *title;
	const struct cli_option *options;
	void *fields;
};

const char *cli_flag(const char *text, void *field);	 /* bool */
const char *cli_string(const char *text, void *field);	 /* const char * */
const char *cli_strings(const char *text, void *field);	 /* GPtrArray *, made on first use */
const char *cli_size(const char *text, void *field);	 /* int64_t */
const char *cli_duration(const char *text, void *field); /* double, above zero */
const char *cli_count(const char *text, void *field);	 /* int64_t, above zero */
const char *cli_pid(const char *text, void *field);	 /* pid_t */
const char *cli_snapshot(const char *text, void *field); /* struct snapshot_choice */

/* Tables over struct settings. */
extern const struct cli_option cli_pace_options[];   /* --interval, --duration */
extern const struct cli_option cli_probe_options[];  /* --audit, --max-overhead */
extern const struct cli_option cli_oom_options[];    /* --trace-oom */
extern const struct cli_option cli_pool_options[];   /* --pool */
extern const struct cli_option cli_record_options[]; /* --record, --html, --svg, --overwrite */
extern const struct cli_option cli_report_options[]; /* --summary, --jsonl, --quiet */
extern const struct cli_option cli_shim_options[];   /* --sample, --min-size, --giant */

enum cli_operands {
	CLI_MIXED,   /* options may follow operands */
	CLI_COMMAND, /* the first operand starts a command line */
};

/*
 * Returns the index in argv of the first operand. It knows --help and --verbose itself, and exits
 * after --help or a usage error.
 */
int cli_parse(const struct command *command, const struct cli_group *groups,
	      enum cli_operands operands, int argc, char **argv);

/* Reports a usage error with the command's usage, and returns STATUS_USAGE. */
__attribute__((format(printf, 2, 3))) int cli_misuse(const struct command *command,
						     const char *format, ...);

#endif
