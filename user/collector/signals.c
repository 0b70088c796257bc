#include "collector/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const int ENDING[] = {
	SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE
};

struct caught {
	int signal;
	bool from_terminal;
};

struct expected {
	child_handler *handler;
	void *context;
};

static int pipe_fds[2] = { -1, -1 };
static signal_handler *current_handler;
static void *current_context;
static GHashTable *expected_children;
static struct sigaction original[NSIG];
static bool replaced[NSIG];
static struct rlimit original_files;

static void on_signal(int signal, siginfo_t *info, void *unused)
{
	struct caught caught = { signal, info->si_code == SI_KERNEL };
	int kept = errno;
	/* A full pipe already promises a wake-up. */
	ssize_t written = write(pipe_fds[1], &caught, sizeof(caught));

	(void)written;
	(void)unused;
	errno = kept;
}

static void replace(int signal)
{
	struct sigaction action = { .sa_sigaction = on_signal,
				    .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP };

	if (replaced[signal])
		return;
	sigaction(signal, NULL, &original[signal]);
	if (original[signal].sa_handler == SIG_IGN && signal != SIGCHLD)
		return;
	replaced[signal] = true;
	sigaction(signal, &action, NULL);
}

static void restore(int signal)
{
	if (replaced[signal])
		sigaction(signal, &original[signal], NULL);
	replaced[signal] = false;
}

static gboolean on_pipe(int fd, GIOCondition condition, void *unused)
{
	struct caught caught;

	(void)condition;
	(void)unused;
	while (read(fd, &caught, sizeof(caught)) == sizeof(caught)) {
		if (caught.signal == SIGCHLD)
			signals_reap();
		else if (current_handler && caught.signal != SIGXFSZ)
			current_handler(current_context, caught.signal, caught.from_terminal);
	}
	return G_SOURCE_CONTINUE;
}

static void start(void)
{
	if (expected_children)
		return;
	if (pipe2(pipe_fds, O_CLOEXEC | O_NONBLOCK) != 0)
		g_error("cannot make a pipe: %s", g_strerror(errno));
	expected_children = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_unix_fd_add(pipe_fds[0], G_IO_IN, on_pipe, NULL);
	replace(SIGCHLD);
	replace(SIGXFSZ); /* so that a file past its limit is an error that can be reported */
}

void signals_catch(signal_handler *handler, void *context)
{
	start();
	current_handler = handler;
	current_context = context;
	for (size_t i = 0; i < G_N_ELEMENTS(ENDING); i++)
		replace(ENDING[i]);
}

void signals_release(void)
{
	current_handler = NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(ENDING); i++)
		restore(ENDING[i]);
}

void signals_expect_child(pid_t pid, child_handler *handler, void *context)
{
	struct expected expected = { handler, context };

	start();
	g_hash_table_insert(expected_children, GINT_TO_POINTER(pid),
			    g_memdup2(&expected, sizeof(expected)));
}

void signals_forget_child(pid_t pid)
{
	g_hash_table_remove(expected_children, GINT_TO_POINTER(pid));
}

static void announce(pid_t pid, int wait_status)
{
	const struct expected *found = g_hash_table_lookup(expected_children, GINT_TO_POINTER(pid));

	if (!found)
		found = g_hash_table_lookup(expected_children, NULL);
	if (!found)
		return;

	struct expected expected = *found;

	signals_forget_child(pid);
	expected.handler(expected.context, pid, wait_status);
}

bool signals_reap(void)
{
	start();
	for (;;) {
		siginfo_t info = { 0 };

		if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
			return false;
		if (!info.si_pid)
			return true;
		announce(info.si_pid, info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0)
								 : W_EXITCODE(0, info.si_status));
		waitpid(info.si_pid, NULL, WNOHANG | __WALL);
	}
}

void signals_restore_in_child(void)
{
	for (int signal = 1; signal < NSIG; signal++)
		restore(signal);
	if (original_files.rlim_max)
		setrlimit(RLIMIT_NOFILE, &original_files);
}

void signals_raise_file_limit(void)
{
	if (original_files.rlim_max || getrlimit(RLIMIT_NOFILE, &original_files) != 0)
		return;
	setrlimit(RLIMIT_NOFILE,
		  &(struct rlimit){ original_files.rlim_max, original_files.rlim_max });
}
