/*
 * exec: tells the launcher of each program that is started, so that one which sends no segment is
 * known to be unmeasured. libc's own calls between these functions do not come through here.
 *
 * A vfork child runs this on its parent's memory, so it changes nothing but a count of losses.
 */
#include "preload/exec.h"

#include <alloca.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/loader.h"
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
	__typeof__(execve) *libc_execve, *libc_execvpe;
} real;

/*
 * A list of arguments cannot be passed on. So the shim does what libc would with it, and withdraws
 * its own function where another library wraps libc's.
 */
static void find_listed(void)
{
	static const char names[][sizeof("execlp")] = { "execl", "execle", "execlp" };
	/* glibc and musl both have this function, and nobody wraps it. */
	const struct link_map *c_library = next_definer("__ctype_b_loc");

	real.libc_execve = symbols_address(c_library, "execve");
	real.libc_execvpe = symbols_address(c_library, "execvpe");
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		if (next_definer(names[i]) != c_library && !(settings.flags & FORMAT_INJECTED))
			loader_hook(symbols_shim(), names[i], next_find(names[i]));
	}
}

void exec_find_next(void)
{
	find_listed();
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

static void count_loss(int cause)
{
	if (published)
		publish_lost_handoff(published, cause);
}

/* Whether a byte can be read. *known is the last page that could, which saves asking again. */
static bool can_read(const void *at, uintptr_t *known)
{
	uintptr_t page = (uintptr_t)at & -(uintptr_t)LAYOUT_PAGE;

	if (!page || (page != *known && !kernel_can_read(page)))
		return false;
	*known = page;
	return true;
}

/* The kernel answers a bad pointer with EFAULT, so the shim must not fault on it first. */
static const char *text_or_empty(const char *text, uintptr_t *known)
{
	for (const char *at = text; can_read(at, known);) {
		size_t rest = LAYOUT_PAGE - (uintptr_t)at % LAYOUT_PAGE;

		if (strnlen(at, rest) < rest)
			return text;
		at += rest;
	}
	return "";
}

/* Returns the enum handoff_lack bits of a new program's environment. */
static unsigned environment_lacks(char *const envp[])
{
	static const char preload[] = "LD_PRELOAD=", launcher[] = HANDOFF_ENV "=";
	unsigned lacks = HANDOFF_LACKS_PRELOAD | HANDOFF_LACKS_LAUNCHER;
	uintptr_t list_page = 0, text_page = 0;

	if ((uintptr_t)envp % sizeof(*envp))
		return 0;
	for (; can_read(envp, &list_page) && *envp; envp++) {
		const char *variable = text_or_empty(*envp, &text_page);

		if (strncmp(variable, preload, sizeof(preload) - 1) == 0 &&
		    strstr(variable, "libaccountd"))
			lacks &= ~HANDOFF_LACKS_PRELOAD;
		if (strncmp(variable, launcher, sizeof(launcher) - 1) == 0)
			lacks &= ~HANDOFF_LACKS_LAUNCHER;
	}
	return lacks;
}

/* Makes a relative path whole if that fits, so that the launcher can look at the file. */
static const char *whole_path(const char *path, char *buffer, size_t bytes)
{
	size_t length = strlen(path);
	long used = path[0] != '/' && strchr(path, '/') && length + 2 < bytes
			    ? syscall(SYS_getcwd, buffer, bytes - length - 2)
			    : 0;

	if (used <= 0)
		return path;
	buffer[used - 1] = '/';
	memcpy(buffer + used, path, length + 1);
	return buffer;
}

/* With no path, as for a program that is given by descriptor, argv[0] names it. */
static void tell(enum handoff_kind kind, int value, const char *path, char *const argv[],
		 char *const envp[])
{
	char buffer[sizeof(((struct handoff_message *)0)->name)];
	uintptr_t page = 0;
	int saved = errno;

	ensure_started();
	if (launcher_present()) {
		const char *name = text_or_empty(path, &page);

		if (!*name && (uintptr_t)argv % sizeof(*argv) == 0 && can_read(argv, &page))
			name = text_or_empty(argv[0], &page);
		if (!launcher_send(kind, value, whole_path(name, buffer, sizeof(buffer)),
				   environment_lacks(envp)))
			count_loss(errno);
	}
	errno = saved;
}

void exec_announce(const char *path, char *const argv[], char *const envp[])
{
	tell(HANDOFF_EXEC, 0, path, argv, envp);
}

int exec_failed(int result)
{
	tell(HANDOFF_EXEC_FAILED, errno, NULL, NULL, NULL);
	return result;
}

EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
	exec_announce(path, argv, envp);
	return exec_failed(real.execve(path, argv, envp));
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
	exec_announce(file, argv, envp);
	return exec_failed(real.execvpe(file, argv, envp));
}

EXPORT int execv(const char *path, char *const argv[])
{
	exec_announce(path, argv, environ);
	return exec_failed(real.execv(path, argv));
}

EXPORT int execvp(const char *file, char *const argv[])
{
	exec_announce(file, argv, environ);
	return exec_failed(real.execvp(file, argv));
}

/* Headers before glibc 2.34 lack it. */
EXPORT __typeof__(*real.execveat) execveat;

EXPORT int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
	exec_announce(path, argv, envp);
	return exec_failed(real.execveat(fd, path, argv, envp, flags));
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
	exec_announce(NULL, argv, envp);
	return exec_failed(real.fexecve(fd, argv, envp));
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

	exec_announce(file, argv, envp);
	return exec_failed(
		(form == LISTED_SEARCH ? real.libc_execvpe : real.libc_execve)(file, argv, envp));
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

	/* A brief child may have come and gone before the second message. */
	if (!kernel_confined())
		tell(HANDOFF_SPAWNED, 0, file, argv, envp);

	int err = (search ? real.posix_spawnp : real.posix_spawn)(pid, file, actions, attributes,
								  argv, envp);

	if (!err)
		tell(HANDOFF_SPAWNED, *pid, file, argv, envp);
	return err;
}

/*
 * A program that was linked against glibc before 2.15 names an older version of these two, which
 * gives a file with no #! line to the shell. Its calls must pass the shim by.
 */
#if defined(__x86_64__)
__asm__(".symver posix_spawn, posix_spawn@@@GLIBC_2.15");
__asm__(".symver posix_spawnp, posix_spawnp@@@GLIBC_2.15");
#endif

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

	const char *preload = life_getenv("LD_PRELOAD");

	if (launcher_present() &&
	    (!life_getenv(HANDOFF_ENV) || !preload || !strstr(preload, "libaccountd")))
		count_loss(FORMAT_HANDOFF_SHELL);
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
