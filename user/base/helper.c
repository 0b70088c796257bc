#include "base/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

static GMutex lock; /* held across the spawn, so that the child is never seen before its pid is */
static pid_t helper_pid;

int helper_start(const char *name)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
	const char *argv[] = { name, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDOUT_FILENO);

	int err = posix_spawn(&helper_pid, "/proc/self/exe", &actions, &attributes, (char **)argv,
			      environ);

	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	close(ends[1]);
	if (err)
		close(ends[0]);
	return err ? -err : ends[0];
}

bool helper_has_pid(pid_t pid)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	return pid == helper_pid;
}
