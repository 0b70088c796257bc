#include "target/refusal.h"

#include <errno.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/diag.h"
#include "target/proc_stat.h"
#include "target/target.h"

/* The number after a label in a file of /proc. */
static figure read_number(const char *path, const char *label)
{
	g_autofree char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		return FIGURE_ABSENT;

	const char *at = text;

	return proc_next_number(&at, label);
}

bool refusal_check_host(void)
{
	g_autofree char *link = g_file_read_link("/proc/self", NULL);
	struct target *self = NULL;

	if (!link || strtol(link, NULL, 10) != getpid()) {
		diag_error("cannot read any process: /proc is not that of this pid namespace");
		diag_hint("mount it with 'mount -t proc proc /proc', or 'unshare --mount-proc'");
		return false;
	}

	int err = target_open(getpid(), &self);

	target_unref(self);
	if (!err)
		return true;
	diag_error("cannot follow any process: pidfd_open failed (%s)", strerror(-err));
	if (read_number("/proc/self/status", "\nSeccomp:") > 0)
		diag_hint("accountd runs under a seccomp filter, which must allow that call");
	else if (err == -ENOSYS)
		diag_hint("accountd needs Linux 5.6 or later");
	return false;
}

/* Of several mounts on /proc, the last is the one that shows. */
static bool proc_hides_pids(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	struct mntent mount;
	char line[4096];
	bool hides = false;

	if (!mounts)
		return false;
	while (getmntent_r(mounts, &mount, line, sizeof(line))) {
		if (strcmp(mount.mnt_dir, "/proc") == 0)
			hides = hasmntopt(&mount, "hidepid");
	}
	endmntent(mounts);
	return hides;
}

int refusal_report(pid_t pid, int err)
{
	g_autofree char *status = g_strdup_printf("/proc/%d/status", pid);
	figure leader = read_number(status, "\nTgid:");

	if (err == -ESRCH) {
		diag_error("there is no running process with pid %d", pid);
	} else if (figure_known(leader) && leader != pid) {
		diag_error("%d is a thread, not a process", pid);
		diag_hint("it belongs to process %d", (int)leader);
	} else if (err == -ENODATA) {
		diag_error("%d is a kernel thread, which has no memory of its own", pid);
	} else if (!figure_known(leader) && proc_hides_pids()) {
		diag_error("process %d is hidden from this user: /proc is mounted with hidepid",
			   pid);
		diag_hint("run accountd as root with sudo, or as the user who owns the process");
	} else if (err == -EACCES || err == -EPERM) {
		diag_error("no permission to read process %d", pid);
		diag_hint(geteuid() ? "run accountd as root with sudo, or as the user who owns the "
				      "process"
				    : "give accountd CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, which "
				      "root lacks in most containers");
	} else {
		diag_error("cannot watch process %d: %s", pid, strerror(-err));
	}
	return err;
}

const char *refusal_explain_memory(void)
{
	figure scope = read_number("/proc/sys/kernel/yama/ptrace_scope", "");

	if (scope >= 3)
		return "Yama's ptrace_scope of 3 forbids that to everyone: use 'accountd run'";
	if (scope > 0)
		return "Yama's ptrace_scope restricts that: run accountd as root with "
		       "CAP_SYS_PTRACE, or use 'accountd run'";
	return geteuid() ? "Run accountd as root"
			 : "The cause is not known: accountd needs CAP_SYS_PTRACE, and the consent "
			   "of "
			   "any security module";
}
