#include "sources/probes/returns.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sources/probes/sleepers.h"
#include "target/proc_stat.h"

enum { SYSCALL_URETPROBE = 335 };

static bool is_between(const char *release, const char *first, const char *fixed)
{
	return strverscmp(release, first) >= 0 && strverscmp(release, fixed) < 0;
}

bool returns_release_is_suspect(const char *release)
{
	return is_between(release, "6.11", "6.12.14") || is_between(release, "6.13", "6.13.3");
}

static void exit_as_exempt(int signal)
{
	(void)signal;
	_exit(0);
}

/* If the call gets past a filter that refuses it, the kernel sends SIGILL, as no probe made it. */
static _Noreturn void call_under_filter(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { G_N_ELEMENTS(steps), steps };
	sigset_t others;

	sigfillset(&others);
	sigdelset(&others, SIGILL);
	sigprocmask(SIG_SETMASK, &others, NULL);
	signal(SIGILL, exit_as_exempt);
	prctl(PR_SET_DUMPABLE, 0);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
		syscall(SYSCALL_URETPROBE);
	_exit(1);
}

static bool call_is_exempt(void)
{
	/* A child that ends with no SIGCHLD is not taken for a member of a launched tree. */
	pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
	int status = -1;

	if (child == 0)
		call_under_filter();
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, &status, __WCLONE));
	return status == 0;
}

bool returns_meet_seccomp(void)
{
	static gsize examined;
	static bool meet;
	struct utsname name;

	if (g_once_init_enter(&examined)) {
		uname(&name);
		meet = strcmp(name.machine, "x86_64") == 0 &&
		       returns_release_is_suspect(name.release) && !call_is_exempt();
		g_once_init_leave(&examined, 1);
	}
	return meet;
}

bool returns_are_safe(const struct target *target)
{
	if (!returns_meet_seccomp())
		return true;

	g_autoptr(GArray) threads = sleepers_list_threads(target);

	for (guint i = 0; i < threads->len; i++) {
		g_autofree char *name =
			g_strdup_printf("task/%d/status", g_array_index(threads, pid_t, i));
		g_autofree char *status = NULL;

		/* It fails for a thread that has ended. */
		if (target_read_proc(target, name, &status) == 0 &&
		    proc_next_number(&(const char *){ status }, "\nSeccomp:") > 0)
			return false;
	}
	return true;
}
