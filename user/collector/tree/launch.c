#include "collector/tree/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/huge_pages.h"
#include "base/signals.h"
#include "collector/shim_path.h"
#include "shim/handoff.h"

static char *find_shim(void)
{
	g_autofree char *path = shim_path_find();

	if (!path || !strpbrk(path, ": \t"))
		return g_steal_pointer(&path);
	diag_error("LD_PRELOAD cannot name %s, which has a space or a colon", path);
	diag_hint("move accountd's whole folder to a path that has neither; --pid works from here");
	return NULL;
}

static char **set_figure(char **env, const char *name, figure value)
{
	g_autofree char *text = g_strdup_printf("%" PRId64, value);

	return figure_known(value) ? g_environ_setenv(env, name, text, TRUE) : env;
}

static char **make_environment(const char *shim, const char *inbox_address,
			       const struct settings *settings)
{
	const char *earlier = g_getenv("LD_PRELOAD");
	g_autofree char *preload = g_strjoin(":", shim, earlier && *earlier ? earlier : NULL, NULL);
	char **env = g_environ_setenv(g_get_environ(), "LD_PRELOAD", preload, TRUE);

	env = g_environ_setenv(env, HANDOFF_ENV, inbox_address, TRUE);
	if (settings->mode)
		env = g_environ_setenv(env, HANDOFF_ENV_MODE, settings->mode, TRUE);
	env = set_figure(env, HANDOFF_ENV_SAMPLE, settings->sample_bytes);
	env = set_figure(env, HANDOFF_ENV_MIN_SIZE, settings->min_size_bytes);
	return set_figure(env, HANDOFF_ENV_GIANT, settings->giant_bytes);
}

/* Returns the child's pid, or the negative errno of the fork or the exec. */
static pid_t start(char *const argv[], char *const env[],
		   void (*on_fork)(void *context, pid_t child), void *context)
{
	sigset_t all, kept;
	int report[2], err = 0;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, report) != 0)
		return -errno;
	/* Or a signal for the child could run our handler in it, before the exec. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &kept);

	pid_t pid = fork();

	if (pid == 0) {
		close(report[0]);
		/* This returns at the parent's shutdown(). */
		recv(report[1], &err, sizeof(err), 0);
		signals_restore_in_child(kept);
		huge_pages_restore();
		execvpe(argv[0], argv, env);
		err = errno;
		_exit(write(report[1], &err, sizeof(err)) < 0 ? 126 : 127);
	}
	if (pid < 0)
		err = errno;
	pthread_sigmask(SIG_SETMASK, &kept, NULL);
	close(report[1]);
	if (pid > 0)
		on_fork(context, pid);
	shutdown(report[0], SHUT_WR);
	if (pid > 0 && read(report[0], &err, sizeof(err)) > 0)
		waitpid(pid, NULL, 0);
	close(report[0]);
	return err ? -err : pid;
}

pid_t launch_command(char *const argv[], const char *inbox_address, const struct settings *settings,
		     void (*on_fork)(void *context, pid_t child), void *context)
{
	g_autofree char *shim = find_shim();

	if (!shim)
		return -ELIBACC;

	g_auto(GStrv) env = make_environment(shim, inbox_address, settings);
	pid_t pid = start(argv, env, on_fork, context);

	if (pid > 0)
		return pid;
	diag_error("cannot run '%s': %s", argv[0], strerror(-pid));
	return pid == -ENOENT ? -ENOENT : -ENOEXEC;
}
