#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/held_preload.h"
#include "base/huge_pages.h"
#include "commands/cli.h"
#include "inject/injector.h"
#include "sources/probes/keeper.h"

static const struct command *const commands[] = {
	&command_run,	&command_pid,	 &command_cgroup, &command_top,
	&command_serve, &command_gate,	 &command_mark,	  &command_report,
	&command_diff,	&command_export, &command_doctor,
};

static void print_help(FILE *out)
{
	fputs("Usage: accountd COMMAND [OPTIONS]\n\n"
	      "Says why a process's RSS is so large, and whether it is leaking.\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\nExamples:\n"
	      "  sudo accountd --pid 1234\n"
	      "  sudo accountd --cgroup redis-server.service\n"
	      "  accountd run --html report.html -- ./server\n"
	      "  accountd gate --max-growth 1K/s --warmup 2s -- ./soak-test\n\n"
	      "'accountd COMMAND --help' lists a command's options; --version gives the version.\n",
	      out);
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		if (strcmp(name, commands[i]->name) == 0)
			return commands[i];
	}
	return NULL;
}

static bool has_option(int argc, char **argv, const char *name, const char *letter)
{
	for (int i = 1; argv[1][0] == '-' && i < argc; i++) {
		const char *rest = g_str_has_prefix(argv[i], name) ? argv[i] + strlen(name) : NULL;

		if ((rest && (!*rest || *rest == '=')) ||
		    (letter && g_str_has_prefix(argv[i], letter)))
			return true;
	}
	return false;
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return STATUS_USAGE;
	}
	if (argc == 3 && strcmp(argv[1], "help") == 0 && find_command(argv[2]))
		return find_command(argv[2])->run(
			2, (char *[]){ argv[2], (char[]){ "--help" }, NULL });
	if (g_strv_contains((const char *const[]){ "--help", "-h", "help", NULL }, argv[1])) {
		print_help(stdout);
		return STATUS_OK;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("accountd " ACCOUNTD_VERSION);
		return STATUS_OK;
	}
	if (argc == 3 && find_command(argv[1]) && strcmp(argv[2], "--help") == 0)
		return find_command(argv[1])->run(2, argv + 1);
	/* The names of these two are options, which may stand anywhere among the others. */
	if (has_option(argc, argv, "--pid", "-p"))
		return command_pid.run(argc, argv);
	if (has_option(argc, argv, "--cgroup", NULL))
		return command_cgroup.run(argc, argv);
	if (find_command(argv[1]))
		return find_command(argv[1])->run(argc - 1, argv + 1);
	diag_error("'%s' is not a command", argv[1]);
	diag_hint("name a process with --pid PID, or see 'accountd --help'");
	return STATUS_USAGE;
}

/*
 * A file of ours must not land on a closed standard descriptor and take our messages. The
 * stand-ins close at an exec, so a launched command finds what it would have found.
 */
static void fill_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		continue;
	if (fd >= 0)
		close(fd);
}

/*
 * The collector may be charged to the cgroup that it watches. Left to itself glibc raises its mmap
 * threshold up to 32 MiB, and keeps freed profiles and tables in an arena for each worker.
 */
static void stay_small(void)
{
	enum { LARGE_BYTES = 2 << 20 };

	huge_pages_refuse();
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, LARGE_BYTES);
	mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BYTES);
}

/* The portable archive keeps LD_PRELOAD from its own loader. A launched command must still get it.
 */
static void restore_preload(void)
{
	for (char **variable = environ; *variable; variable++) {
		if (g_str_has_prefix(*variable, HELD_PRELOAD))
			*variable += strlen(HELD_PREFIX);
	}
}

int main(int argc, char **argv)
{
	restore_preload();
	stay_small();
	fill_standard_descriptors();
	if (argc == 1 && strcmp(argv[0], KEEPER_NAME) == 0)
		return keeper_main();
	if (argc == 1 && strcmp(argv[0], INJECTOR_NAME) == 0)
		return injector_main();

	int status = dispatch(argc, argv);

	if (fflush(stdout) != 0 && status == STATUS_OK) {
		diag_error("cannot write to stdout: %s", strerror(errno));
		return STATUS_UNMEASURED;
	}
	return status;
}
