#include "base/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const int ENDING[] = {
	SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE
};

enum { STUCK_AFTER_US = G_USEC_PER_SEC };

struct caught {
	int signal;
	pid_t sender;
	bool from_terminal; /* the kernel sent it to the whole foreground group */
	bool offered;	    /* to the child */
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
static bool was_blocked[NSIG];
static struct rlimit original_files;

/* Sequentially consistent: a handler on any thread that finds the pidfd finds the pid too. */
static atomic_int child_pid;
static atomic_int child_pidfd = -1;

/* When the oldest request to stop came that the loop has yet to take, or 0. It orders nothing. */
static _Atomic int64_t unheard_us;

static bool is_for_child(const struct caught *caught)
{
	/* What the child sends to its parent or its group must not come back to it. */
	if (caught->signal == SIGCHLD || caught->signal == SIGPIPE || caught->signal == SIGXFSZ ||
	    caught->sender == child_pid)
		return false;
	/* A terminal's hang-up goes to the session's leader alone. */
	return !caught->from_terminal || (caught->signal == SIGHUP && getsid(0) == getpid());
}

static void offer_to_child(struct caught *caught)
{
	int pidfd = child_pidfd;

	if (caught->offered || pidfd < 0)
		return;
	caught->offered = true;
	if (is_for_child(caught))
		syscall(SYS_pidfd_send_signal, pidfd, caught->signal, NULL, 0);
}

/* An output that nobody reads can hold up the loop for ever, so asking again ends the process. */
static void end_if_stuck(int signal)
{
	struct pollfd child = { .fd = child_pidfd, .events = POLLIN };
	int64_t now_us = g_get_monotonic_time(), since_us = 0;

	if ((signal != SIGINT && signal != SIGTERM) ||
	    atomic_compare_exchange_strong(&unheard_us, &since_us, now_us) ||
	    now_us - since_us < STUCK_AFTER_US || (child.fd >= 0 && poll(&child, 1, 0) != 1))
		return;
	sigaction(signal, &original[signal], NULL);
	(void)raise(signal);
}

static void on_signal(int signal, siginfo_t *info, void *unused)
{
	struct caught caught = { signal, info->si_pid, info->si_code == SI_KERNEL, false };
	int kept = errno;

	end_if_stuck(caught.signal);
	offer_to_child(&caught);

	/* A full pipe already promises a wake-up. */
	ssize_t written = write(pipe_fds[1], &caught, sizeof(caught));

	(void)written;
	(void)unused;
	errno = kept;
}

/* Returns whether it was blocked. */
static bool set_blocked(int signal, bool blocked)
{
	sigset_t set, before;

	sigemptyset(&set);
	sigaddset(&set, signal);
	pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &set, &before);
	return sigismember(&before, signal);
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
	was_blocked[signal] = set_blocked(signal, false);
}

static void restore(int signal)
{
	if (!replaced[signal])
		return;
	if (was_blocked[signal])
		set_blocked(signal, true);
	sigaction(signal, &original[signal], NULL);
	replaced[signal] = false;
}

static gboolean on_pipe(int fd, GIOCondition condition, void *unused)
{
	struct caught caught;

	(void)condition;
	(void)unused;
	while (read(fd, &caught, sizeof(caught)) == sizeof(caught)) {
		unheard_us = 0;
		offer_to_child(&caught); /* it may have come before the child was started */
		if (caught.signal == SIGCHLD)
			signals_reap();
		else if (current_handler && caught.signal != SIGXFSZ)
			current_handler(current_context, caught.signal);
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
	int pidfd = atomic_exchange(&child_pidfd, -1);

	if (pidfd >= 0)
		close(pidfd);
	current_handler = NULL;
	for (int signal = 1; signal < NSIG; signal++) {
		if (signal != SIGCHLD && signal != SIGXFSZ)
			restore(signal);
	}
}

void signals_catch_orders(void)
{
	start();
	replace(SIGWINCH);
	replace(SIGPWR);
	for (int signal = SIGRTMIN; signal <= SIGRTMAX; signal++)
		replace(signal);
}

void signals_forward_to(pid_t child)
{
	child_pid = child;
	child_pidfd = (int)syscall(SYS_pidfd_open, child, 0);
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

bool signals_child_has_ended(void)
{
	siginfo_t info = { 0 };

	return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && info.si_pid;
}

void signals_restore_in_child(sigset_t mask)
{
	for (int signal = 1; signal < NSIG; signal++) {
		if (was_blocked[signal])
			sigaddset(&mask, signal);
		restore(signal);
	}
	sigprocmask(SIG_SETMASK, &mask, NULL);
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
