#include "base/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/huge_pages.h"
#include "base/signals.h"

enum { KEPT_BYTES = 4096, STATUS_CANNOT_RUN = 126 };

struct stream {
	int fd;
	guint source;
	GString *text;
};

struct shell {
	pid_t pid; /* 0 if it could not be started */
	struct stream streams[2];
	guint timer;
	bool timed_out;
	void (*done)(void *context, const struct shell_result *result);
	void *context;
};

static GHashTable *sessions; /* of helpers, for as long as they have a member */

bool shell_owns_session(pid_t session)
{
	return sessions && g_hash_table_contains(sessions, GINT_TO_POINTER(session));
}

static gboolean session_is_empty(void *session, void *value, void *unused)
{
	(void)value;
	(void)unused;
	return kill(-GPOINTER_TO_INT(session), 0) != 0 && errno == ESRCH;
}

/* Takes what one read gives, so that a flood cannot hold the loop. False at the end. */
static bool stream_read(struct stream *stream)
{
	char chunk[65536];
	ssize_t length = read(stream->fd, chunk, sizeof(chunk));

	if (length <= 0)
		return length < 0 && errno == EAGAIN;
	g_string_append_len(stream->text, chunk, length);
	if (stream->text->len > KEPT_BYTES)
		g_string_erase(stream->text, 0, (gssize)stream->text->len - KEPT_BYTES);
	return true;
}

static gboolean on_output(int fd, GIOCondition condition, void *context)
{
	struct stream *stream = context;

	(void)fd;
	(void)condition;
	if (!stream_read(stream))
		stream->source = 0;
	return stream->source != 0;
}

static void shell_free(struct shell *shell)
{
	for (size_t i = 0; i < G_N_ELEMENTS(shell->streams); i++) {
		g_clear_handle_id(&shell->streams[i].source, g_source_remove);
		if (shell->streams[i].fd >= 0)
			close(shell->streams[i].fd);
		g_string_free(shell->streams[i].text, TRUE);
	}
	g_clear_handle_id(&shell->timer, g_source_remove);
	g_free(shell);
}

static void on_end(void *context, pid_t pid, int wait_status)
{
	struct shell *shell = context;

	(void)pid;
	stream_read(&shell->streams[0]);
	stream_read(&shell->streams[1]);

	struct shell_result result = {
		.status = signals_shell_status(wait_status),
		.timed_out = shell->timed_out,
		.output = shell->streams[0].text->str,
		.errors = shell->streams[1].text->str,
	};

	shell->done(shell->context, &result);
	shell_free(shell);
}

static gboolean on_timer(void *context)
{
	struct shell *shell = context;

	shell->timer = 0;
	shell->timed_out = shell->pid != 0;
	if (shell->pid)
		kill(-shell->pid, SIGKILL);
	else
		on_end(shell, 0, W_EXITCODE(STATUS_CANNOT_RUN, 0));
	return G_SOURCE_REMOVE;
}

static int spawn(struct shell *shell, const char *command, pid_t pid)
{
	g_autofree char *pid_text = g_strdup_printf("%d", pid);
	g_auto(GStrv) env = g_environ_setenv(g_get_environ(), "ACCOUNTD_PID", pid_text, TRUE);
	const char *argv[] = { "sh", "-c", command, NULL };
	int pipes[2][2] = { { -1, -1 }, { -1, -1 } };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int err = 0;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	for (int i = 0; i < 2 && !err; i++) {
		err = pipe2(pipes[i], O_CLOEXEC) != 0 ? errno : 0;
		posix_spawn_file_actions_adddup2(&actions, pipes[i][1], STDOUT_FILENO + i);
	}
	huge_pages_restore();
	if (!err)
		err = posix_spawn(&shell->pid, "/bin/sh", &actions, &attributes, (char **)argv,
				  env);
	huge_pages_refuse();
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	for (int i = 0; i < 2; i++) {
		struct stream *stream = &shell->streams[i];

		*stream = (struct stream){ .fd = pipes[i][0], .text = g_string_new(NULL) };
		if (stream->fd < 0)
			continue;
		close(pipes[i][1]);
		g_unix_set_fd_nonblocking(stream->fd, TRUE, NULL);
		stream->source = g_unix_fd_add(stream->fd, G_IO_IN | G_IO_HUP, on_output, stream);
	}
	return -err;
}

struct shell *shell_start(const char *command, pid_t pid, double timeout_s,
			  void (*done)(void *context, const struct shell_result *result),
			  void *context)
{
	struct shell *shell = g_new0(struct shell, 1);
	int err = spawn(shell, command, pid);

	shell->done = done;
	shell->context = context;
	if (err) {
		shell->pid = 0;
		g_string_printf(shell->streams[1].text, "cannot start /bin/sh: %s", strerror(-err));
		shell->timer = g_timeout_add(0, on_timer, shell);
		return shell;
	}
	if (!sessions)
		sessions = g_hash_table_new(NULL, NULL);
	g_hash_table_foreach_remove(sessions, session_is_empty, NULL);
	g_hash_table_add(sessions, GINT_TO_POINTER(shell->pid));
	signals_expect_child(shell->pid, on_end, shell);
	if (timeout_s > 0)
		shell->timer =
			g_timeout_add((guint)MIN(timeout_s * 1e3, G_MAXINT), on_timer, shell);
	return shell;
}

void shell_cancel(struct shell *shell)
{
	if (!shell)
		return;
	if (shell->pid) {
		kill(-shell->pid, SIGKILL);
		signals_forget_child(shell->pid);
	}
	shell_free(shell);
}
