/*
 * exec: tells the launcher of each program that is started, so that one which sends no segment is
 * known to be unmeasured. libc's own calls between these functions do not come through here.
 *
 * A vfork child runs this on its parent's memory, so it changes nothing but a count of losses.
 */
#include <alloca.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload/next.h"
#include "state/launcher.h"
#include "state/publish.h"

static struct {
	__typeof__(execve) *execve;
	__typeof__(execvpe) *execvpe;
	int (*execveat)(int fd, const char *path, char *const argv[], char *const envp[],
			int flags);
	__typeof__(fexecve) *fexecve;
	__typeof__(execv) *execv;
	__typeof__(execvp) *execvp;
	__typeof__(posix_spawn) *posix_spawn;
	__typeof__(posix_spawnp) *posix_spawnp;
	__typeof__(system) *system;
	__typeof__(popen) *popen;
} real;

void exec_find_next(void)
{
	real.execve = next_find("execve");
	real.execvpe = next_find("execvpe");
	real.execveat = next_find("execveat");
	real.fexecve = next_find("fexecve");
	real.execv = next_find("execv");
	real.execvp = next_find("execvp");
	real.posix_spawn = next_find("posix_spawn");
	real.posix_spawnp = next_find("posix_spawnp");
	real.system = next_find("system");
	real.popen = next_find("popen");
}

/* Starts the shim once. A forked child that is about to exec is not given a new segment. */
static void ensure_started(void)
{
	if (!real.popen)
		life_ready();
}

static void count_loss(void)
{
	if (published)
		add_relaxed(&published->lost_handoffs, 1);
}

static void tell(enum handoff_kind kind, int value, const char *name)
{
	int saved = errno;

	ensure_started();
	if (!launcher_send(kind, value, name))
		count_loss();
	errno = saved;
}

static int failed(const char *name, int result)
{
	tell(HANDOFF_EXEC_FAILED, errno, name);
	return result;
}

static const char *name_or_first(const char *path, char *const argv[])
{
	return path && *path ? path : argv ? argv[0] : NULL;
}

EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
	tell(HANDOFF_EXEC, 0, path);
	return failed(path, real.execve(path, argv, envp));
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
	tell(HANDOFF_EXEC, 0, file);
	return failed(file, real.execvpe(file, argv, envp));
}

EXPORT int execv(const char *path, char *const argv[])
{
	tell(HANDOFF_EXEC, 0, path);
	return failed(path, real.execv(path, argv));
}

EXPORT int execvp(const char *file, char *const argv[])
{
	tell(HANDOFF_EXEC, 0, file);
	return failed(file, real.execvp(file, argv));
}

/* Headers before glibc 2.34 lack it. */
EXPORT __typeof__(*real.execveat) execveat;

EXPORT int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
	tell(HANDOFF_EXEC, 0, name_or_first(path, argv));
	return failed(name_or_first(path, argv), real.execveat(fd, path, argv, envp, flags));
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
	tell(HANDOFF_EXEC, 0, name_or_first(NULL, argv));
	return failed(name_or_first(NULL, argv), real.fexecve(fd, argv, envp));
}

enum listed_form { LISTED_PATH, LISTED_SEARCH, LISTED_ENVIRONMENT };

/* Gathers a list of arguments on the stack, as libc does. */
static int exec_listed(enum listed_form form, const char *file, const char *first, va_list rest)
{
	size_t count = 1;
	va_list counting;

	va_copy(counting, rest);
	while (va_arg(counting, char *))
		count++;
	va_end(counting);

	char **argv = alloca((count + 1) * sizeof(*argv));

	argv[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		argv[i] = va_arg(rest, char *);

	char **envp = form == LISTED_ENVIRONMENT ? va_arg(rest, char **) : environ;

	tell(HANDOFF_EXEC, 0, file);
	return failed(file, (form == LISTED_SEARCH ? real.execvpe : real.execve)(file, argv, envp));
}

EXPORT int execl(const char *path, const char *arg, ...)
{
	va_list rest;

	va_start(rest, arg);

	int result = exec_listed(LISTED_PATH, path, arg, rest);

	va_end(rest);
	return result;
}

EXPORT int execlp(const char *file, const char *arg, ...)
{
	va_list rest;

	va_start(rest, arg);

	int result = exec_listed(LISTED_SEARCH, file, arg, rest);

	va_end(rest);
	return result;
}

EXPORT int execle(const char *path, const char *arg, ...)
{
	va_list rest;

	va_start(rest, arg);

	int result = exec_listed(LISTED_ENVIRONMENT, path, arg, rest);

	va_end(rest);
	return result;
}

static int spawn(bool search, pid_t *pid, const char *file,
		 const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
		 char *const argv[], char *const envp[])
{
	pid_t unwanted;

	ensure_started();
	pid = pid ? pid : &unwanted;

	int err = (search ? real.posix_spawnp : real.posix_spawn)(pid, file, actions, attributes,
								  argv, envp);

	if (!err)
		tell(HANDOFF_SPAWNED, *pid, file);
	return err;
}

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
		       const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
	return spawn(false, pid, path, actions, attributes, argv, envp);
}

EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
			const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
	return spawn(true, pid, file, actions, attributes, argv, envp);
}

/* libc does not reveal the shell's pid, so a shell that will not report is counted as a loss. */
static void check_shell(void)
{
	ensure_started();
	if (launcher_present() && (!life_getenv(HANDOFF_ENV) || !life_getenv("LD_PRELOAD")))
		count_loss();
}

EXPORT int system(const char *command)
{
	check_shell();
	return real.system(command);
}

EXPORT FILE *popen(const char *command, const char *modes)
{
	check_shell();
	return real.popen(command, modes);
}
